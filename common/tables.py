"""Reading and writing users' tables. Every table in the product passes through here."""

import csv
import difflib
import gzip
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias, TypeGuard

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from fedslice.common import table_formats, units
from fedslice.common.arguments import as_path
from fedslice.common.arrays import FloatArray, IntArray
from fedslice.common.cells import DATE, are_empty, as_moments, as_plain_numbers, as_text
from fedslice.common.delimited import read_delimited
from fedslice.common.errors import UserError
from fedslice.common.progress import note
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
from fedslice.common.storage import atomic_path, local_path
from fedslice.common.table_limits import check_size

_SAMPLE_CELLS = 5000
_SAMPLE_ROWS = 200
_GENERATION = re.compile(r"[2-6](\.5)?G")
_FORMULA = r"[=+\-@\t\r]"
_NO_FORMULA = r"-|[+-][\d.,]+([eE][+-]?\d+)?( ?(%|dBm?|[nuµm]?s|m))?"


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
        found = _matches(name, self.columns)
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


TableLike: TypeAlias = "Table | pd.DataFrame | pd.Series[Any] | Mapping[str, Any] | str | Path"


def as_table(rows: TableLike, source: str = "the table") -> Table:
    """Take rows in any form that has column names.

    Parameters
    ----------
    rows
        A Table, a DataFrame of pandas or of a library that speaks Arrow (Polars, pyarrow), a
        file's path, or one row as a Series or a mapping.
    source
        What messages call rows that come from no file.

    Returns
    -------
    Table
        A DataFrame keeps its index, by which messages name its rows.

    Raises
    ------
    UserError
        If the file cannot be read, or `rows` is of another kind.
    """
    if isinstance(rows, Table):
        return rows
    if isinstance(rows, str | Path):
        return read_table(rows)
    if isinstance(rows, pd.Series):
        rows = rows.to_frame().T.infer_objects()
    elif isinstance(rows, Mapping):
        if not all(map(pd.api.types.is_scalar, rows.values())):
            raise UserError("a mapping is one row, of single values; give several as a DataFrame")
        rows = pd.DataFrame([dict(rows)])
    elif is_table(rows) and not isinstance(rows, pd.DataFrame):
        rows = table_formats.as_frame(pa.table(rows))
    if not isinstance(rows, pd.DataFrame):
        raise UserError(
            f"{source} must be a DataFrame, a Series, a mapping or a path, "
            f"not {type(rows).__name__}"
        )
    frame = rows.set_axis([str(name) for name in rows.columns], axis=1)
    levels = _index_levels(frame)
    for name, level in levels.items():
        frame[name] = level
    return Table(source, frame, from_index=tuple(levels))


def is_table(rows: object) -> TypeGuard[TableLike]:
    """Tell whether rows have column names, by which they must then be matched."""
    if isinstance(rows, Table | pd.DataFrame | pd.Series | Mapping | str | Path):
        return True
    return hasattr(rows, "__arrow_c_stream__") and hasattr(rows, "columns")


def _index_levels(frame: pd.DataFrame) -> dict[str, "pd.Index[Any]"]:
    """Return the levels of the index that have a name or hold times, unless a column has it."""
    levels = {}
    for level in map(frame.index.get_level_values, range(frame.index.nlevels)):
        if level.name is not None or isinstance(level, pd.DatetimeIndex):
            name = "time" if level.name is None else str(level.name)
            if not _matches(name, list(frame.columns)):
                levels[name] = level
    return levels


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
    found = _matches(name, columns)
    return found[0] if len(found) == 1 else None


def _matches(name: str, columns: Sequence[str]) -> list[str]:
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


def read_table(path: str | Path, *, confidential: bool = False) -> Table:
    """Read a table from a file.

    Parameters
    ----------
    path
        Parquet, an Excel workbook (.xlsx), or UTF-8 text separated by commas, semicolons, tabs,
        bars or spaces. It may be compressed with gzip.
    confidential
        Let no message quote a cell, since someone else will read it.

    Returns
    -------
    Table

    Raises
    ------
    UserError
        If the file is unreadable, malformed, too large or in another format.
    """
    return parse_table(read_content(as_path("path", path)), str(path), confidential=confidential)


