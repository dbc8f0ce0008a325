"""Training a latency model from start to end: federate, train, summarise at the slices, save."""

import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from fedslice.common.arguments import as_path
from fedslice.common.cluster import importing_meanwhile, start_ray
from fedslice.common.errors import UserError
from fedslice.common.folders import claim_folder
from fedslice.common.periods import Duration, Moment
from fedslice.common.progress import Notify, StageProgress
from fedslice.explain.latency.summaries import summarise
from fedslice.federation.latency.data.listing import Tables, files_or_frames
from fedslice.federation.latency.joining import open_federation
from fedslice.federation.latency.metrics.fetching import Period
from fedslice.federation.latency.model import LatencyModel, folder
from fedslice.federation.latency.model.records import Effort
from fedslice.federation.latency.model.schema import Schema
from fedslice.federation.latency.runtime.federation import Federation
from fedslice.federation.latency.settings import Settings
from fedslice.federation.latency.sources import Data, Split
from fedslice.federation.latency.stages.checkpoint import CHECKPOINT_FORMAT, Checkpoint
from fedslice.federation.latency.stages.describing import describe
from fedslice.federation.latency.strategies import Strategy
from fedslice.federation.latency.training import terms_of, train


def train_latency(
    tables: Tables = (),
    *,
    target: str | None = None,
    preset: str | None = None,
    features: Sequence[str] = (),
    controls: Sequence[str] = (),
    load: str | None = None,
    time_column: str | None = None,
    slice_column: str | None = None,
    slices: int | None = None,
    split: Split | None = None,
    federation_file: str | Path | None = None,
    since: Moment | None = None,
    until: Moment | None = None,
    horizon: Duration | None = None,
    strategy: str | Strategy = "summed",
    network: str = "quantile",
    rounds: int | None = None,
    seed: int = 0,
    secure: bool = True,
    epsilon: float | None = None,
    delta: float | None = None,
    quorum: int | None = None,
    allow_few_slices: bool = False,
    keep_all: bool = False,
    summaries: bool = True,
    out: str | Path | None = None,
    resume: bool = False,
    force: bool = False,
    address: str | None = None,
    progress: StageProgress | None = None,
    notify: Notify | None = None,
) -> LatencyModel:
    """Train a latency model across slices that share no row.

    Files are opened only by the Ray actors that host their slices. DataFrames alone, which this
    process holds already, train without Ray, to the same model.

    Parameters
    ----------
    tables
        A DataFrame or a path under each slice's name; a list of paths, a slice each; or one
        table, to be divided by `slice_column`, or by `slices` and `split`.
    target
        The column to predict.
    preset
        `amf` names the target, features, controls and load of the paper's measurements.
    features
        The columns to predict it from. By default, all that are fit to be one.
    controls, load
        The features that a slice manager sets, and the one that users set. Advice needs both.
    time_column
        Test on each slice's latest rows. By default, stretches of time are held out if the
        tables have a time column, and otherwise random rows.
    slice_column
        The column that names each row's slice.
    slices, split
        Simulate so many slices: at random (`iid`), by the controls (`profile`) or by `load`.
    federation_file
        In place of `tables`, a YAML list of slices, each pinned to the node that has its file.
    since, until
        The period to read from the tables that are sources: YAML files, as for `fetch_latency`.
    horizon
        Predict the target this far ahead, as in `5s` or `10m`, from each row and recent history.
    strategy
        `summed`, `fedavg`, `fedprox`, `median`, `trimmed-mean`, or an object such as
        `FedProx(mu=0.1)`.
    network
        `quantile`, or `paper` for the paper's.
    rounds
        By default the strategy's own, or 1,000 with `epsilon`.
    seed
        Makes the run repeatable, except for the secret draws of `epsilon`.
    secure
        Mask what the slices send, so that only its sum can be read.
    epsilon, delta
        Train with differential privacy for each row. It needs `features` or a `preset`, and
        `delta` is 1e-6 by default.
    quorum
        The fewest slices with which to go on after losing some. By default, a majority.
    allow_few_slices
        Let a federation across nodes have fewer than three slices, whose sums hide nothing.
    keep_all
        Take every slice's level as meant, and name none as seeming to use another unit.
    summaries
        False skips what only reports need: the overall explanations, and each slice alone.
    out
        A folder in which to save checkpoints, and then the model.
    resume, force
        Go on from what `out` holds, or replace it.
    address
        HOST:PORT of a Ray cluster to join.
    progress
        Called with each stage's name, its work done and its work in all.
    notify
        Called with each sentence that the user should read. By default they are logged.

    Returns
    -------
    LatencyModel
        The trained model.

    Raises
    ------
    UserError
        If a table cannot be read or lacks a column, the arguments contradict each other, `out`
        is taken, or too many slices are lost.

    Examples
    --------
    >>> table = fedslice.synthetic_amf(rows=900)
    >>> slices = {"north": table[:300], "south": table[300:600], "east": table[600:]}
    >>> model = fedslice.train_latency(slices, preset="amf", rounds=50, summaries=False)
    >>> model.predict(table.head()).shape
    (5,)
    """
    files, frames = files_or_frames(tables)
    if isinstance(tables, pd.DataFrame) and not slice_column:
        split = split or "iid"  # as one file is divided
    data = Data(
        files=files,
        frames=frames,
        federation_file=federation_file,
        preset=preset,
        target=target,
        features=features,
        controls=controls,
        load=load,
        slice_column=slice_column,
        slices=slices,
        split=split,
        time_column=time_column,
        period=Period(since, until),
        horizon=horizon,
    )
    settings = Settings(
        strategy=strategy,
        network=network,
        rounds=rounds,
        seed=seed,
        secure=secure,
        keep_all=keep_all,
        quorum=quorum,
        allow_few_slices=allow_few_slices,
        epsilon=epsilon,
        delta=delta,
        train_alone=summaries,
    )
    if epsilon is not None:
        _check_public_columns(data)
    if out is None and (resume or force):
        raise UserError("`resume` and `force` need `out`")

    with ExitStack() as stack:
        out = None if out is None else as_path("out", out)
        checkpoint = stack.enter_context(_claimed(out, resume, force)) if out else Checkpoint()
        federation, schema = stack.enter_context(
            federated(data, settings, address, notify, summaries=summaries)
        )
        federation.agree_to(terms_of(settings, checkpoint))
        federation.load()
        started = time.perf_counter()
        model = train(federation, schema, settings, checkpoint=checkpoint, progress=progress)
        record = replace(model.training, simulated_slices=data.simulates_slices)
        model = replace(model, training=record)
        model = finished(describe(model, federation), federation, started, summaries, progress)
        if out:
            folder.write(model, out)
    return model


