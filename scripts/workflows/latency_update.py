"""Updating a latency model from start to end: federate under its columns, train on, save."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from fedslice.common.arguments import as_path
from fedslice.common.errors import UserError
from fedslice.common.folders import claim_folder
from fedslice.common.periods import Moment
from fedslice.common.progress import Notify, StageProgress
from fedslice.explain.latency import words
from fedslice.federation.latency.data.holdout import LATEST_ROWS
from fedslice.federation.latency.data.listing import Tables, files_or_frames
from fedslice.federation.latency.metrics.fetching import Period
from fedslice.federation.latency.model import LatencyModel, folder
from fedslice.federation.latency.model.latency_model import require_model
from fedslice.federation.latency.sources import Data
from fedslice.federation.latency.stages.checkpoint import CHECKPOINT_FORMAT, Checkpoint
from fedslice.federation.latency.training import terms_of
from fedslice.federation.latency.updating import update_all, update_parts, update_settings
from fedslice.scripts.workflows.latency import federated, finished


def update_latency(
    model: LatencyModel,
    tables: Tables = (),
    *,
    federation_file: str | Path | None = None,
    since: Moment | None = None,
    until: Moment | None = None,
    drop: Sequence[str] = (),
    rounds: int | None = None,
    seed: int = 0,
    quorum: int | None = None,
    allow_few_slices: bool = False,
    summaries: bool = True,
    out: str | Path | None = None,
    force: bool = False,
    address: str | None = None,
    progress: StageProgress | None = None,
    notify: Notify | None = None,
) -> LatencyModel:
    """Bring a model up to date with new rows, starting from its weights, and admit new slices.

    If every slice of the model has rows, the shared networks train on. The intervals, the range
    and the advice are then those of the new rows alone. If one has none, or the model is a shared
    copy, only the parts of the slices that are given change.

    Parameters
    ----------
    model
        What `train_latency` or `load_model` returns. It is not changed.
    tables, federation_file
        As for `train_latency`, with the model's columns. One table is divided as the model's was;
        to give one slice's rows alone, put them under its name. If that table has the model's
        slice column, only the rows of that slice are taken.
    since, until
        The period to read from sources.
    drop
        Slices that have left. Their parts are removed, and nobody waits for their rows.
    rounds
        For each network. By default a fifth of what the model's strategy takes from nothing.
    seed, quorum, allow_few_slices, summaries, address, progress, notify
        As for `train_latency`.
    out
        A folder in which to save the new model.
    force
        Replace what `out` holds, which may be the old model.

    Returns
    -------
    LatencyModel
        The new model.

    Raises
    ------
    UserError
        If a table cannot be read or lacks a column, `out` is taken, or the model was trained with
        differential privacy.
    """
    require_model(model)
    if model.training.epsilon is not None:
        raise UserError(
            "a model with differential privacy cannot be updated, since that would release more "
            "than its budget covers; train a new one"
        )
    if out is None and force:
        raise UserError("`force` needs `out`")
    data = _data_for(model, tables, federation_file, Period(since, until))
    terms = {"seed": seed, "quorum": quorum, "allow_few_slices": allow_few_slices}
    settings = update_settings(model, rounds, **terms)
    model = _without(model, [drop] if isinstance(drop, str) else drop)
    schema = replace(model.schema, slice_column=data.slice_column or model.schema.slice_column)

    with ExitStack() as stack:
        out = None if out is None else as_path("out", out)
        if out:
            formats = folder.MODEL_FORMAT, CHECKPOINT_FORMAT
            stack.enter_context(claim_folder(out, *formats, resume=False, force=force))
        federation, _ = stack.enter_context(
            federated(data, settings, address, notify, schema, summaries=summaries)
        )
        federation.agree_to(terms_of(settings, Checkpoint()))
        named = [] if data.simulates_slices else model.served_slices
        absent = [f"'{name}'" for name in named if name not in federation.names]
        if kept := [f"'{name}'" for name in federation.names if name in drop]:
            raise UserError(f"`drop` names {words.listed(kept)}, whose rows are given")
        if absent:
            federation.notify(
                f"There are no rows of {words.listed(absent)}, so the shared networks stay as they "
                "are, and only the other slices' parts change. `drop` removes a slice for good."
            )
        old, started = replace(model, schema=schema), time.perf_counter()
        if absent or model.is_copy:
            new, summaries = update_parts(old, federation), False  # the old ones still hold
        else:
            new = update_all(old, federation, settings, progress or (lambda *_: None))
        new = replace(new, training=replace(new.training, simulated_slices=data.simulates_slices))
        new = finished(new, federation, started, summaries, progress)
        if out:
            folder.write(new, out)
            if CHECKPOINT_FORMAT.own_files(out):  # resuming it would undo the update
                CHECKPOINT_FORMAT.write(out, {})
    return new


def _data_for(
    model: LatencyModel, tables: Tables, federation_file: str | Path | None, period: Period
) -> Data:
    """Return the tables, with a single one that has no name divided as the model's was."""
    schema, (files, frames) = model.schema, files_or_frames(tables)
    data = Data(
        files=files,
        frames=frames,
        federation_file=federation_file,
        target=schema.target.name,
        time_column=schema.time_column if model.training.held_out == LATEST_ROWS else None,
        period=period,
    )
    is_unnamed = len(files) == 1 or (bool(frames) and frames is not tables)
    if not is_unnamed:
        return data
    (source,) = data.sources()
    if not model.default_slice and (column := data.slice_column or schema.slice_column):
        return replace(data, slice_column=column)
    if files and source.name in model.slices:
        name = source.name
    elif model.training.simulated_slices and not model.is_copy:
        return replace(data, split="iid")
    elif model.default_slice or len(model.slices) == 1:
        name = model.default_slice or next(iter(model.slices))
    elif files:
        name = source.name
    else:
        raise UserError("say whose rows these are, as in `tables={'north': frame}`")
    return replace(data, files=(), frames={name: source.rows}, slice_column=None)


def _without(model: LatencyModel, names: Sequence[str]) -> LatencyModel:
    for name in names:
        model.part_of(name)
    return replace(
        model, slices={key: own for key, own in model.slices.items() if key not in names}
    )
