"""Benchmarks of a large city: what a slot costs, and the error of linking only near sites."""

import itertools
import math
import multiprocessing
import resource
import statistics
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from fedslice.envs.loading import load_scenario
from fedslice.envs.radio.sinr import sinr_of
from fedslice.envs.randomness import Draws, Purpose, episodes_for
from fedslice.envs.scenario import Scenario
from fedslice.envs.simulator import Simulator
from fedslice.policies.catalogue import open_policy
from fedslice.policies.evaluation import play
from fedslice.scripts.bench.measure import Figure, Result, Timing

DEVICES_PER_CELL = 50
CHANNELS: dict[str, dict[str, object]] = {
    "umi": {},
    "uma, three sectors": {"radio.model": "uma", "sites.sectors": 3},
    "paper": {"radio.model": "paper"},
}

_AREA_PER_SITE_M2 = 2000 * 1300 / 125  # as in `city`
_SETTLING_SLOTS = 10  # in the first, all devices are linked and attach at once
_SAMPLED_DEVICES = 5000


def city_of(cells: int, settings: Mapping[str, object]) -> Scenario:
    """Return `city`, grown at its own density of sites."""
    sites = cells // int(str(settings.get("sites.sectors", 1)))
    side_m = math.sqrt(sites * _AREA_PER_SITE_M2)
    grown = {"devices": DEVICES_PER_CELL * cells, "sites.count": sites, "area_m": [side_m, side_m]}
    return load_scenario("city", grown | dict(settings))


def slots(repeats: int, cells: int = 2000) -> Iterator[Result]:
    """Time a slot with its decision in a city and in a tenth of it, each in a new process."""
    from fedslice.policies.runs import Run  # those processes need no RLlib
    from fedslice.policies.training import train

    for size in (cells // 10, cells):
        scenario = city_of(size, {})
        with TemporaryDirectory() as run:
            # A few devices and one round, which is enough to give the policy a map of this place.
            train(Run(scenario=city_of(size, {"devices": size // 2})), Path(run), 1)
            for name, policy in (("a3-set1", "a3-set1"), ("fdrl", run)):
                with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as process:
                    seconds = process.submit(slot_seconds, policy, scenario, repeats).result()
                    peak_mib = process.submit(_peak_mib).result()
                work = f"a slot of {name}, {scenario.devices:,} devices on {size:,} cells"
                yield Timing(work, statistics.median(seconds), peak_mib)
    for name, settings in CHANNELS.items():
        yield from link_errors(name, cells, settings)


def slot_seconds(policy: str, scenario: Scenario, count: int) -> list[float]:
    """Return the time of each of so many slots, once the episode is under way."""
    simulator = Simulator(scenario)
    steps = play(open_policy(policy, simulator).policy, simulator, episodes_for(Purpose.TEST, 1))
    ends = [time.perf_counter() for _ in itertools.islice(steps, _SETTLING_SLOTS + count)]
    return [end - start for start, end in itertools.pairwise(ends[_SETTLING_SLOTS - 1 :])]


def _peak_mib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def link_errors(name: str, cells: int, settings: Mapping[str, object]) -> Iterator[Figure]:
    """Compare each device's best SINR with what links to every station give, at the same place.

    What is drawn for each link is switched off, since it would differ between the two.
    """
    undrawn = {"radio.own_variation_db": 0, "radio.shadowing_db": 0}
    settings = {**settings, **undrawn, "devices": min(_SAMPLED_DEVICES, DEVICES_PER_CELL * cells)}
    near = Simulator(city_of(cells, settings))
    dense = Simulator(city_of(cells, settings | {"radio.linked_sites": cells}))
    episode, radio = episodes_for(Purpose.TEST, 1), near.scenario.radio
    now = next(itertools.islice(near.conditions(episode), 50, None))
    whole = dense.channel.start_links(Draws(episode))(now.position_m, now.speed_mps)
    exact = sinr_of(whole.loss_db, whole.far_gain, radio).max(axis=-1)
    for far, far_gain in (("counted", now.far_gain), ("left out", 0 * now.far_gain)):
        error_db = 10 * np.log10(sinr_of(now.loss_db, far_gain, radio).max(axis=-1) / exact)
        what = f"{name}, far sites {far}: SINR error in dB"
        yield Figure(f"{what}, mean", float(error_db.mean()))
        yield Figure(f"{what}, 99% within", float(np.percentile(abs(error_db), 99)))
