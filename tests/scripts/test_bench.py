"""Each benchmark runs at a tiny size, and claims the work that is counted beside it."""

import itertools
import time
from types import SimpleNamespace

import numpy as np
import pytest
import typer
from torch.optim.optimizer import register_optimizer_step_post_hook

from fedslice import FedAvg, UserError
from fedslice.envs.loading import load_scenario
from fedslice.envs.simulator import Simulator
from fedslice.federation.latency.joining import open_federation
from fedslice.federation.latency.settings import Settings
from fedslice.federation.latency.training import train
from fedslice.policies.evaluation import episodes
from fedslice.scripts.bench import breadth, calls, city, latency, measure, simulation, training
from fedslice.scripts.cli.app import app

DEVICES = 4
SHORT = training.HDRL.model_copy(update={"slots_per_round": 10})


def spy_on(monkeypatch, owner, method, amount):
    """Return a list that gains `amount(self)` before each call of the method."""
    original, amounts = getattr(owner, method), []

    def counted(self, *arguments):
        amounts.append(amount(self))
        return original(self, *arguments)

    monkeypatch.setattr(owner, method, counted)
    return amounts


def test_rates_are_work_over_time_without_the_warm_up():
    now, costs_s = [0.0], itertools.chain([100], itertools.repeat(0.125))

    def work():
        now[0] += next(costs_s)
        return 3

    assert measure.rates_in_turn([work], 2, lambda: now[0]) == [[24, 24]]
    race = measure.Race("", "", "", ours=[6, 8, 30], theirs=[2, 2, 3]).as_json()
    assert (race["ratio"], race["spread"]) == (4, [3, 10])


@pytest.mark.usefixtures("ray_running")
@pytest.mark.parametrize(
    ("build", "networks_in_a_step"),
    [
        (lambda: training.our_rounds(DEVICES, SHORT, "hdrl"), DEVICES),
        (lambda: training.our_rounds(DEVICES, SHORT, "fdrl"), DEVICES),
        (lambda: training.plain_loop(DEVICES, SHORT), DEVICES),
        (lambda: training.stock_dqn(DEVICES, SHORT), 1),
    ],
    ids=["hdrl", "fdrl", "plain loop", "stock DQN"],
)
def test_training_claims_the_steps_that_its_optimisers_take(build, networks_in_a_step):
    work, steps = build(), []
    work()
    with register_optimizer_step_post_hook(lambda *_: steps.append(networks_in_a_step)):
        assert work() == sum(steps) > 0


def test_stepping_claims_the_devices_that_are_present_in_each_slot(monkeypatch):
    present = spy_on(monkeypatch, Simulator, "step", lambda self: self.truth.present.sum())
    scenario = load_scenario("city", simulation.LARGE | {"slots": 5})
    for work, worlds in zip(simulation.episodes(scenario, 3), (1, 3), strict=True):
        present.clear()
        assert work() == sum(present) == worlds * 30 * 5


def test_a3_claims_the_devices_that_are_present_in_each_slot(monkeypatch):
    present = spy_on(monkeypatch, Simulator, "step", lambda self: self.truth.present.sum())
    work = simulation.a3_evaluation(simulation.URBAN_MACRO | {"slots": 5}, 3)
    assert work() == sum(present) == 3 * 100 * 5


def test_a_city_grows_at_equal_density_and_each_timed_slot_is_one_step(monkeypatch):
    small, large = (Simulator(city.city_of(cells, {})) for cells in (3, 30))
    for size in (lambda s: s.scenario.devices, lambda s: s.layout.area_m.prod(), lambda s: s.links):
        assert size(large) == pytest.approx(10 * size(small))
    steps = spy_on(monkeypatch, Simulator, "step", lambda _: 1)
    monkeypatch.setattr(city, "time", SimpleNamespace(perf_counter=lambda: sum(steps)))
    assert city.slot_seconds("gac", small.scenario, 3) == [1, 1, 1]


def test_the_error_of_near_links_is_none_where_all_are_near():
    assert [each.value for each in city.link_errors("umi", 20, {})] == [0, 0, 0, 0]
    counted, _, left_out, _ = city.link_errors("umi", 40, {"radio.linked_sites": 16})
    assert 0 < abs(counted.value) < left_out.value


@pytest.mark.usefixtures("ray_running")
def test_deciding_claims_a_slot_for_each_world_that_is_decided_at_once(monkeypatch):
    ticks = itertools.count()  # so that every decision takes one second
    clock = SimpleNamespace(**vars(time) | {"perf_counter": lambda: next(ticks)})
    monkeypatch.setattr(episodes, "time", clock)
    (race,) = simulation.deciding(1, devices=DEVICES, slots=3, rounds=1)
    assert (race.ours, race.theirs) == (pytest.approx([16]), pytest.approx([2]))


@pytest.fixture
def joined():
    with latency.synthetic_data(600, 3) as data, open_federation(data, in_process=True) as opened:
        yield opened


def test_fedavg_claims_one_round_for_an_epoch_at_every_slice(joined, monkeypatch):
    epochs = spy_on(monkeypatch, FedAvg, "contribute", lambda _: 1)
    work = latency.fedavg_round(joined[0], 5)
    assert sum(work() for _ in range(4)) == sum(epochs) / 3 == 4


def test_both_sides_of_an_explaining_race_give_the_same_answer(joined):
    model = train(*joined, Settings(rounds=20, train_alone=False))
    for rivals, amount in zip(latency.explainers(model, 3, 4), (3, 1, 4 * 4), strict=True):
        ours, theirs = rivals.ours(), rivals.theirs()
        assert len(ours) == amount
        np.testing.assert_allclose(ours, theirs, atol=1e-3 * np.abs(theirs).max())


@pytest.mark.parametrize("line", [*breadth.COMMANDS[1:], *breadth.LARGE_COMMANDS])
def test_the_timed_commands_are_well_formed(line):
    command, words = typer.main.get_command(app), line.split()
    while hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    assert command.make_context("fedslice", words).args == []


def test_commands_share_a_folder_and_one_that_fails_gets_no_time():
    command = "latency synthesize --rows 5 --out rows.csv"
    timings = breadth.time_commands([command, command])
    assert next(timings).work == command
    with pytest.raises(UserError, match="already exists"):
        next(timings)


def test_a_page_that_the_console_refuses_gets_no_time():
    timings = breadth.time_commands(
        ["latency synthesize --out sweep/a.csv", "serve sweep --port 0"]
    )
    assert [next(timings).work for _ in range(3)][1:] == ["serve sweep --port 0", "serve: /"]
    with pytest.raises(UserError, match="sweep/trials answered with status 404"):
        next(timings)


@pytest.mark.slow
@pytest.mark.usefixtures("ray_running")
def test_every_timed_call_runs_at_the_size_in_its_name():
    answers = {work: call() for work, call in calls.prepared_calls(1000, rounds=20, max_size=20)}
    assert len(answers["predict, 20 rows"]) == len(answers["contributions, 20 rows"].values) == 20
    assert len(answers["read_table and feature_array, 20 rows"]) == 20
    assert answers["access_coverage, streets with 20 sites"].sites == 20
    assert answers["score_latency, 20 rows"].rows == len(answers["fetch_latency, 20 rows"]) == 20
    assert len(answers["Watcher.poll, 20 slices"].slices) == 20
