"""What is particular to OpenCelliD's exports: a row for each cell of every operator."""

import codecs

import numpy as np

from fedslice.common.arrays import BoolArray
from fedslice.common.errors import UserError
from fedslice.common.tables import Table
from fedslice.envs.sites.geography import find_column
from fedslice.envs.sites.settings import Sites

MAST_M = 50.0  # a cell's position is an estimate, so the cells of one mast lie scattered

_FIRST_CELLS = (b"GSM,", b"UMTS,", b"LTE,", b"NR,", b"CDMA,")
_HEADER = (
    b"radio,mcc,net,area,cell,unit,lon,lat,range,samples,changeable,created,updated,averageSignal\n"
)
_COLUMNS = {"radio": ("radio",), "mcc": ("mcc",), "net": ("net", "mnc")}
_CHOICES_SHOWN = 12


def with_header(content: bytes) -> bytes:
    """Add the header, which the exports for single countries lack."""
    rows = content.removeprefix(codecs.BOM_UTF8)
    return _HEADER + rows if rows.startswith(_FIRST_CELLS) else content


def lists_cells(table: Table) -> bool:
    return all(find_column(table, _COLUMNS[key]) for key in ("mcc", "net"))


def one_network(table: Table, sites: Sites, kept: BoolArray) -> BoolArray:
    """Narrow the kept rows by the keys radio, mcc and net. A mix that nobody chose is refused.

    Cells of other operators and generations use other bands, so they would jam nothing.
    """
    for key, names in _COLUMNS.items():
        wanted, column = getattr(sites, key), find_column(table, names)
        if not wanted and not (column and lists_cells(table)):
            continue
        # Network codes are written with and without their leading zeros.
        cells = table.text(column or key).str.upper().str.replace(r"^0+\B", "", regex=True)
        counts = cells[kept].value_counts()
        choices = ", ".join(
            f"{name or 'empty'} ({rows:,} rows)" for name, rows in counts[:_CHOICES_SHOWN].items()
        )
        wanted = [str(each).upper() for each in wanted]
        if not wanted and len(counts) > 1:
            raise UserError(f"{table.source} mixes networks; set sites.{key} to one of {choices}")
        if missing := [each for each in wanted if each not in counts]:
            raise UserError(f"sites.{key} is {missing[0]}, and {table.source} has only {choices}")
        if wanted:
            kept = kept & np.asarray(cells.isin(wanted))
    return kept
