"""Writing down what happened in an evaluation: a trace of every device, and KPIs of every slice."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from fedslice.common.arrays import FloatArray
from fedslice.common.folders import FolderFormat
from fedslice.common.storage import draft_of, writing_to
from fedslice.common.tables import write_csv
from fedslice.envs.causes import Cause
from fedslice.envs.radio.sinr import spectral_efficiency
from fedslice.envs.traffic import device_services
from fedslice.policies.evaluation.episodes import Step

Recorder = Callable[[Step], None]

_KPI_FORMAT = FolderFormat("kpis", usual_files=("slice-0.csv",))
_ROW_GROUP_BYTES = 2**25
_CAUSE_NAMES = pa.array([cause.name.lower() for cause in Cause])


def _decibels(sinr: FloatArray) -> FloatArray:
    with np.errstate(divide="ignore"):  # a station that is down has minus infinity
        return 10 * np.log10(sinr)


def trace_rows(step: Step) -> pa.RecordBatch:
    """Return a row for each device that is present in the first world, on the true channel."""
    now, outcome = step.truth, step.outcome
    device = np.flatnonzero(now.present[0])
    options, asked = step.seen.candidates, (0, device, outcome.asked[0, device])
    sinr_db = _decibels(now.sinr[0, device])
    starts = sinr_db.shape[1] * np.arange(len(device) + 1, dtype=np.int32)
    columns = {
        "episode": np.full_like(device, step.episodes[0].number),
        "slot": np.full_like(device, now.slot),
        "device": device,
        "service": device_services(step.seen.scenario)[device],
        "x_m": now.position_m[0, device, 0],
        "y_m": now.position_m[0, device, 1],
        "demand_mbps": now.demand_mbps[0, device],
        "delay_budget_ms": now.delay_budget_ms[0, device],
        "burst_kbit": now.burst_kbit[0, device],
        "sinr_db": pa.ListArray.from_arrays(starts, sinr_db.ravel()),
        "slice": outcome.slice[0, device].astype(int),
        "station": outcome.station[0, device].astype(int),
        "bandwidth_mhz": outcome.bandwidth_mhz[0, device],
        "delivered_mbps": outcome.delivered_mbps[0, device],
        "speed_mps": now.speed_mps[0, device],
        "asked_slice": options.slice[asked].astype(int),
        "asked_station": options.station[asked].astype(int),
        "cause": _CAUSE_NAMES.take(outcome.cause[0, device]),
        "link_failed": outcome.link_failed[0, device],
    }
    if sinr_db.shape[1] < step.seen.network.bandwidth_mhz.shape[1]:
        columns["linked_station"] = pa.ListArray.from_arrays(starts, now.station[0, device].ravel())
    if step.registering:
        columns["registering_on"], columns["queued"] = (a[0, device] for a in step.registering)
    return pa.record_batch(columns)


@contextmanager
def trace_recorder(path: Path) -> Iterator[Recorder]:
    """Streams to Parquet. The file appears only if the evaluation ends well."""
    with draft_of(path) as draft:
        writer: Any = None
        held: list[pa.RecordBatch] = []

        def flush() -> None:
            nonlocal writer
            with writing_to(path):
                writer = writer or pyarrow.parquet.ParquetWriter(draft, held[0].schema)
                writer.write_table(pa.Table.from_batches(held))
            held.clear()

        def record(step: Step) -> None:
            if held and len(held) * held[0].nbytes > _ROW_GROUP_BYTES:
                flush()
            held.append(trace_rows(step))

        yield record
        flush()
        with writing_to(path):
            writer.close()


def slice_kpis(step: Step) -> dict[str, Any]:
    """One value for each slice, from the devices that it serves in the first world."""
    now, outcome, network = step.truth, step.outcome, step.seen.network
    device = np.flatnonzero(outcome.served[0])
    slice_, sinr = outcome.slice[0, device], now.sinr_to(outcome.station)[0, device]
    rate_mbps = outcome.bandwidth_mhz[0, device] * spectral_efficiency(sinr, now.max_efficiency)
    delay_ms = now.burst_kbit[0, device] / rate_mbps + network.core_delay_ms[slice_]

    def total(values: Any) -> FloatArray:
        return np.bincount(slice_, values, minlength=len(network.core_mbps)).astype(float)

    devices = total(None)
    someone = np.where(devices > 0, devices, np.nan)
    return {
        "episode": np.full(len(devices), step.episodes[0].number),
        "slot": np.full(len(devices), now.slot),
        "devices": devices,
        "demand(Mbit/s)": total(now.demand_mbps[0, device]),
        "bandwidth(MHz)": total(outcome.bandwidth_mhz[0, device]),
        "mean_sinr(dB)": total(_decibels(sinr)) / someone,
        "handoffs": total(outcome.handoff_kind[0, device] > 0),
        "mean_delay(ms)": total(delay_ms) / someone,
    }


@contextmanager
def kpi_recorder(folder: Path) -> Iterator[Recorder]:
    """Writes `slice-J.csv` for each slice, with a row for each slot."""
    _KPI_FORMAT.refuse_strangers(folder)
    slots: list[dict[str, Any]] = []
    yield lambda step: slots.append(slice_kpis(step))
    columns = {name: np.stack([slot[name] for slot in slots], axis=1) for name in slots[0]}
    with _KPI_FORMAT.writing(folder) as draft:
        for index in range(len(columns["slot"])):
            table = pd.DataFrame({name: values[index] for name, values in columns.items()})
            write_csv(table, draft / f"slice-{index}.csv")
