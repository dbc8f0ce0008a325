"""The file formats of tables: unpacking those that are read, and naming those that are not."""

import csv
import gzip
import io
import re
import zipfile
import zlib

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from fedslice.common.errors import UserError
from fedslice.common.quantities import POINTS, Marks
from fedslice.common.table_limits import check_shape, check_size

PARQUET_START, GZIP_START = b"PAR1", b"\x1f\x8b"

SUFFIXES_NOT_WRITTEN = {
    *(".xlsx", ".xls", ".ods", ".json", ".jsonl", ".xml", ".html", ".parquet", ".feather"),
    *(".arrow", ".h5", ".pkl", ".npy", ".zip", ".bz2", ".xz", ".zst"),
}

_OTHER_FORMATS = {
    rb"PK\x03\x04.*opendocument": "an OpenDocument file",
    rb"PK\x03\x04": "a zip archive",
    rb"\xd0\xcf\x11\xe0": "an old or encrypted Excel workbook (.xls)",
    rb"BZh\d1AY": "compressed with bzip2",
    rb"\xfd7zXZ": "compressed with xz",
    rb"\x28\xb5\x2f\xfd": "compressed with Zstandard",
    rb"7z\xbc\xaf": "a 7z archive",
    rb".{257}ustar": "a tar archive",
    rb"ARROW1": "an Arrow (Feather) file",
    rb"\x89HDF": "an HDF5 file",
    rb"\x93NUMPY": "a NumPy array",
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb"SQLite format": "an SQLite database",
    rb"MATLAB \d": "a MATLAB file",
    rb"%PDF-": "a PDF document",
    rb"\x89PNG|\xff\xd8\xff": "a picture",
    rb"(?i:\s*<(!doctype html|html|table))": "HTML",
    rb"\s*<(\?xml|!--|[\w:-]+(>\s*<|\s+[\w:]+=))": "XML",
    rb'\s*(\{\s*["}]|\[\s*[\[{])': "JSON",
}


def refuse_other_formats(content: bytes, source: str) -> None:
    start = content[:512].removeprefix(b"\xef\xbb\xbf")
    if start.startswith(b"PK\x03\x04") and b"xl/workbook.xml" in content:
        raise UserError(f"{source} is an Excel workbook; give it a name that ends in .xlsx")
    for pattern, kind in _OTHER_FORMATS.items():
        if re.match(pattern, start, re.DOTALL):
            raise UserError(f"{source} is {kind}; give the table as CSV, Parquet or .xlsx")


def unpack_gzip(content: bytes, source: str) -> bytes:
    """Return the content, unpacked if it is compressed with gzip."""
    if not content.startswith(GZIP_START):
        return content
    parts, size = [], 0
    try:
        with gzip.open(io.BytesIO(content)) as file:
            while part := file.read(2**24):
                parts.append(part)
                size += len(part)
                check_size(size, source)
    except (OSError, EOFError, zlib.error):
        raise UserError(f"{source} is a damaged or incomplete gzip file") from None
    return b"".join(parts)


def read_parquet(content: bytes, source: str) -> pd.DataFrame:
    """Return a Parquet file's rows, numbered from 1."""
    try:
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(content))
        check_shape(file.metadata.num_rows, file.metadata.num_columns, source)
        frame = as_frame(file.read())
    except (pa.ArrowException, OSError):
        raise UserError(f"{source} is a damaged Parquet file") from None
    frame.index += 1
    return frame


def as_frame(table: pa.Table) -> pd.DataFrame:
    # As floats, long whole numbers beside an empty cell would lose their last digits.
    frame: pd.DataFrame = table.to_pandas(ignore_metadata=True, integer_object_nulls=True)
    return frame


def workbook_as_text(content: bytes, source: str) -> tuple[bytes, Marks]:
    """Return a workbook's one sheet of data as tab-separated text, and its decimal marks."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            check_size(sum(part.file_size for part in archive.infolist()), source)
        sheets = pd.read_excel(
            io.BytesIO(content), None, header=None, dtype=object, na_filter=False, engine="openpyxl"
        )
    except UserError:
        raise
    except Exception:  # openpyxl has no error of its own for a damaged file
        raise UserError(f"{source} is a damaged Excel workbook") from None
    filled = [sheet for sheet in sheets.values() if not sheet.empty]
    tables = [sheet for sheet in filled if _has_rows_of_numbers(sheet)] or filled
    if len(tables) > 1:
        raise UserError(
            f"{source} has {len(tables)} sheets of data; save each as a file of its own"
        )
    text, marks = io.StringIO(), POINTS
    for sheet in tables:
        csv.writer(text, delimiter="\t").writerows(sheet.fillna("").to_numpy())
        if sheet.head(200).map(_may_have_thousands_point).any(axis=None):
            marks = {}
    return text.getvalue().encode(), marks


def _may_have_thousands_point(cell: object) -> bool:
    """Tell whether a cell is a number such as 7.026 that was typed as text."""
    return isinstance(cell, str) and re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", cell) is not None


def _has_rows_of_numbers(sheet: pd.DataFrame) -> bool:
    """Tell a sheet of data from a sheet of notes, which has a number here and there."""
    is_number = sheet.head(200).map(lambda cell: isinstance(cell, int | float))
    return bool(is_number.any(axis=1).sum() > 1)
