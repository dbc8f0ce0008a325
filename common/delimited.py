"""Finding the table in a text file: its separator, its header and the rows below it."""

import codecs
import contextlib
import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fedslice.common.cells import DATE
from fedslice.common.errors import UserError
from fedslice.common.quantities import (
    POINTS,
    DecimalMark,
    Marks,
    decimal_marks_in,
    is_empty,
    is_quantity,
)
from fedslice.common.table_limits import check_shape

_ALIGNED = "  "  # any run of spaces, as kubectl prints its tables

# A comma or a space also occurs inside cells, so where all else is equal the rarer one is taken.
_SEPARATORS = ("\t", ";", "|", ",", " ", _ALIGNED)
_SAMPLE_ROWS = 200
_SAMPLE_CELLS = 5000
_SAMPLE_BYTES = 1 << 22
_BATCH_CELLS = 1_000_000
_SUMMARY_LABELS = {"total", "totals", "grand total", "sum", "average"}
_IP_ADDRESS = re.compile(r"\d+(\.\d+){3}")


@dataclass(frozen=True)
class _Layout:
    separator: str
    header: list[str]  # without the empty names at its end
    header_row: int  # counted from 1, as a spreadsheet does
    body_start: int  # in characters
    width: int  # cells in most rows, which a trailing separator makes one more than the names
    sample: list[list[str]]  # the first rows below the header

    def fits(self, cells: list[str]) -> bool:
        """Tell whether cells stand under their names, with or without a last separator."""
        names = len(self.header)
        if len(cells) == names < self.width:
            return bool(cells[-1].strip())
        return len(cells) >= names and not "".join(cells[names:]).strip()

    def merit(self) -> tuple[bool | int, ...]:
        """Return a key that is larger for the separator that makes the better table."""
        misfits = sum(not self.fits(cells) for cells in self.sample)
        return (
            len(self.header) > 1,
            _count_names(self.header) > sum(map(is_quantity, self.header)),
            2 * misfits < len(self.sample),
            sum(is_quantity(cell) for cells in self.sample[:20] for cell in cells),
            self.separator not in (" ", _ALIGNED),
            misfits == 0,
            -self.header_row,
        )


def read_delimited(content: bytes, source: str, confidential: bool) -> tuple[pd.DataFrame, Marks]:
    """Return the cells below the header, indexed by row number, and their decimal marks."""
    content = content.removeprefix(codecs.BOM_UTF8)
    try:
        text = content.decode()
    except UnicodeDecodeError:
        raise UserError(f"{source} is not UTF-8 text; save it as CSV in UTF-8") from None
    layout = _find_layout(text[:_SAMPLE_BYTES], source)
    lines = max(text.count(end, layout.body_start) for end in "\r\n")
    check_shape(lines, layout.width, source)
    body = pa.py_buffer(content).slice(len(text[: layout.body_start].encode()))
    frame = _read_regular_rows(body, layout)
    if frame is None:
        rows = _checked_rows(text[layout.body_start :], layout, source, confidential)
        frame = _gathered(rows, len(layout.header))
    frame.index += layout.header_row + 1
    frame.columns = pd.Index(layout.header)
    frame = _without_empty_rows(frame)
    _refuse_summary_row(frame, source)
    return frame, _marks_of_file(frame, layout.separator)


def _find_layout(sample: str, source: str) -> _Layout:
    present = [each for each in _SEPARATORS if each in sample or each in "\t,"]
    layouts = filter(None, (_layout_under(separator, sample) for separator in present))
    layout = max(layouts, key=_Layout.merit, default=None)
    if layout is None:
        problem = "has no header row of column names" if sample.strip() else "is empty"
        raise UserError(f"{source} {problem}")
    return layout


def _split(stream: io.StringIO, separator: str, strict: bool = False) -> Iterator[list[str]]:
    aligned = separator == _ALIGNED
    return csv.reader(stream, delimiter=separator[0], skipinitialspace=aligned, strict=strict)


def _layout_under(separator: str, sample: str) -> _Layout | None:
    """Take the first row with the most names for the header. Titles above it have fewer."""
    stream = io.StringIO(sample, newline="")
    rows, ends = {}, {}
    with contextlib.suppress(csv.Error):  # reading the rows will say which one is at fault
        for number, cells in enumerate(
            itertools.islice(_split(stream, separator), _SAMPLE_ROWS), 1
        ):
            if "".join(cells).strip():
                rows[number], ends[number] = [cell.strip() for cell in cells], stream.tell()
    if not rows:
        return None
    # From the end, so that in a file of few rows the data outvotes a title.
    width = Counter(map(len, reversed(rows.values()))).most_common(1)[0][0]

    def rank(number: int) -> tuple[bool, int]:
        cells = rows[number]
        if separator in (" ", _ALIGNED) and any(cells[width:]):
            return False, 0  # a title has many words
        names = _count_names(cells)
        return 2 * names > width and not any(map(is_quantity, cells)), names

    header_row = max(rows, key=rank)
    header = rows[header_row]
    if not rank(header_row)[1] or (width > 1 and len(header) == 1):
        return None
    below = [cells for number, cells in rows.items() if number > header_row]
    # A last column with no name is kept if it has cells.
    while not any(any(cells[len(header) - 1 : len(header)]) for cells in (header, *below)):
        header = header[:-1]
    if separator == " " and "" in header[1:]:
        return None
    return _Layout(separator, header, header_row, ends[header_row], max(width, len(header)), below)


