"""Reading and writing users' tables. Every table in the product passes through here."""

import csv
import difflib
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from fedslice.common.arrays import FloatArray
from fedslice.common.delimited import MAX_COLUMNS, read_delimited
from fedslice.common.errors import UserError
from fedslice.common.quantities import (
    DecimalMark,
    infer_decimal_mark,
    is_quantity,
    read_quantity,
)
from fedslice.common.storage import atomic_path

MAX_BYTES = 2 * 2**30
MAX_CELLS = 500_000_000

_SAMPLE_CELLS = 5000
_SUMMARY_LABELS = {"total", "totals", "grand total", "sum", "average"}
_FORMULA = r"[=+\-@\t\r]"
_PLAIN_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"


@dataclass(frozen=True)
class Table:
    """A file's cells under its header. The frame's index holds each row's number in the file."""

    source: str
    frame: pd.DataFrame
    decimal_mark: DecimalMark | None = "."

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def columns(self) -> list[str]:
        return list(self.frame.columns)

    def locate(self, position: int, column: str | None = None) -> str:
        """Where a row or cell stands, for a message."""
        row = f"{self.source}, row {self.frame.index[position]}"
        return row if column is None else f"{row}, column '{column}'"

    def find(self, name: str) -> str:
        """The file's own spelling of a column's name."""
        found = match_column(name, self.columns)
        if found is not None:
            return found
        if (alike := sum(name_key(each) == name_key(name) for each in self.columns)) > 1:
            raise UserError(f"{self.source} has {alike} columns named '{name}'")
        close = difflib.get_close_matches(name, self.columns, n=1)
        listed = ", ".join(self.columns[:30])
        hint = f"did you mean '{close[0]}'?" if close else f"its columns are {listed}"
        raise UserError(f"{self.source} has no column '{name}'; {hint}")

    def text(self, name: str) -> "pd.Series[str]":
        return self.frame[self.find(name)].astype("str").fillna("")

    def numbers(self, name: str) -> FloatArray:
        """A column as finite numbers, with sizes in MiB and NaN for empty cells."""
        name = self.find(name)
        plain = self._read_plain(name)
        return self._read_each(name) if plain is None else plain

    def times(self, name: str) -> FloatArray:
        """A column's own numbers, or its ISO 8601 times as seconds since the earliest."""
        if self.holds_numbers(name):
            return self.numbers(name)
        cells = self.text(name)
        moments = pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce")
        for row in np.flatnonzero(moments.isna() & (cells != "")):
            raise UserError(
                f"{self.locate(int(row), name)}: {cells.iloc[row]!r} is neither a number "
                "nor a time of the form 2024-03-31 14:05:09"
            )
        return (moments - moments.min()).dt.total_seconds().to_numpy(float)

    def holds_numbers(self, name: str) -> bool:
        """Whether most of the filled cells are numbers, so that the others count as mistakes."""
        cells = self.text(name)
        sample = cells[cells != ""].iloc[:200]
        return 2 * sum(map(is_quantity, sample)) > len(sample)

    def holds_text(self, name: str) -> bool:
        """Whether some cells are filled, and most of those are not numbers."""
        return not self.holds_numbers(name) and bool((self.text(name) != "").any())

    def holds_dates(self, name: str) -> bool:
        return bool(self.text(name).iloc[:200].str.match(r"\d{4}[-./]\d\d[-./]\d\d").any())

    def unit(self, name: str) -> str:
        """MiB for a column of sizes, else what its name gives in brackets, as in `delay(ms)`."""
        cells = self.text(name)
        if cells.iloc[:200].str.fullmatch(r"[\d.,]+ ?([KMGT]i?[Bb]?|[kmgt](i|i?[bB]))").any():
            return "MiB"
        bracketed = re.search(r"[(\[]([^()\[\]]+)[)\]]$", self.find(name))
        return bracketed[1] if bracketed else ""

    def with_decimal_points(self) -> pd.DataFrame:
        """The cells, fit to stand in a comma-separated file beside numbers of our own."""
        frame = self.frame.copy()
        if self.decimal_mark == ",":
            for position in range(frame.shape[1]):
                cells = frame.iloc[:, position]
                is_number = cells.str.fullmatch(r"[+-]?\d+(\.\d{3})*(,\d+)?([eE][+-]?\d+)?")
                pointed = cells.str.replace(".", "").str.replace(",", ".")
                frame.iloc[:, position] = cells.mask(is_number, pointed)
        return frame

    def _read_plain(self, name: str) -> FloatArray | None:
        """The whole column in one cast, if it holds only plain, finite numbers and empty cells."""
        cells = self.frame[name]
        if pd.api.types.is_string_dtype(cells):
            if self.decimal_mark != "." and cells.str.contains(".", regex=False).any():
                return None
            cells = cells.str.replace(",", ".") if self.decimal_mark == "," else cells
            cells = cells.mask(cells == "")
        try:
            values = np.array(pa.array(cells).cast(pa.float64()).to_numpy(zero_copy_only=False))
        except pa.ArrowException:
            return None
        return None if np.isinf(values).any() else values

    def _read_each(self, name: str) -> FloatArray:
        """Each distinct cell by itself, so that one that is wrong can be named."""
        codes, distinct = self.text(name).factorize()
        cells = list(map(str, distinct.tolist()))
        mark = infer_decimal_mark(cells[:_SAMPLE_CELLS]) or self.decimal_mark
        values = np.empty(len(cells))
        first_by_size: dict[bool, str] = {}
        for code, cell in enumerate(cells):
            try:
                quantity = read_quantity(cell, mark)
                if abs(quantity.value) > 0:
                    first_by_size.setdefault(quantity.suffix == "MiB", cell)
                if len(first_by_size) > 1:
                    raise UserError(
                        f"{first_by_size[True]!r} is a size and {first_by_size[False]!r} is not; "
                        "write every cell with a unit such as M or Gi, or none"
                    )
            except UserError as error:
                where = self.locate(int(np.argmax(codes == code)), name)
                raise UserError(f"{where}: {error}") from None
            values[code] = quantity.value
        return np.take(values, codes)


