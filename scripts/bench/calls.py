"""The public functions and the console's endpoints, each at a usual size and at ten times that.

A function that a command only passes its arguments to is timed as that command, in `breadth.py`.
"""

import itertools
import json
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import fedslice
from fedslice.common.arrays import FloatArray
from fedslice.common.errors import UserError
from fedslice.common.tables import read_table
from fedslice.envs.randomness import Purpose, episodes_for
from fedslice.envs.simulator import Simulator
from fedslice.explain.console.app import create_app
from fedslice.explain.latency.explainer import Explainer
from fedslice.explain.latency.methods.pdp import partial_dependence
from fedslice.federation.latency.synthetic import synthetic_amf, write_synthetic_amf
from fedslice.policies.assessment import evaluate_policy, prepare_scenario
from fedslice.scripts.bench.breadth import fetched
from fedslice.scripts.bench.latency import AMF_ROWS, synthetic_data
from fedslice.scripts.bench.measure import Call
from fedslice.scripts.bench.source import STEP_S, synthetic_source

_SECONDS_PER_REPEAT = 0.06

Sized = Callable[[int], Callable[[], object]]  # prepares a call of that size
Listing = dict[str, tuple[Sized, *tuple[int, ...]]]


def time_calls(repeats: int) -> Iterator[Call]:
    for work, call in prepared_calls():
        yield Call(work, _milliseconds(call, repeats))


def prepared_calls(
    rows: int = AMF_ROWS, rounds: int = 200, max_size: int | None = None
) -> Iterator[tuple[str, Callable[[], object]]]:
    """Yield each call under its name, at each of its sizes but at most `max_size`.

    The latency model that they use is trained on so many `rows`, for so many `rounds`.
    """
    with TemporaryDirectory() as name, synthetic_data(rows) as data, ExitStack() as stack:
        scratch, folder = Path(name), Path(name, "model")
        fedslice.train_latency(
            data.files, preset=data.preset, slices=data.slices, rounds=rounds, out=folder
        )
        explainer = Explainer.load(folder)
        source = stack.enter_context(synthetic_source(scratch / "source.yaml"))
        url = stack.enter_context(_serving(folder, source))
        listed = _access(scratch) | _latency(explainer, folder) | _estimator()
        listed |= _monitoring(folder, source, stack) | _endpoints(explainer, url, scratch)
        for work, (prepare, *sizes) in listed.items():
            for size in dict.fromkeys(min(size, max_size or size) for size in sizes):
                yield work.format(f"{size:,}"), prepare(size)


def _milliseconds(call: Callable[[], object], repeats: int) -> float:
    """Return the median time after a warm-up: of many calls if they are quick, or else of one."""
    call()
    seconds: list[float] = []
    while sum(seconds) < repeats * _SECONDS_PER_REPEAT:
        started = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - started)
    return 1000 * statistics.median(seconds)


def _access(scratch: Path) -> Listing:
    def episode(devices: int) -> Callable[[], object]:
        env = fedslice.parallel_env("paper", devices=devices)

        def play() -> None:
            env.reset()
            while env.agents:
                env.step(dict.fromkeys(env.agents, 1))

        return play

    def in_turn(devices: int) -> Callable[[], object]:
        env = fedslice.aec_env("paper", devices=devices, slots=10)

        def play() -> None:
            env.reset()
            for _ in env.agent_iter():
                _, _, terminated, truncated, _ = env.last()
                env.step(None if terminated or truncated else 1)

        return play

    def choosing(devices: int) -> Callable[[], object]:
        simulator = Simulator(prepare_scenario("paper", {"devices": devices}))
        observation = simulator.reset(episodes_for(Purpose.TEST, 1, 0))
        values = np.random.default_rng(0).random(observation.candidates.allowed.shape)
        return partial(fedslice.choose_in_turn, observation, values)

    def evaluation(devices: int) -> Callable[[], object]:
        return partial(evaluate_policy, "greedy", prepare_scenario("paper", {"devices": devices}))

    def on_streets(devices: int) -> Callable[[], object]:
        scenario = prepare_scenario("streets", {"devices": devices, "slots": 20})
        return partial(evaluate_policy, "gac", scenario, 1)

    def coverage(sites: int) -> Callable[[], object]:
        return partial(fedslice.access_coverage, "streets", overrides={"sites.count": sites})

    return {
        "access_coverage, streets with {} sites": (coverage, 29, 290),
        "evaluate_policy, gac for 20 slots of streets with {} devices": (on_streets, 300, 3000),
        "parallel_env, an episode of {} devices": (episode, 50, 500),
        "aec_env, ten slots of {} devices": (in_turn, 50, 500),
        "choose_in_turn, {} devices": (choosing, 50, 500),
        "The map's next slot, {} devices": (partial(_next_slot, scratch), 200, 2000),
        "evaluate_policy, greedy and its tuning on {} devices": (evaluation, 50, 500),
    }