def _count_names(cells: list[str]) -> int:
    return sum(
        not (is_empty(cell) or is_quantity(cell) or re.match(DATE, cell)) for cell in set(cells)
    )


def _read_regular_rows(body: pa.Buffer, layout: _Layout) -> pd.DataFrame | None:
    """Read the rows quickly with Arrow, or return None if they are not all alike."""
    if layout.separator == _ALIGNED or not _quotes_are_closed(body, layout.separator):
        return None
    positions = [str(position) for position in range(layout.width)]
    try:
        cells = pyarrow.csv.read_csv(
            pa.BufferReader(body),
            pyarrow.csv.ReadOptions(use_threads=False, column_names=positions),
            pyarrow.csv.ParseOptions(
                delimiter=layout.separator, newlines_in_values=True, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(positions, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    frame: pd.DataFrame = cells.to_pandas()
    names = len(layout.header)
    if any((frame[spare].str.strip() != "").any() for spare in positions[names:]):
        return None
    return frame.iloc[:, :names]


def _quotes_are_closed(body: pa.Buffer, separator: str) -> bool:
    """Tell whether every quote is closed. Arrow would silently make one cell of the rest."""
    if not (np.frombuffer(body, np.uint8) == ord('"')).any():
        return True
    ends = rf"{separator}\r\n"
    cell = rf'(?:"(?:[^"]|"")*" *|[^"{ends}][^{ends}]*)?'
    whole = pa.array([body.to_pybytes()], pa.large_binary())
    return bool(pc.match_substring_regex(whole, rf"\A{cell}(?:[{ends}]{cell})*\z")[0].as_py())


def _checked_rows(
    body: str, layout: _Layout, source: str, confidential: bool
) -> Iterator[list[str]]:
    """Yield the rows one by one, so that a malformed one can be named."""
    names, number = len(layout.header), layout.header_row
    try:
        for cells in _split(io.StringIO(body, newline=""), layout.separator, strict=True):
            number += 1
            if not "".join(cells).strip():
                yield [""] * names
            elif layout.fits(cells):
                yield cells[:names]
            else:
                expected = layout.width if len(cells) == names else names
                quoted = "" if confidential else f": {layout.separator.join(cells)[:80]!r}"
                raise UserError(
                    f"{source}, row {number}: expected {expected} cells and found "
                    f"{len(cells)}{quoted}"
                )
    except csv.Error:
        raise UserError(
            f"{source}, row {number + 1}: a cell starts with a quote and does not end with one"
        ) from None


def _gathered(rows: Iterator[list[str]], width: int) -> pd.DataFrame:
    """Gather rows in batches, since a cell takes five times the memory as a Python string."""
    parts: list[pd.DataFrame] = []
    while (batch := list(itertools.islice(rows, _BATCH_CELLS // width))) or not parts:
        parts.append(pd.DataFrame(batch, columns=range(width), dtype="str"))
    return pd.concat(parts, ignore_index=True)


def _without_empty_rows(frame: pd.DataFrame) -> pd.DataFrame:
    empty = np.arange(len(frame))
    for _, cells in frame.items():
        empty = empty[(cells.iloc[empty].str.strip() == "").to_numpy()]
        if len(empty) == 0:
            return frame
    return frame.drop(index=frame.index[empty])


def _refuse_summary_row(frame: pd.DataFrame, source: str) -> None:
    if len(frame) < 2:
        return
    first = next(cell.strip() for cell in frame.iloc[-1] if cell.strip())
    label = first.casefold().rstrip(":")
    # A label that the rows above have too is one of that column's values.
    if label in _SUMMARY_LABELS and not frame.iloc[:-1].eq(first).to_numpy().any():
        where = f"{source}, row {frame.index[-1]}"
        raise UserError(f"{where} is a '{label.title()}' row and not data; remove it")


def _marks_of_file(frame: pd.DataFrame, separator: str) -> Marks:
    """Decide how to read 1.234 and 1,234 in a column that does not show its decimal mark.

    Other columns may hold versions or lists that only look like numbers. So only those with no
    text count, and they make a thousands separator of a mark only if they all agree, and agree with
    the file's separator too.
    """
    first_rows = frame.iloc[: 1 + _SAMPLE_CELLS // frame.shape[1]]
    columns = [set(cells) for cells in first_rows.to_numpy().T.tolist()]
    sample = [cell for cells in columns if all(map(_is_number_or_empty, cells)) for cell in cells]
    shown = set(decimal_marks_in(sample))
    usual: DecimalMark = "," if separator == ";" else "."
    if len(shown) == 1:
        (mark,) = shown
        return dict.fromkeys(".,", mark) if mark == usual or separator == "\t" else {mark: mark}
    if shown:
        return {usual: usual}
    has_commas = any("," in cell and is_quantity(cell) for cells in columns for cell in cells)
    return {} if separator == ";" or has_commas else POINTS


def _is_number_or_empty(cell: str) -> bool:
    return is_empty(cell) or (is_quantity(cell) and not _IP_ADDRESS.fullmatch(cell.strip()))
