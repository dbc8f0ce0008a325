"""Numbers as people write them: 0,5 and 1,234.5, and Kubernetes' sizes 256M, 4Gi and 500m."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from fedslice.common.errors import UserError

DecimalMark = Literal[".", ","]
Suffix = Literal["", "MiB", "milli"]

_EMPTY = {"", "na", "n/a", "#n/a", "nan", "none", "null"}
_MIB = {"K": 2.0**-10, "M": 1.0, "G": 2.0**10, "T": 2.0**20}
_QUANTITY = re.compile(
    r"(?P<digits>[+-]?[\d.,][\d., ]*?)(?P<exponent>[eE][+-]?\d+)? ?"
    r"(?:(?P<size>[KMGT](?:i?B?|b)|[kmgt](?:i|i?[bB]))|(?P<milli>m))?"
)
_DIGITS: dict[DecimalMark, re.Pattern[str]] = {
    ".": re.compile(r"[+-]?(?:(?:\d+|[1-9]\d{0,2}(?:[, ]\d{3})+)(?:\.\d*)?|\.\d+)"),
    ",": re.compile(r"[+-]?(?:(?:\d+|[1-9]\d{0,2}(?:[. ]\d{3})+)(?:,\d*)?|,\d+)"),
}
_LONGEST = 100


@dataclass(frozen=True)
class Quantity:
    """A value, in MiB if it was written as a size. NaN stands for an empty cell."""

    value: float
    suffix: Suffix = ""


def parse_quantity(text: str) -> float:
    """One number or size, as typed in an option or a form."""
    value = read_quantity(text, infer_decimal_mark([text]) or (None if "," in text else ".")).value
    if math.isnan(value):
        raise UserError(f"{text!r} is not a number")
    return value


def read_quantity(text: str, mark: DecimalMark | None) -> Quantity:
    """Read one cell. Without a known decimal mark, 1.234 and 1,234 are refused as ambiguous."""
    if text.strip().casefold() in _EMPTY:
        return Quantity(math.nan)
    found = _match(text)
    readings = _readings(found["digits"]) if found else {}
    if not found or not readings:
        infinite = text.strip().lstrip("+-").casefold() in ("inf", "infinity", "∞")
        raise UserError(f"{text[:_LONGEST]!r} is {'infinite' if infinite else 'not a number'}")
    if mark is None and len(set(readings.values())) > 1:
        raise UserError(
            f"{text!r} may mean {' or '.join(readings.values())}; "
            "write it with a decimal point and no thousands separator, in a comma-separated file"
        )
    if mark is not None and mark not in readings:
        raise UserError(f"{text!r} is not a number where the decimal mark is '{mark}'")

    digits = readings[mark] if mark else next(iter(readings.values()))
    value = float(digits + (found["exponent"] or ""))
    if math.isinf(value):
        raise UserError(f"{text!r} is infinite")
    if found["size"]:
        return Quantity(value * _MIB[found["size"][0].upper()], "MiB")
    return Quantity(value / 1000, "milli") if found["milli"] else Quantity(value)


def infer_decimal_mark(cells: Iterable[str]) -> DecimalMark | None:
    """The mark that most of the cells leave no doubt about, if any does."""
    votes: Counter[DecimalMark] = Counter()
    for cell in cells:
        if (found := _match(cell)) and len(readings := _readings(found["digits"])) == 1:
            votes.update(readings.keys())
    return votes.most_common(1)[0][0] if votes else None


def is_quantity(text: str) -> bool:
    found = _match(text)
    return bool(found and _readings(found["digits"]))


def _match(text: str) -> re.Match[str] | None:
    if len(text) > _LONGEST:
        return None
    plain = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    return _QUANTITY.fullmatch(plain.strip())


def _readings(digits: str) -> dict[DecimalMark, str]:
    """The digits in Python's notation, under each decimal mark that fits them."""
    return {
        mark: re.sub(rf"[^\d+\-{mark}]", "", digits).replace(mark, ".")
        for mark, pattern in _DIGITS.items()
        if pattern.fullmatch(digits)
    }
