"""A column's cells as text, as plain numbers or as moments, all at once."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from fedslice.common.arrays import FloatArray
from fedslice.common.quantities import EMPTY_CELLS, Marks

_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
_DATE_IN_WORDS = rf"(?:\d\d?[ -]{_MONTH}|{_MONTH} \d\d?),?[ -]\d{{4}}"
_DATE_WITH_SLASHES = r"^(\d\d?)/(\d\d?)/(\d{4}),?"
DATE = rf"\d{{4}}[-./]\d\d?[-./]\d\d?|\d\d?[-./]\d\d?[-./]\d{{4}}|{_DATE_IN_WORDS}"

# Other ways to write a time, each with its rewriting to ISO 8601.
_TIME_FORMS = {
    r"^(\d{4})\.(\d\d)\.(\d\d)[_ T](\d\d)\.(\d\d)\.(\d\d)": r"\1-\2-\3 \4:\5:\6",
    r"^(\d\d?)\.(\d\d?)\.(\d{4}),?": r"\3-\2-\1",
    r"(:\d\d),(\d)": r"\1.\2",
    r" ?(UTC|GMT)$": "Z",
}


def as_text(cells: "pd.Series[Any]") -> "pd.Series[str]":
    """Return the cells as written: "" if missing, bytes in hexadecimal, durations in seconds."""
    if cells.dtype.kind == "m":
        cells = cells.dt.total_seconds().astype("str") + " s"
    elif cells.dtype == object:
        cells = pd.Series([_written(cell) for cell in cells], cells.index, dtype=object)
    return cells.astype("str").fillna("")


def _written(cell: object) -> object:
    if isinstance(cell, bytes):
        return cell.hex()
    return str(cell.tolist()) if isinstance(cell, np.ndarray) else cell


def are_empty(text: "pd.Series[str]") -> "pd.Series[bool]":
    return text.str.lower().isin(EMPTY_CELLS)


def as_plain_numbers(cells: "pd.Series[Any]", marks: Marks) -> FloatArray | None:
    """Return the column in one cast, or None unless it is all plain numbers and empty cells."""
    if pd.api.types.is_any_real_numeric_dtype(cells) or pd.api.types.is_bool_dtype(cells):
        values: FloatArray | None = cells.to_numpy(float, na_value=np.nan, copy=True)
    else:
        text = as_text(cells)
        if marks.get(".") != "." and text.str.contains(".", regex=False).any():
            return None
        if marks.get(",") == ",":
            text = text.str.replace(",", ".")
        # A failing cast is slow, so the first cells show whether one is worth trying.
        if _cast(_emptied(text.iloc[:20])) is None:
            return None
        values = _cast(text)
        if values is None:
            values = _cast(_emptied(text))
    return None if values is None or np.isinf(values).any() else values


def _emptied(text: "pd.Series[str]") -> "pd.Series[str]":
    text = text.str.strip()
    return text.mask(are_empty(text))


def _cast(text: "pd.Series[str]") -> FloatArray | None:
    try:
        return np.array(pa.array(text).cast(pa.float64()).to_numpy(zero_copy_only=False))
    except pa.ArrowException:
        return None


def as_moments(text: "pd.Series[str]") -> "pd.Series[pd.Timestamp]":
    """Return times in UTC, with NaT for a cell that is none. A time with no zone is in UTC."""
    text = text.where(text.str.match(DATE))  # pandas would read "now" and "today"
    for pattern, iso in (_TIME_FORMS | _order_of_day_and_month(text)).items():
        if text.str.count(pattern).any():
            text = text.str.replace(pattern, iso, regex=True)
    moments = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
    # The general parser is slow and would guess, so it gets only what leaves no doubt.
    in_words = text.str.match(rf"{_DATE_IN_WORDS}|\d{{4}}-.* [AP]M$")
    if in_words.any():
        others = pd.to_datetime(text.where(in_words), format="mixed", utc=True, errors="coerce")
        return others.where(in_words, moments)
    return moments


def _order_of_day_and_month(text: "pd.Series[str]") -> dict[str, str]:
    """Return how to rewrite 01/02/2024, if a day past the 12th shows which is the month."""
    slashed = text[text.str.match(_DATE_WITH_SLASHES)]
    first, second, _ = slashed.str.extract(_DATE_WITH_SLASHES).astype(float).max()
    if (first > 12) == (second > 12):
        return {}
    return {_DATE_WITH_SLASHES: r"\3-\2-\1" if first > 12 else r"\3-\1-\2"}