def read_content(path: Path) -> bytes:
    """Return a file's bytes, unpacked if it is compressed with gzip."""
    try:
        check_size(path.stat().st_size, str(path))
        content = path.read_bytes()
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error
    return table_formats.unpack_gzip(content, str(path))


def parse_table(content: bytes, source: str, *, confidential: bool = False) -> Table:
    """Read a table from bytes that `source` names, such as a member of an archive."""
    content = table_formats.unpack_gzip(content, source)
    if content.startswith(table_formats.PARQUET_START):
        table = Table(source, table_formats.read_parquet(content, source), POINTS, confidential)
    elif source.lower().endswith(".xlsx") and content.startswith(b"PK"):
        text, marks = table_formats.workbook_as_text(content, source)
        table = Table(source, read_delimited(text, source, confidential)[0], marks, confidential)
    else:
        table_formats.refuse_other_formats(content, source)
        frame, marks = read_delimited(content, source, confidential)
        table = Table(source, frame, marks, confidential)
    if len(table) == 0:
        raise UserError(f"{source} has a header and no rows")
    return table


def write_table(frame: pd.DataFrame, path: str | Path) -> None:
    """Write a table atomically, in the format that the file's name says.

    Parameters
    ----------
    frame
        The table. Its index is not written.
    path
        Ends in .parquet, .tsv, .csv or .txt, or in none of these for CSV. Text may add .gz.

    Raises
    ------
    UserError
        If the name is that of another format, or the file cannot be written.
    """
    path = local_path(path)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if path.suffix.lower() in (".parquet", ".pq"):
        columns = [_arrow_column(cells) for _, cells in frame.items()]
        with atomic_path(path) as draft:
            pyarrow.parquet.write_table(pa.table(columns, list(map(str, frame.columns))), draft)
    elif suffix in table_formats.SUFFIXES_NOT_WRITTEN:
        raise UserError(f"{path}: {suffix} is not written; name a .csv, .csv.gz or .parquet file")
    else:
        write_csv(frame, path, "\t" if suffix == ".tsv" else ",")


def _arrow_column(cells: "pd.Series[Any]") -> pa.Array:
    try:
        return pa.array(cells, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # cells of several kinds
        return pa.array(as_text(cells))


def write_csv(frame: pd.DataFrame, path: Path, separator: str = ",") -> None:
    """Write a table atomically. Text that a spreadsheet would run gets a leading apostrophe."""
    columns, needs_quotes, guarded = [], False, []
    for name, cells in frame.items():
        if not pd.api.types.is_numeric_dtype(cells):
            text = as_text(cells)
            cells = _inert(text)
            if cells is not text:
                guarded.append(str(name))
            needs_quotes |= bool(cells.str.contains(rf'[{separator}"\r\n]').any())
        columns.append(pa.array(cells, from_pandas=True))
    header = io.StringIO()
    names = _inert(pd.Series(frame.columns, dtype="str"))
    csv.writer(header, delimiter=separator, lineterminator="\n").writerow(names)
    options = pyarrow.csv.WriteOptions(
        include_header=False,
        delimiter=separator,
        quoting_style="needed" if needs_quotes else "none",
    )
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with atomic_path(path) as draft, opener(draft, "wb") as file:
        file.write(header.getvalue().encode())
        pyarrow.csv.write_csv(pa.table(columns, names=[""] * len(columns)), file, options)
    if guarded:
        note(
            f"In {path}, text of {', '.join(guarded)} that a spreadsheet would run as a formula "
            "got a leading apostrophe. A .parquet file keeps it as it is."
        )


def _inert(cells: "pd.Series[str]") -> "pd.Series[str]":
    runs = cells.str.match(_FORMULA)
    if runs.any():
        runs &= ~cells.str.fullmatch(_NO_FORMULA)
    return cells.mask(runs, "'" + cells) if runs.any() else cells