def finished(
    model: LatencyModel,
    federation: Federation,
    started: float,
    summaries: bool,
    progress: StageProgress | None,
) -> LatencyModel:
    """Return a model that has just been trained with its summaries, and with what it cost."""
    trained = time.perf_counter()
    if summaries:
        advance = partial(progress, "summaries at the slices") if progress else None
        model = summarise(model, federation, advance)
    effort = Effort(federation.rounds, trained - started, time.perf_counter() - trained)
    return replace(model, effort=effort)


def federated(
    data: Data,
    settings: Settings,
    address: str | None,
    notify: Notify | None,
    schema: Schema | None = None,
    *,
    summaries: bool,
) -> AbstractContextManager[tuple[Federation, Schema]]:
    """Open the federation: on Ray, unless this process holds or fetches every row anyway."""
    # A mistyped path is refused here, before Ray takes seconds to start.
    in_process = all(source.is_at_hand for source in data.sources()) and address is None
    if not in_process:
        needed = ["lime.lime_base"] if summaries else []
        if settings.epsilon is not None:
            needed.append("opacus")
        with importing_meanwhile(needed):
            start_ray(address)
    return open_federation(data, notify=notify, in_process=in_process, schema=schema)


def _check_public_columns(data: Data) -> None:
    """Whatever is chosen by looking at the rows would lie outside the privacy budget."""
    if not (data.features or data.preset):
        raise UserError("`epsilon` needs the columns named, by `features` or a `preset`")
    if data.horizon is not None:
        raise UserError("`epsilon` covers single rows, and with a `horizon` each is used in many")
    if data.time_column:
        raise UserError("`epsilon` holds out random rows, so it cannot take a `time_column`")


@contextmanager
def _claimed(out: Path, resume: bool, force: bool) -> Iterator[Checkpoint]:
    formats = folder.MODEL_FORMAT, CHECKPOINT_FORMAT
    with claim_folder(out, *formats, resume=resume, force=force) as resumes:
        if resumes and not CHECKPOINT_FORMAT.own_files(out):
            raise UserError(f"cannot resume: {out} holds a model, but no checkpoint")
        yield Checkpoint(out, resume=resumes)
