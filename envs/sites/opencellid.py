"""What is particular to OpenCelliD's exports: a row for each cell of every operator."""

import codecs

import numpy as np
import pandas as pd

from fedslice.common.arrays import BoolArray
from fedslice.common.errors import UserError
from fedslice.common.names import text_key
from fedslice.common.typed_table import Table
from fedslice.envs.sites.geography import find_column, note_once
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
        # Codes are also written as 01 or 1.0.
        cells = table.text(column or key)
        labels = cells.map({cell: text_key(cell) for cell in cells.unique()})
        labels = labels.str.replace(r"^0+\B|\.0$", "", regex=True)
        labels, wanted = labels.str.upper(), [str(each).upper() for each in wanted]
        if not wanted and labels[kept].nunique() > 1:
            raise UserError(
                f"{table.source} mixes networks; set sites.{key} to one of {_counted(labels[kept])}"
            )
        if missing := set(wanted) - set(labels[kept]):
            raise UserError(
                f"sites.{key} is {min(missing)}, and {table.source} has only "
                + _counted(labels[kept])
            )
        if wanted and (others := kept & ~np.asarray(labels.isin(wanted))).any():
            note_once(f"{table.source}: sites.{key} leaves out {_counted(labels[others])}.")
            kept = kept & ~others
    return kept


def _counted(labels: "pd.Series[str]") -> str:
    counts = labels.value_counts().iloc[:_CHOICES_SHOWN]
    return ", ".join(f"{name or 'empty'} ({rows:,} of the rows)" for name, rows in counts.items())
