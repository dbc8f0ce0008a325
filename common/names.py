"""Matching names of columns, and labels, however they are spelled."""

import re
import unicodedata
from collections.abc import Sequence

from fedslice.common import units


def name_key(name: str) -> str:
    """Return a name without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def text_key(text: str) -> str:
    """Return what all spellings of a text share, whatever their case, spacing and full stop."""
    words = unicodedata.normalize("NFKC", text).casefold().replace("\0", " ").split()
    return " ".join(words).removesuffix(".")


def match_column(name: str, columns: Sequence[str]) -> str | None:
    """Return the one column that a name stands for, or None: `CPU Limit` finds `cpu_limit`.

    Failing that, `delay` and `delay_ms` find `delay (s)`, whose unit says how to convert it.
    """
    found = matching_columns(name, columns)
    return found[0] if len(found) == 1 else None


def matching_columns(name: str, columns: Sequence[str]) -> list[str]:
    """Return every column that a name could stand for, by the closest kind of match."""
    name = str(name)  # a DataFrame's columns may be numbered
    if name in columns:
        return [column for column in columns if column == name]
    stem, unit = units.split_unit(name)

    def in_another_unit(column: str) -> bool:
        own_stem, own_unit = units.split_unit(column)
        convertible = not unit or units.dimension_of(unit) == units.dimension_of(own_unit)
        return (
            convertible and name_key(own_stem) == name_key(stem) and bool(units.find_unit(own_unit))
        )

    key = name_key(name)
    alike = [column for column in columns if key and name_key(column) == key]
    return alike or list(filter(in_another_unit, columns))
