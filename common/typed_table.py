"""A user's table, whose columns are read as numbers, times or text."""

import difflib
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from fedslice.common import units
from fedslice.common.arrays import FloatArray, IntArray
from fedslice.common.cells import DATE, are_empty, as_moments, as_plain_numbers, as_text
from fedslice.common.errors import UserError
from fedslice.common.names import match_column, matching_columns, text_key
from fedslice.common.quantities import (
    POINTS,
    DecimalMark,
    Marks,
    Quantity,
    decimal_marks_in,
    is_quantity,
    read_quantity,
    scaled,
)

_SAMPLE_CELLS = 5000

_SAMPLE_ROWS = 200

_GENERATION = re.compile(r"[2-6](\.5)?G")


@dataclass(frozen=True)
class Table:
    """A file's cells under its header. The frame's index holds each row's number in the file.

    No message about a `confidential` table quotes a cell of it. The columns `from_index` were a
    DataFrame's index: they can be named or tell the time, and are not handed back as columns.
    """

    source: str
    frame: pd.DataFrame
    marks: Marks = field(default_factory=lambda: POINTS)
    confidential: bool = False
    from_index: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def columns(self) -> list[str]:
        return list(self.frame.columns)

    def locate(self, position: int, column: str | None = None) -> str:
        """Return where a row or cell stands, for a message."""
        row = f"{self.source}, row {self.frame.index[position]}"
        return row if column is None else f"{row}, column '{column}'"

    def mistake(self, position: int, name: str, problem: object) -> UserError:
        """Return the error for a cell, with `problem` as the words that follow its text."""
        cell = "the cell" if self.confidential else repr(self.text(name).iloc[position][:100])
        return UserError(f"{self.locate(position, self.find(name))}: {cell} {problem}")

    def find(self, name: str) -> str:
        """Return the file's own spelling of a column's name."""
        found = matching_columns(name, self.columns)
        if len(found) == 1:
            return found[0]
        if found:
            raise UserError(f"{self.source} has {len(found)} columns named '{name}'")
        if self.confidential:  # in a file with no header, the names are a row's cells
            raise UserError(f"{self.source} has no column '{name}', or no header row")
        close = difflib.get_close_matches(name, self.columns, n=1)
        listed = ", ".join(self.columns[:30])
        hint = f"did you mean '{close[0]}'?" if close else f"its columns are {listed}"
        raise UserError(f"{self.source} has no column '{name}'; {hint}")

    def text(self, name: str) -> "pd.Series[str]":
        """Return a column's cells without the spaces around them, and "" for missing ones."""
        return as_text(self.frame[self.find(name)]).str.strip()

    def refuse_two_spellings(self, name: str, remedy: str) -> None:
        """Refuse a column of labels that holds both `van` and `Van`, which may be one or two."""
        codes, labels = self.text(name).factorize()
        spellings: dict[str, str] = {}
        for code, label in enumerate(labels):
            first = spellings.setdefault(text_key(label), label)
            if first != label:
                other = "an earlier one" if self.confidential else f"'{first}'"
                problem = f"differs from {other} only in case or spacing; spell them alike{remedy}"
                raise self.mistake(int(np.argmax(codes == code)), name, problem)

    def numbers(
        self, name: str, unit: str | None = None, *, scale: float = 1.0, binary_sizes: bool = False
    ) -> FloatArray:
        """Read a column as finite numbers.

        Parameters
        ----------
        name
            The column, in any letter case and punctuation.
        unit
            The unit to convert to. By default the column's own, which for sizes is MiB.
        scale
            What brings a number into `unit` if neither it nor the column's name has one.
        binary_sizes
            Read `M` and `MB` as `Mi`, and so on.

        Returns
        -------
        ndarray of shape (rows,)
            With NaN for empty cells.

        Raises
        ------
        UserError
            If there is no such column, or a cell is no number or has a unit of another kind.
        """
        name = self.find(name)
        plain = as_plain_numbers(self.frame[name], self.marks)
        if plain is not None:
            return (
                plain if unit is None else self._converted(plain, name, unit, scale, binary_sizes)
            )

        codes, quantities = self._quantities(name)
        unit = self._unit_of(name, codes, quantities) if unit is None else unit
        values = np.array([quantity.value for quantity in quantities])
        suffixes = np.array([quantity.suffix for quantity in quantities])
        for suffix in dict.fromkeys(suffixes[~np.isnan(values)].tolist()):
            alike = suffixes == suffix
            if not suffix:
                values[alike] = self._converted(values[alike], name, unit, scale, binary_sizes)
                continue
            try:
                ratio = units.suffix_ratio(suffix, unit, name, binary_sizes=binary_sizes)
            except units.CellError as problem:
                raise self.mistake(int(alike[codes].argmax()), name, problem) from None
            values[alike] = scaled(values[alike], ratio)
        return np.take(values, codes)

    def unit(self, name: str) -> str:
        """Return a column's unit: MiB for cells that are sizes, else its name's or its cells'."""
        name = self.find(name)
        if as_plain_numbers(self.frame[name], self.marks) is not None:
            return units.split_unit(name)[1]
        return self._unit_of(name, *self._quantities(name))

    def times(self, name: str) -> FloatArray:
        """Return a column's own numbers, or its dates and times as seconds since the earliest."""
        if self.holds_numbers(name):
            return self.numbers(name)
        cells = self.text(name)
        moments = as_moments(cells)
        if (unread := (moments.isna() & ~are_empty(cells)).to_numpy()).any():
            problem = "is neither a number nor a time of the form 2024-03-31 14:05:09"
            raise self.mistake(int(unread.argmax()), name, problem)
        return (moments - moments.min()).dt.total_seconds().to_numpy(float)

    def holds_numbers(self, name: str) -> bool:
        """Tell whether most filled cells are numbers, so that the others count as mistakes."""
        sample = self._sample(name)
        numbers = list(filter(is_quantity, sample))
        if all(map(_GENERATION.fullmatch, numbers)) and not units.names_a_size(name):
            return False  # 4G and 5G
        return 2 * len(numbers) > len(sample)

    def holds_text(self, name: str) -> bool:
        """Tell whether some cells are filled, and most of those are not numbers."""
        return bool(self._sample(name)) and not self.holds_numbers(name)

    def holds_dates(self, name: str) -> bool:
        return any(re.match(DATE, cell) for cell in self._sample(name))

    def with_decimal_points(self, names: Iterable[str] = ()) -> pd.DataFrame:
        """Return the cells, with these columns' numbers fit for a comma-separated file."""
        frame = self.frame.drop(columns=list(self.from_index))
        if self.marks == POINTS:
            return frame
        present = filter(None, (match_column(name, self.columns) for name in names))
        for name in filter(self.holds_numbers, present):
            cells = self.text(name)
            if (_decimal_mark(cells.unique()) or self.marks.get(",")) == ",":
                frame[name] = cells.str.replace(".", "").str.replace(",", ".")
        return frame

    def _sample(self, name: str) -> list[str]:
        """Return some of the filled cells, from all over the column."""
        cells = self.frame[self.find(name)]
        for some in (cells.iloc[:: 1 + len(cells) // _SAMPLE_ROWS], cells):
            text = as_text(some).str.strip()
            if sample := text[~are_empty(text)].iloc[:_SAMPLE_ROWS].tolist():
                break
        return sample

    def _quantities(self, name: str) -> tuple[IntArray, list[Quantity]]:
        """Return each row's position among the distinct cells, and those cells' quantities."""
        codes, distinct = self.text(name).factorize()
        cells = list(map(str, distinct.tolist()))
        mark, quantities = _decimal_mark(cells), []
        for code, cell in enumerate(cells):
            try:
                quantities.append(read_quantity(cell, self.marks, mark))
            except units.CellError as problem:
                raise self.mistake(int(np.argmax(codes == code)), name, problem) from None
        return codes, quantities

    def _unit_of(self, name: str, codes: IntArray, quantities: list[Quantity]) -> str:
        named = units.split_unit(name)[1]
        rows_by_suffix: Counter[str] = Counter()
        for quantity, rows in zip(quantities, np.bincount(codes).tolist(), strict=True):
            rows_by_suffix[quantity.suffix] += rows
        given = (units.unit_of_suffix(suffix, name) for suffix, _ in rows_by_suffix.most_common())
        commonest = next(filter(None, given), "")
        if units.find_unit(named):
            return commonest if commonest == "MiB" else named
        is_bare = np.array([not each.suffix and abs(each.value) > 0 for each in quantities])
        if commonest and is_bare.any():
            problem = "has no unit, and other cells have one; give all a unit, or none"
            raise self.mistake(int(is_bare[codes].argmax()), name, problem)
        return commonest or named

    def _converted(
        self, values: FloatArray, name: str, unit: str, scale: float, binary_sizes: bool
    ) -> FloatArray:
        """Convert numbers that have no suffix from the unit in the column's name."""
        named = units.split_unit(name)[1]
        if not named:
            return values * scale
        try:
            ratio = units.unit_ratio(named, unit, binary_sizes=binary_sizes)
        except units.CellError as problem:
            raise UserError(f"{self.source}: column '{name}' {problem}") from None
        return scaled(values, ratio)


def _decimal_mark(cells: "Sequence[str] | np.ndarray[Any, Any]") -> DecimalMark | None:
    """Return the decimal mark that most of a column's cells show, if any cell shows one."""
    votes = decimal_marks_in(cells[:_SAMPLE_CELLS])
    return votes.most_common(1)[0][0] if votes else None