TableLike: TypeAlias = "Table | pd.DataFrame | pd.Series[Any] | Mapping[str, Any] | str | Path"


def as_table(rows: TableLike, source: str = "the table") -> Table:
    """Take rows in any form that has column names.

    Parameters
    ----------
    rows
        A Table, a DataFrame, a file's path, or one row as a Series or a mapping.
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
    if not isinstance(rows, pd.DataFrame):
        raise UserError(
            f"{source} must be a DataFrame, a Series, a mapping or a path, "
            f"not {type(rows).__name__}"
        )
    return Table(source, rows.set_axis([str(name) for name in rows.columns], axis=1))


def name_key(name: str) -> str:
    """What is left of a name without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def match_column(name: str, columns: Sequence[str]) -> str | None:
    """The one column that a name stands for: `CPU Limit` finds `cpu_limit`."""
    exact = [column for column in columns if column == name]
    alike = exact or [column for column in columns if name_key(column) == name_key(name)]
    return alike[0] if len(alike) == 1 else None


def read_table(path: str | Path) -> Table:
    """Read a Parquet file, or text separated by commas, semicolons, tabs or single spaces."""
    path = Path(path)
    try:
        if (size := path.stat().st_size) > MAX_BYTES:
            raise UserError(f"{path} holds {size / 2**30:.1f} GiB; the limit is 2 GiB")
        content = path.read_bytes()
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error
    return parse_table(content, str(path))


def parse_table(content: bytes, source: str) -> Table:
    """As `read_table`, for bytes that come from elsewhere, such as an archive."""
    is_parquet = content.startswith(b"PAR1")
    table = _parse_parquet(content, source) if is_parquet else _parse_text(content, source)
    if len(table) == 0:
        raise UserError(f"{source} has a header and no rows")
    return table


def _parse_parquet(content: bytes, source: str) -> Table:
    try:
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(content))
        rows, columns = file.metadata.num_rows, file.metadata.num_columns
        if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
            raise UserError(
                f"{source} has {rows:,} rows of {columns:,} columns; "
                f"the limits are {MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells"
            )
        frame = file.read().to_pandas(ignore_metadata=True)
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"{source} is a damaged Parquet file: {error}") from error
    frame.index += 1
    return Table(source, frame)


def _parse_text(content: bytes, source: str) -> Table:
    frame, separator = read_delimited(content, source)
    sample = frame.iloc[: 1 + _SAMPLE_CELLS // frame.shape[1]].to_numpy().ravel().tolist()
    in_doubt = separator == ";" or any("," in cell and is_quantity(cell) for cell in sample)
    table = Table(source, frame, infer_decimal_mark(sample) or (None if in_doubt else "."))
    if len(frame) > 1:
        label = next(cell for cell in frame.iloc[-1] if cell)
        if label.casefold().rstrip(":") in _SUMMARY_LABELS:
            raise UserError(f"{table.locate(-1)} is a '{label}' row and not data; remove it")
    return table


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Write a table atomically. Text that a spreadsheet would run gets a leading apostrophe."""
    columns, needs_quotes = [], False
    for _, cells in frame.items():
        if not pd.api.types.is_numeric_dtype(cells):
            cells = _inert(cells.astype("str"))
            needs_quotes |= bool(cells.str.contains(r'[,"\r\n]').any())
        columns.append(pa.array(cells, from_pandas=True))
    header = io.StringIO()
    csv.writer(header, lineterminator="\n").writerow(_inert(pd.Series(frame.columns, dtype="str")))
    options = pyarrow.csv.WriteOptions(
        include_header=False, quoting_style="needed" if needs_quotes else "none"
    )
    with atomic_path(path) as draft, draft.open("wb") as file:
        file.write(header.getvalue().encode())
        pyarrow.csv.write_csv(pa.table(columns, names=[""] * len(columns)), file, options)


def _inert(cells: "pd.Series[str]") -> "pd.Series[str]":
    runs = cells.str.match(_FORMULA)
    if not runs.any():
        return cells
    return cells.mask(runs & ~cells.str.fullmatch(_PLAIN_NUMBER), "'" + cells)
