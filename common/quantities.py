"""Numbers as people write them: 0,5 and 1,234.5, with a suffix as in 4Gi, 500m and 20 ms."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal, TypeVar

from fedslice.common.arrays import FloatArray
from fedslice.common.units import CellError, is_suffix

DecimalMark = Literal[".", ","]

#: The decimal mark to go by where a number such as 1.234 or 1,234 fits both, under its separator.
Marks = Mapping[str, DecimalMark]

POINTS: Marks = {".": "."}
EMPTY_CELLS = (
    "",
    "-",
    "\N{EN DASH}",
    "\N{EM DASH}",
    "na",
    "n/a",
    "#n/a",
    "nan",
    "none",
    "null",
    "undefined",
)

Number = TypeVar("Number", float, FloatArray)

_QUANTITY = re.compile(
    r"(?P<digits>[+-]?[\d.,](?:[\d.,' ]*[\d.,])?)(?P<exponent>[eE][+-]?\d+)?"
    r"(?P<space> ?)(?P<suffix>\D*)"
)
_DIGITS: dict[DecimalMark, re.Pattern[str]] = {
    ".": re.compile(r"[+-]?(?:(?:\d+|[1-9]\d{0,2}(?:[,' ]\d{3})+)(?:\.\d*)?|\.\d+)"),
    ",": re.compile(r"[+-]?(?:(?:\d+|[1-9]\d{0,2}(?:[.' ]\d{3})+)(?:,\d*)?|,\d+)"),
}
_TYPOGRAPHIC = str.maketrans({"\N{MINUS SIGN}": "-", "\N{RIGHT SINGLE QUOTATION MARK}": "'"})
_MAX_CELL_LENGTH = 100


@dataclass(frozen=True)
class Quantity:
    """A number and what follows it. NaN stands for an empty cell."""

    value: float
    suffix: str = ""


def read_quantity(text: str, marks: Marks = POINTS, mark: DecimalMark | None = None) -> Quantity:
    """Read one cell, under its column's decimal `mark` if that is known, or raise `CellError`."""
    if is_empty(text):
        return Quantity(math.nan)
    found = _match(text)
    readings = _readings(found["digits"]) if found else {}
    if not found or not readings:
        infinite = text.strip().lstrip("+-").casefold() in ("inf", "infinity", "∞")
        raise CellError("is infinite" if infinite else "is not a number")
    if mark is None and len(set(readings.values())) > 1:
        mark = marks.get("," if "," in text else ".")
        if mark is None:
            raise CellError(
                "may hold a decimal mark or a thousands separator; write it with a decimal point "
                "and no thousands separator, in a comma-separated file"
            )
    if mark is not None and mark not in readings:
        raise CellError(f"is not a number where the decimal mark is '{mark}'")

    digits = readings[mark] if mark else next(iter(readings.values()))
    value = float(digits + (found["exponent"] or ""))
    if math.isinf(value):
        raise CellError("is infinite")
    # Kubernetes writes its thousandths with no space.
    return Quantity(
        value, "metres" if found.group("space", "suffix") == (" ", "m") else found["suffix"]
    )


def scaled(value: Number, ratio: Fraction) -> Number:
    """Multiply by a ratio, dividing last so that 20 ms is exactly the 0.02 s that one types."""
    return value * float(ratio.numerator) / float(ratio.denominator)


def decimal_marks_in(cells: Iterable[str]) -> Counter[DecimalMark]:
    """Count, for each decimal mark, the cells that fit only that one."""
    votes: Counter[DecimalMark] = Counter()
    for cell in cells:
        has_mark = "." in cell or "," in cell
        if has_mark and (found := _match(cell)) and len(fits := _readings(found["digits"])) == 1:
            votes.update(fits.keys())
    return votes


def is_empty(text: str) -> bool:
    return text.strip().casefold() in EMPTY_CELLS


def is_quantity(text: str) -> bool:
    found = _match(text)
    return bool(found and _readings(found["digits"]))


def _match(text: str) -> re.Match[str] | None:
    if len(text) > _MAX_CELL_LENGTH:
        return None
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHIC)
    found = _QUANTITY.fullmatch(text.strip())
    return found if found and (not found["suffix"] or is_suffix(found["suffix"])) else None


def _readings(digits: str) -> dict[DecimalMark, str]:
    """Return the digits in Python's notation, under each decimal mark that fits them."""
    return {
        mark: re.sub(rf"[^\d+\-{mark}]", "", digits).replace(mark, ".")
        for mark, pattern in _DIGITS.items()
        if pattern.fullmatch(digits)
    }