def _latency(explainer: Explainer, folder: Path) -> Listing:
    model = explainer.model
    grids = {column: np.linspace(*model.histograms[column].span, 20) for column in (4, 0)}

    def on_rows(function: Callable[[FloatArray], object]) -> Sized:
        return lambda rows: partial(function, model.background(rows, seed=1))

    def reading(rows: int) -> Callable[[], object]:
        write_synthetic_amf(path := folder.with_name("rows.csv"), rows)
        return lambda: model.schema.feature_array(read_table(path))

    def tabling(rows: int) -> Callable[[], object]:
        return partial(model.predict_table, synthetic_amf(rows, seed=1), 9)

    def scoring(rows: int) -> Callable[[], object]:
        return partial(fedslice.score_latency, model, synthetic_amf(rows, seed=1), 9)

    def updating(rows: int) -> Callable[[], object]:
        tables = {name: synthetic_amf(rows, seed) for seed, name in enumerate(model.slices, 1)}
        return partial(
            fedslice.update_latency, model, tables, summaries=False, notify=lambda _: None
        )

    advising = partial(fedslice.advise, model, {"n": 300}, 30)
    risk = partial(model.violation_probability, sla=9)
    dependence = partial(partial_dependence, model.regressor, grids=grids)
    return {
        "Explainer.load": (lambda _: partial(Explainer.load, folder), 1),
        "synthetic_amf, {} rows": (lambda rows: partial(synthetic_amf, rows), 30_000, 300_000),
        "read_table and feature_array, {} rows": (reading, 30_000, 300_000),
        "predict, {} rows": (on_rows(model.predict), 30_000, 300_000),
        "interval, {} rows": (on_rows(model.interval), 30_000, 300_000),
        "violation_probability, {} rows": (on_rows(risk), 30_000, 300_000),
        "in_range, {} rows": (on_rows(model.in_range), 30_000, 300_000),
        "headroom, {} rows": (on_rows(partial(model.headroom, sla=9)), 30_000, 300_000),
        "predict_table, {} rows": (tabling, 30_000, 300_000),
        "score_latency, {} rows": (scoring, 30_000, 300_000),
        "update_latency, {} rows a slice": (updating, 300, 3000),
        "share": (lambda _: partial(model.share, next(iter(model.slices))), 1),
        "contributions, {} rows": (on_rows(explainer.contributions), 500, 5000),
        "partial_dependence, {} rows": (on_rows(dependence), 500, 5000),
        "explain_row": (lambda _: partial(explainer.explain_row, explainer.example_row), 1),
        "advise": (lambda _: advising, 1),
        "kubernetes_patch": (lambda _: partial(fedslice.kubernetes_patch, advising()), 1),
    }


