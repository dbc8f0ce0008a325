"""What the user asks to train on: tables, columns, and how one table is divided into slices."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, get_args

import pandas as pd

from fedslice.common.arguments import as_path
from fedslice.common.errors import UserError
from fedslice.common.periods import Duration, as_seconds
from fedslice.federation.latency.data.listing import (
    check_slice_count,
    sources_listed_in,
    sources_of,
)
from fedslice.federation.latency.data.source import Source
from fedslice.federation.latency.metrics.fetching import Period
from fedslice.federation.latency.metrics.source_file import is_source_file
from fedslice.federation.latency.model.schema import PRESETS, Schema

MAX_CONTROLS = 8

Split = Literal["iid", "profile", "load"]


@dataclass(frozen=True)
class Data:
    """The tables to train on, and the roles of their columns.

    Parameters
    ----------
    files
        A file for each slice, which takes the file's name; or one file to divide. A YAML file is
        a source, which its `slice_label` divides.
    federation_file
        In place of `files`, a YAML list of slices, each with its path and its node's resource.
    preset
        `amf` names the columns that are not named here.
    target
        The column to predict.
    features
        The columns to predict it from. By default, all that are fit to be one.
    controls, load
        The features that a slice manager sets, and the one that users set.
    slice_column
        Divide one table by the values of this column.
    slices, split
        Divide one table into so many slices: at random (`iid`), or in the order of the controls
        (`profile`) or of the `load`.
    time_column
        When each row was measured. Without a preset, one is looked for by default.
    frames
        In place of `files`, a DataFrame or a path under each slice's name; or one to divide.
    period
        What to read of the tables that are sources.
    horizon
        Predict the target this far ahead.

    Raises
    ------
    UserError
        If the arguments contradict each other, or one that is needed is missing.
    """

    files: Sequence[str | Path] = ()
    federation_file: str | Path | None = None
    preset: str | None = None
    target: str | None = None
    features: Sequence[str] = ()
    controls: Sequence[str] = ()
    load: str | None = None
    slice_column: str | None = None
    slices: int | None = None
    split: Split | None = None
    time_column: str | None = None
    frames: Mapping[str, pd.DataFrame | str | Path] = field(default_factory=dict)
    period: Period = field(default_factory=Period)
    horizon: Duration | None = None

    def __post_init__(self) -> None:
        for name in ("files", "features", "controls"):
            given = getattr(self, name)
            listed = (given,) if isinstance(given, str | Path) else tuple(given)
            object.__setattr__(self, name, listed)
        if sum(map(bool, (self.files, self.frames, self.federation_file))) != 1:
            raise UserError("give either the slices' tables or `federation_file`")
        if not (self.preset or self.target):
            raise UserError("name the column to predict with `target`, or choose a `preset`")
        if self.preset is not None and self.preset not in PRESETS:
            raise UserError(f"`preset` {self.preset}: choose from {', '.join(PRESETS)}")
        by_count = self.slices is not None or self.split is not None
        if (by_count or self.slice_column) and len(self.files or self.frames) != 1:
            raise UserError("`slice_column`, `slices` and `split` divide one file, not several")
        if by_count and self.slice_column:
            raise UserError("give either `slice_column`, or `slices` and `split`")
        if self.split not in (None, *get_args(Split)):
            raise UserError(f"`split` {self.split}: choose from {', '.join(get_args(Split))}")
        if len(self.controls) > MAX_CONTROLS:
            raise UserError(f"`controls` names {len(self.controls)}; the limit is {MAX_CONTROLS}")
        if self.slices is not None:
            check_slice_count(self.slices)
        if self.horizon is not None:
            as_seconds("`horizon`", self.horizon)
        if len(self.files) == 1 and not (by_count or self.slice_column):
            keys = self.sources()[0].source_file if is_source_file(self.files[0]) else None
            object.__setattr__(self, "slice_column", keys and keys.slice_label)

    @property
    def preset_schema(self) -> Schema | None:
        return PRESETS[self.preset] if self.preset else None

    @property
    def target_name(self) -> str:
        return self.target or PRESETS[str(self.preset)].target.name

    @property
    def divides_one_file(self) -> bool:
        """One file is always divided; one table with a slice's name, only when that is asked."""
        asked = any((self.slice_column, self.slices, self.split))
        return len(self.files) == 1 or (len(self.frames) == 1 and asked)

    @property
    def simulates_slices(self) -> bool:
        """Whether the slices are dealt out of one table, so that their names mean nothing."""
        return self.divides_one_file and not self.slice_column

    def sources(self) -> list[Source]:
        """Return each slice's table, or the one to divide. No table is opened."""
        if self.federation_file:
            return sources_listed_in(as_path("federation_file", self.federation_file), self.period)
        sources = sources_of(self.files, self.frames, self.period)
        return [replace(source, is_divided=self.divides_one_file) for source in sources]
