"""The whole of `fedslice latency train`: federate, train, summarise at the slices, and save."""

import time
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from fedslice.common.cluster import start_ray
from fedslice.common.errors import UserError
from fedslice.common.storage import claim_folder, remove_outputs
from fedslice.explain.latency.summaries import summarise
from fedslice.federation.latency.joining import open_federation
from fedslice.federation.latency.model import LatencyModel, save_model
from fedslice.federation.latency.model.folder import MODEL_FILE
from fedslice.federation.latency.runtime.federation import Notify
from fedslice.federation.latency.settings import Settings
from fedslice.federation.latency.sources import Data
from fedslice.federation.latency.stages.checkpoint import CHECKPOINT_FILE, Checkpoint
from fedslice.federation.latency.training import Progress, train


@dataclass(frozen=True)
class LatencyRun:
    """Neither time includes starting Ray or reading the files."""

    model: LatencyModel
    train_seconds: float
    summary_seconds: float


def train_latency(
    data: Data,
    out: Path,
    settings: Settings | None = None,
    *,
    address: str | None = None,
    resume: bool = False,
    force: bool = False,
    progress: Progress | None = None,
    notify: Notify | None = None,
) -> LatencyRun:
    """Train on Ray and save the model folder `out`.

    `progress` is given the stage, the work done and the work in all. `notify` is given a sentence
    for all that the user should know: features taken, rows not used, slices left out or lost.
    """
    settings = settings or Settings()
    with claim_folder(out, resume=resume, force=force):
        if resume and (out / MODEL_FILE).exists() and not (out / CHECKPOINT_FILE).exists():
            raise UserError(f"cannot resume: {out} holds a model, but no {CHECKPOINT_FILE}")
        checkpoint = Checkpoint(out, resume=resume)
        data.sources()  # a mistyped path is refused before Ray takes seconds to start
        start_ray(address)
        with open_federation(
            data, settings.seed, secure=settings.secure, quorum=settings.quorum, notify=notify
        ) as (federation, schema):
            started = time.perf_counter()
            model = train(federation, schema, settings, checkpoint=checkpoint, progress=progress)
            trained = time.perf_counter()
            advance = partial(progress, "summaries at the slices") if progress else None
            summaries = summarise(model, federation, advance, seed=settings.seed)
            summarised = time.perf_counter()
        model = replace(model, summaries=summaries)
        save_model(model, out)
        remove_outputs(out)  # drafts that a killed run left behind
    return LatencyRun(model, trained - started, summarised - trained)
