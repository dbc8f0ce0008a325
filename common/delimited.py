"""Finding the table in a text file: its separator, its header and the rows below it."""

import csv
import io
import itertools
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from fedslice.common.errors import UserError
from fedslice.common.quantities import is_quantity

MAX_COLUMNS = 2000

# A comma or a space also occurs inside cells, so the rarer separators are tried first.
_SEPARATORS = ("\t", ";", "|", ",", " ")
_SAMPLE_ROWS = 200
_SAMPLE_BYTES = 1 << 22


@dataclass(frozen=True)
class _Layout:
    separator: str
    header: list[str]
    header_row: int  # counted from 1, as a spreadsheet does
    width: int  # cells in a row of data, which a trailing separator makes one more than the names


def read_delimited(content: bytes, source: str) -> tuple[pd.DataFrame, str]:
    """The cells below the header as text, indexed by row number, and the separator."""
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{source} is not UTF-8 text; save it as CSV in UTF-8") from error
    try:
        layout = _find_layout(text[:_SAMPLE_BYTES], source)
        return _read_rows(content, layout, source), layout.separator
    except (csv.Error, pa.ArrowInvalid) as error:
        raise UserError(f"{source} cannot be read as a table: {error}") from error


def _find_layout(sample: str, source: str) -> _Layout:
    layouts = (_layout_under(separator, sample) for separator in _SEPARATORS)
    layout = next((each for each in layouts if each and each.width > 1), None)
    layout = layout or _layout_under(",", sample)
    if layout is None:
        problem = "has no header row of column names" if sample.strip() else "is empty"
        raise UserError(f"{source} {problem}")
    if layout.width > MAX_COLUMNS:
        raise UserError(f"{source} has {layout.width:,} columns; the limit is {MAX_COLUMNS:,}")
    return layout


def _layout_under(separator: str, sample: str) -> _Layout | None:
    """The header is the first row with the most names. Titles and notes above it have fewer."""
    reader = csv.reader(io.StringIO(sample, newline=""), delimiter=separator)
    rows = {
        number: [cell.strip() for cell in cells]
        for number, cells in enumerate(itertools.islice(reader, _SAMPLE_ROWS), start=1)
        if "".join(cells).strip()
    }
    if not rows:
        return None
    # From the end, so that in a file of few rows the data outvotes a title.
    width = Counter(map(len, reversed(rows.values()))).most_common(1)[0][0]

    def names(number: int) -> int:
        fits = not any(rows[number][width:]) or separator != " "
        return len({cell for cell in rows[number] if cell and not is_quantity(cell)}) * fits

    header_row = max(rows, key=names)
    header = rows[header_row]
    if names(header_row) == 0 or (width > 1 and len(header) == 1):
        return None
    named = max(position for position, name in enumerate(header, start=1) if name)
    if width > 1:
        width = max(width, named)
    return _Layout(separator, header[:width], header_row, width)


def _read_rows(content: bytes, layout: _Layout, source: str) -> pd.DataFrame:
    irregular = []

    def skip_if_blank(row: pyarrow.csv.InvalidRow) -> str:
        irregular.append(row)
        return "error" if row.text.replace(layout.separator, "").strip() else "skip"

    positions = [str(position) for position in range(layout.width)]
    try:
        cells = pyarrow.csv.read_csv(
            pa.BufferReader(content if content.endswith(b"\n") else content + b"\n"),
            pyarrow.csv.ReadOptions(
                use_threads=False, skip_rows=layout.header_row, column_names=positions
            ),
            pyarrow.csv.ParseOptions(
                delimiter=layout.separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=skip_if_blank,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(positions, pa.string())),
        )
    except pa.ArrowInvalid as error:
        if not irregular:
            raise
        row = irregular[-1]
        raise UserError(
            f"{source}, row {row.number}: expected {layout.width} cells and found "
            f"{row.actual_columns}: {row.text[:80]!r}"
        ) from error

    frame: pd.DataFrame = cells.to_pandas().apply(lambda column: column.str.strip())
    numbers = layout.header_row + 1 + np.arange(len(frame) + len(irregular))
    frame.index = pd.Index(numbers[~np.isin(numbers, [row.number for row in irregular])])
    frame.columns = pd.Index(layout.header + [""] * (layout.width - len(layout.header)))
    filled = (frame != "").to_numpy(dtype=bool)
    if len(overfull := np.flatnonzero(filled[:, len(layout.header) :].any(axis=1))):
        raise UserError(
            f"{source}, row {frame.index[overfull[0]]}: it has more cells than the header has names"
        )
    columns = np.flatnonzero(filled.any(axis=0) | (frame.columns != ""))
    return frame.iloc[np.flatnonzero(filled.any(axis=1)), columns]
