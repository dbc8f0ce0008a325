"""Reading and writing tables. Every file of a table in the product passes through here."""

import csv
import gzip
import io
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from fedslice.common import table_formats
from fedslice.common.arguments import as_path
from fedslice.common.cells import as_text
from fedslice.common.delimited import read_delimited
from fedslice.common.errors import UserError
from fedslice.common.progress import note
from fedslice.common.quantities import POINTS
from fedslice.common.storage import atomic_path, local_path
from fedslice.common.table_limits import check_size
from fedslice.common.typed_table import Table

_FORMULA = r"[=+\-@\t\r]"
_NO_FORMULA = r"-|[+-][\d.,]+([eE][+-]?\d+)?( ?(%|dBm?|[nuµm]?s|m))?"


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
