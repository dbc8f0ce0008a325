"""The public functions and the console's endpoints, each at a usual size and at ten times that."""

import itertools
import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import ProxyHandler, build_opener

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.common.errors import UserError
from fedslice.common.tables import read_table
from fedslice.envs.parallel_env import AccessEnv
from fedslice.explain.console.app import create_app
from fedslice.explain.console.server import open_server
from fedslice.explain.latency.advice import advise
from fedslice.explain.latency.explainer import Explainer
from fedslice.explain.latency.methods.pdp import partial_dependence
from fedslice.explain.monitoring.scoring import score_latency
from fedslice.federation.latency.synthetic import synthetic_amf, write_synthetic_amf
from fedslice.policies.assessment import evaluate_policy, prepare_scenario
from fedslice.scripts.bench.latency import AMF_ROWS, synthetic_data
from fedslice.scripts.bench.measure import Call, rates_in_turn
from fedslice.scripts.workflows.access.coverage import access_coverage
from fedslice.scripts.workflows.access.training import train_access
from fedslice.scripts.workflows.latency import train_latency
from fedslice.scripts.workflows.latency_update import update_latency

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
    with TemporaryDirectory() as name, synthetic_data(rows) as data:
        folder = Path(name)
        train_latency(data.files, preset=data.preset, slices=data.slices, rounds=rounds, out=folder)
        explainer = Explainer.load(folder)
        with _serving(folder) as url:
            listed = _access() | _latency(explainer, folder) | _endpoints(explainer, url, folder)
            listed["The map's next slot, {} devices"] = (partial(_next_slot, folder), 200, 2000)
            for work, (prepare, *sizes) in listed.items():
                for size in dict.fromkeys(min(size, max_size or size) for size in sizes):
                    yield work.format(f"{size:,}"), prepare(size)


def _milliseconds(call: Callable[[], object], repeats: int) -> float:
    def once() -> float:
        call()
        return 1

    return float(1000 / np.median(rates_in_turn([once], repeats)))


def _access() -> Listing:
    def episode(devices: int) -> Callable[[], object]:
        env = AccessEnv(prepare_scenario("paper", {"devices": devices}))

        def play() -> None:
            env.reset()
            while env.agents:
                env.step(dict.fromkeys(env.agents, 1))

        return play

    def evaluation(devices: int) -> Callable[[], object]:
        return partial(evaluate_policy, "greedy", prepare_scenario("paper", {"devices": devices}))

    def on_streets(devices: int) -> Callable[[], object]:
        scenario = prepare_scenario("streets", {"devices": devices, "slots": 20})
        return partial(evaluate_policy, "gac", scenario, 1)

    def coverage(sites: int) -> Callable[[], object]:
        return partial(access_coverage, "streets", overrides={"sites.count": sites})

    return {
        "access_coverage, streets with {} sites": (coverage, 29, 290),
        "evaluate_policy, gac for 20 slots of streets with {} devices": (on_streets, 300, 3000),
        "AccessEnv, an episode of {} devices": (episode, 50, 500),
        "evaluate_policy, greedy and its tuning on {} devices": (evaluation, 50, 500),
    }


def _latency(explainer: Explainer, folder: Path) -> Listing:
    model = explainer.model
    grids = {column: np.linspace(*model.histograms[column].span, 20) for column in (4, 0)}

    def on_rows(function: Callable[[FloatArray], object]) -> Sized:
        return lambda rows: partial(function, model.background(rows, seed=1))

    def reading(rows: int) -> Callable[[], object]:
        write_synthetic_amf(folder / "rows.csv", rows)
        return lambda: model.schema.feature_array(read_table(folder / "rows.csv"))

    def scoring(rows: int) -> Callable[[], object]:
        return partial(score_latency, model, synthetic_amf(rows, seed=1), 9)

    def updating(rows: int) -> Callable[[], object]:
        tables = {name: synthetic_amf(rows, seed) for seed, name in enumerate(model.slices, 1)}
        return partial(update_latency, model, tables, summaries=False, notify=lambda _: None)

    risk = partial(model.violation_probability, sla=9)
    dependence = partial(partial_dependence, model.regressor, grids=grids)
    return {
        "Explainer.load": (lambda _: partial(Explainer.load, folder), 1),
        "read_table and feature_array, {} rows": (reading, 30_000, 300_000),
        "predict, {} rows": (on_rows(model.predict), 30_000, 300_000),
        "interval, {} rows": (on_rows(model.interval), 30_000, 300_000),
        "violation_probability, {} rows": (on_rows(risk), 30_000, 300_000),
        "in_range, {} rows": (on_rows(model.in_range), 30_000, 300_000),
        "headroom, {} rows": (on_rows(partial(model.headroom, sla=9)), 30_000, 300_000),
        "score_latency, {} rows": (scoring, 30_000, 300_000),
        "update_latency, {} rows a slice": (updating, 300, 3000),
        "share": (lambda _: partial(model.share, next(iter(model.slices))), 1),
        "contributions, {} rows": (on_rows(explainer.contributions), 500, 5000),
        "partial_dependence, {} rows": (on_rows(dependence), 500, 5000),
        "explain_row": (lambda _: partial(explainer.explain_row, explainer.example_row), 1),
        "advise": (lambda _: partial(advise, model, {"n": 300}, 30), 1),
    }


def _endpoints(explainer: Explainer, url: str, folder: Path) -> Listing:
    names, opener = explainer.model.schema.feature_names, build_opener(ProxyHandler({}))

    def request(path: str, body: object = None) -> Callable[[], object]:
        content = None if body is None else json.dumps(body).encode()
        return lambda: opener.open(f"{url}/{path}", content).read()

    def with_rows(path: str, count: int) -> Callable[[], object]:
        rows = explainer.model.background(count, seed=1).round(3).tolist()
        return request(path, {"rows": [dict(zip(names, row, strict=True)) for row in rows]})

    return {
        "POST /api/predict, {} rows": (partial(with_rows, "api/predict"), 1000, 10_000),
        "POST /api/explain, {} rows": (partial(with_rows, "api/explain"), 10, 100),
        "POST /api/advise": (lambda _: request("api/advise", {"given": {"n": 300}, "sla": 30}), 1),
        "GET /api/explain": (lambda _: request("api/explain"), 1),
        "The what-if page": (lambda _: request(f"results/{folder.name}/what-if"), 1),
        "The prediction page": (lambda _: request(f"results/{folder.name}/prediction"), 1),
        "The explanations page": (lambda _: request(f"results/{folder.name}/explanations"), 1),
    }


def _next_slot(folder: Path, devices: int) -> Callable[[], object]:
    """Return a call that plays one more slot of a city, draws it and explains a device."""
    out, settings = folder / f"city-{devices}", {"slots_per_round": 10}
    train_access("city", out=out, rounds=1, hyperparameters=settings, devices=devices, slots=2000)
    client, slots = create_app([out]).test_client(), itertools.count()

    def show() -> None:
        page = client.get(f"/results/{out.name}/map?slot={next(slots)}&device=0")
        if page.status_code != 200:  # a page that only reports an error would be quick
            raise UserError(f"the map answered with status {page.status}")

    return show


@contextmanager
def _serving(folder: Path) -> Iterator[str]:
    server = open_server([folder])
    threading.Thread(target=server.serve_forever).start()
    try:
        yield f"http://127.0.0.1:{server.port}"
    finally:
        server.shutdown()
