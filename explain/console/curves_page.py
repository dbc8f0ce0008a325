"""The page that tells whether a run learnt: its curves, against a baseline's level."""

import threading
from collections.abc import Mapping
from concurrent.futures import Future, wait
from pathlib import Path

import pandas as pd

from fedslice.common.errors import UserError
from fedslice.envs.randomness import Purpose, episodes_for
from fedslice.envs.scenario import Scenario
from fedslice.envs.simulator import Simulator
from fedslice.explain.access.labels import METRICS
from fedslice.explain.console.pages import Context, Fields
from fedslice.explain.web import plots
from fedslice.explain.web.plots import Figure, plain
from fedslice.policies.catalogue import open_policy
from fedslice.policies.checkpoints import CURVE_FILE, RUN_FORMAT
from fedslice.policies.evaluation import evaluate
from fedslice.policies.runs import Run, read_curve

BASELINE = "greedy"
_NEEDED_COLUMNS = ("round", "slots", "efficiency", "served_devices")
_PATIENCE_S = 1.0  # a page waits so long for measurements, and shows later ones when they come
_MAX_DEVICE_SLOTS = 1_000_000  # five episodes of a city
_FEW_POINTS = 40  # so few are each marked

Scores = Mapping[str, float]

# Tuning the baseline can take a minute, and it is the same for every checkpoint of a run.
_baselines: dict[tuple[str, int], Future[Scores]] = {}


def read_whole_curve(folder: Path, run: Run, slots_trained: int) -> pd.DataFrame:
    """Refuse a curve that is cut or lacks a column. Release 0.1 kept no checksum of it."""
    path, curve = folder / CURVE_FILE, read_curve(folder)
    if CURVE_FILE in RUN_FORMAT.own_files(folder):
        RUN_FORMAT.verify(folder, [CURVE_FILE])
    if len(curve) and (missing := [name for name in _NEEDED_COLUMNS if name not in curve]):
        raise UserError(f"{path} is damaged: it has no column {missing[0]}")
    slots = curve["slots"].max() if len(curve) else 0
    lacks_rounds = not slots > slots_trained - run.hyperparameters.slots_per_round
    if (len(curve) and not path.read_bytes().endswith(b"\n")) or lacks_rounds:
        raise UserError(f"{path} is damaged: it ends before the run's last checkpoint")
    if len(curve) and not slots_trained:
        raise UserError(f"{folder} is damaged: its checkpoints are missing")
    return curve


class Curves:
    """Answers the page for one state of a run's folder."""

    def __init__(self, folder: Path, run: Run, checkpoint: Path | None, slots_trained: int) -> None:
        self._folder, self._run, self._slots_trained = folder, run, slots_trained
        self._checkpoint = checkpoint
        self._measuring: dict[str, Future[Scores]] = {}

    def measurements_done(self) -> int:
        return sum(future.done() for future in self._measuring.values())

    def answer(self, fields: Fields) -> Context:
        curve = read_whole_curve(self._folder, self._run, self._slots_trained)
        if curve.empty or self._checkpoint is None:
            return {"last": None}
        scenario, episodes = self._run.scenario, _validation_episodes(curve)
        may_measure = scenario.slots * scenario.devices * episodes <= _MAX_DEVICE_SLOTS
        if may_measure and not self._measuring:
            key = (scenario.model_dump_json(), episodes)
            _baselines[key] = _baselines.get(key) or _measure(BASELINE, scenario, episodes)
            own = _recorded(curve.iloc[-1], self._slots_trained)
            own = own or _measure(self._checkpoint, scenario, episodes)
            self._measuring = {"checkpoint": own, BASELINE: _baselines[key]}
            wait(self._measuring.values(), _PATIENCE_S)
        done = {name: future for name, future in self._measuring.items() if future.done()}
        failures = [str(future.exception()) for future in done.values() if future.exception()]
        if not may_measure:
            failures.append(
                "Episodes this large are not played here; use `fedslice access compare`."
            )
        scores = {name: future.result() for name, future in done.items() if not future.exception()}
        earlier = curve.get("validation_reward", pd.Series()).dropna().index[:1]
        return {
            "last": curve.iloc[-1],
            "first": curve.loc[earlier[0]] if len(earlier) else None,
            "episodes": episodes,
            "own": scores.get("checkpoint"),
            "baseline": scores.get(BASELINE),
            "baseline_name": BASELINE,
            "failures": failures,
            "curves": learning_curves(curve, scenario, scores),
        }