def _estimator() -> Listing:
    def rows_of(count: int) -> tuple[pd.DataFrame, "pd.Series[float]"]:
        table = synthetic_amf(count, seed=1)
        return table[["cpu_limit", "cpu_usage", "ram_usage", "n"]], table["mean"]

    def fitting(rows: int) -> Callable[[], object]:
        return partial(fedslice.FederatedLatencyRegressor(rounds=100).fit, *rows_of(rows))

    def predicting(rows: int) -> Callable[[], object]:
        fitted = fedslice.FederatedLatencyRegressor(rounds=10).fit(*rows_of(1000))
        return partial(fitted.predict, rows_of(rows)[0])

    return {
        "FederatedLatencyRegressor.fit, 100 rounds on {} rows": (fitting, 30_000, 300_000),
        "FederatedLatencyRegressor.predict, {} rows": (predicting, 30_000, 300_000),
    }


def _monitoring(folder: Path, source: Path, stack: ExitStack) -> Listing:
    def fetching(rows: int) -> Callable[[], object]:
        until = datetime(2025, 1, 1, tzinfo=UTC)
        since = until - timedelta(seconds=(rows // 10 - 1) * STEP_S)
        return partial(fedslice.fetch_latency, source, since=since, until=until)

    def polling(slices: int) -> Callable[[], object]:
        own = stack.enter_context(synthetic_source(source.with_stem(f"of-{slices}"), slices))
        watcher = fedslice.Watcher(folder, own)

        def poll() -> object:
            if (status := watcher.poll()).problem:  # a poll that fails would be quick
                raise UserError(status.problem)
            return status

        return poll

    return {
        "fetch_latency, {} rows": (fetching, 30_000, 300_000),
        "Watcher.poll, {} slices": (polling, 10, 100),
    }


def _endpoints(explainer: Explainer, url: str, scratch: Path) -> Listing:
    names = explainer.model.schema.feature_names

    def request(path: str, body: object = None) -> Callable[[], object]:
        return partial(fetched, url + path, None if body is None else json.dumps(body))

    def uploading(rows: int) -> Callable[[], object]:
        write_synthetic_amf(scratch / "upload.csv", rows)
        return partial(fetched, f"{url}results/model/health", upload=scratch / "upload.csv")

    def page(slug: str) -> tuple[Sized, int]:
        return lambda _: request(f"results/model/{slug}"), 1

    def with_rows(path: str, count: int) -> Callable[[], object]:
        rows = explainer.model.background(count, seed=1).round(3).tolist()
        return request(path, {"rows": [dict(zip(names, row, strict=True)) for row in rows]})

    return {
        "POST /api/predict, {} rows": (partial(with_rows, "api/predict"), 1000, 10_000),
        "POST /api/explain, {} rows": (partial(with_rows, "api/explain"), 10, 100),
        "POST /api/advise": (lambda _: request("api/advise", {"given": {"n": 300}, "sla": 30}), 1),
        "GET /api/explain": (lambda _: request("api/explain"), 1),
        "GET /metrics": (lambda _: request("metrics"), 1),
        "The home page": (lambda _: request(""), 1),
        "The slices page": page("slices"),
        "The what-if page": page("what-if"),
        "The prediction page": page("prediction"),
        "The explanations page": page("explanations"),
        "The health page, watching": page("health"),
        "The health page, a file of {} rows": (uploading, 30_000, 300_000),
    }


def _next_slot(folder: Path, devices: int) -> Callable[[], object]:
    """Return a call that plays one more slot of a city, draws it and explains a device."""
    out, settings = folder / f"city-{devices}", {"slots_per_round": 10}
    fedslice.train_access(
        "city", out=out, rounds=1, hyperparameters=settings, devices=devices, slots=2000
    )
    client, slots = create_app([out]).test_client(), itertools.count()

    def show() -> None:
        page = client.get(f"/results/{out.name}/map?slot={next(slots)}&device=0")
        if page.status_code != 200:  # a page that only reports an error would be quick
            raise UserError(f"the map answered with status {page.status}")

    return show


@contextmanager
def _serving(folder: Path, source: Path) -> Iterator[str]:
    server = fedslice.open_server([folder], watch=source, every="1h")  # polls would disturb
    threading.Thread(target=server.serve_forever).start()
    try:
        yield server.url
    finally:
        server.shutdown()
