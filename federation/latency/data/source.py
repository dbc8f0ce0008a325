"""One slice's table, and how it is opened or fetched."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from fedslice.common.errors import UserError
from fedslice.common.names import match_column
from fedslice.common.progress import Notify, note
from fedslice.common.table_like import as_table
from fedslice.common.tables import read_table
from fedslice.common.typed_table import Table
from fedslice.federation.latency.metrics.fetching import Period, read_source
from fedslice.federation.latency.metrics.source_file import (
    SourceFile,
    is_source_file,
    read_source_file,
)


@dataclass(frozen=True, eq=False)
class Source:
    """A slice's table: a DataFrame, a file, or what a source file fetches for a `period`.

    With a `resource`, only the Ray node that has it needs to have the file.
    """

    name: str
    rows: Path | pd.DataFrame
    resource: str | None = None
    period: Period = field(default_factory=Period)
    is_divided: bool = False  # whether it may hold several slices
    slice_column: str | None = None  # if the table has it, only the rows under `name` are read

    @property
    def source_file(self) -> SourceFile | None:
        return read_source_file(Path(str(self.rows))) if is_source_file(self.rows) else None

    @property
    def is_at_hand(self) -> bool:
        """Whether the user's own process holds the rows, or fetches them with its own secrets."""
        is_own_source = is_source_file(self.rows) and self.resource is None
        return is_own_source or isinstance(self.rows, pd.DataFrame)

    def fetched(self, notify: Notify) -> "Source":
        """Return this with its rows, if they are to be fetched here, so that is done only once."""
        if not (self.is_at_hand and isinstance(self.rows, Path)):
            return self
        return replace(self, rows=self._fetch(self.rows, notify))

    def read(self) -> Table:
        """Open the table, in the process that hosts the slice.

        A file on a node of its own is another party's, so no message about it quotes a cell.
        """
        table = self._open()
        if not (self.slice_column and match_column(self.slice_column, table.columns)):
            return table
        own = self._own(table.frame, table.text(self.slice_column), self.slice_column, table.source)
        return replace(table, frame=own)

    def _open(self) -> Table:
        confidential = self.resource is not None
        if isinstance(self.rows, Path) and is_source_file(self.rows):
            return Table(str(self.rows), self._fetch(self.rows, note), confidential=confidential)
        if isinstance(self.rows, Path):
            return read_table(self.rows, confidential=confidential)
        if len(self.rows) == 0:
            raise UserError(f"the table '{self.name}' has no rows")
        return as_table(self.rows, f"the table '{self.name}'")

    def _fetch(self, path: Path, notify: Notify) -> pd.DataFrame:
        rows = read_source(path, self.period, notify, confidential=self.resource is not None)
        label = read_source_file(path).slice_label
        if self.is_divided or label is None:
            return rows
        slices = rows.pop(label)
        return self._own(rows, slices, label, str(path))

    def _own(
        self, rows: pd.DataFrame, slices: "pd.Series[str]", column: str, where: str
    ) -> pd.DataFrame:
        is_own = (slices == self.name).to_numpy()
        if not is_own.any():
            raise UserError(
                f"{where} names its slices by '{column}', and none is named '{self.name}'"
            )
        return rows[is_own]