def _validation_episodes(curve: pd.DataFrame) -> int:
    """Return the number of episodes behind the curve's validation line, or 1 without a line."""
    counts = curve.get("validation_episodes", pd.Series()).dropna()
    return int(counts.iloc[-1]) if len(counts) else 1


def _recorded(last: pd.Series, slots_trained: int) -> Future[Scores] | None:
    """Return the newest checkpoint's scores, if training validated it."""
    if last["slots"] != slots_trained or pd.isna(last.get("validation_reward")):
        return None
    future: Future[Scores] = Future()
    future.set_result({name: last[f"validation_{name}"] for name in ("reward", "efficiency")})
    return future


def _measure(policy: str | Path, scenario: Scenario, episodes: int) -> Future[Scores]:
    """Play a policy on the validation episodes, on a thread that does not keep Ctrl-C waiting."""
    future: Future[Scores] = Future()

    def work() -> None:
        try:
            simulator = Simulator(scenario)
            ready = open_policy(policy, simulator).policy
            played = evaluate(ready, simulator, episodes_for(Purpose.VALIDATION, episodes))
            future.set_result(played.means())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return future


def learning_curves(
    curve: pd.DataFrame, scenario: Scenario, scores: Mapping[str, Scores]
) -> dict[str, Figure]:
    """Return the figures by title. A method has only the curves that it records."""

    def of_services(prefix: str) -> dict[str, str]:
        return {f"{prefix}_{index}": each.name for index, each in enumerate(scenario.services)}

    efficiency = {"validation_efficiency": "validation", "efficiency": "training, while exploring"}
    panels = [
        ("Reward", "reward per slot", {"validation_reward": "validation"}),
        ("Efficiency", "bit/s/Hz, summed over devices", efficiency),
        ("Devices served", "devices per slot", {"served_devices": "served"}),
        ("Loss", "temporal-difference loss", {"td_loss": "loss"}),
        ("How far devices' weights lie apart", "spread", {"weight_spread": "spread"}),
        ("Shapley value of each service type", "Shapley value", of_services("shapley")),
        ("Price of each service type", "price", of_services("price")),
    ]
    if scenario.objective == "efficiency" and not scenario.served_bonus:
        del panels[0]  # the reward is the efficiency
    curve = curve.round(9)  # or a price of zero is drawn as its rounding errors
    figures, last = {}, int(curve["round"].max())
    x = plots.counting_axis("federated round", int(curve["round"].min()), last)
    for title, y_title, names in panels:
        traces = []
        for index, column in enumerate(names):
            rows = curve.dropna(subset=column) if column in curve else curve[:0]
            if len(rows):
                colour, dash = plots.line_style(index)
                trace = plots.line(rows["round"], rows[column], colour, dash=dash, hoverinfo="x+y")
                mode = "lines+markers" if len(rows) <= _FEW_POINTS else "lines"
                traces.append(
                    trace | {"name": plain(names[column]), "mode": mode, "marker": {"size": 5}}
                )
        if (metric := title.lower()) in METRICS:
            traces += _levels(scores, metric, x["range"], last)
        if traces:
            legend = len(traces) > 1
            figures[title] = plots.figure(traces, x, plots.axis(y_title), 300, showlegend=legend)
    return figures


def _levels(
    scores: Mapping[str, Scores], metric: str, span: list[float], last: int
) -> list[plots.Part]:
    traces = []
    if BASELINE in scores:
        level = [scores[BASELINE][metric]] * 2
        traces.append(plots.line(span, level, plots.INK, width=1.5, dash="dot", name=BASELINE))
    if "checkpoint" in scores:
        marker = {"size": 11, "color": plots.BLUE, "symbol": "diamond", "line": {"width": 1}}
        traces.append(plots.dots([last], [scores["checkpoint"][metric]], marker, name="checkpoint"))
    return traces
