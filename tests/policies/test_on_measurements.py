"""Policies where devices act on measurements: what they may know, and what they can reach."""

import tracemalloc

import numpy as np
import pytest

from fedslice.envs.loading import load_scenario
from fedslice.envs.measurement import Measurement
from fedslice.envs.radio.channel import Channel
from fedslice.envs.randomness import Purpose, episodes_for
from fedslice.envs.simulator import Simulator
from fedslice.federation.access.methods import METHODS
from fedslice.policies import defaults
from fedslice.policies.assessment import evaluate_policy
from fedslice.policies.baselines.a3 import A3Set1, EventA3
from fedslice.policies.baselines.greedy import JointGreedy
from fedslice.policies.baselines.greedy_map import GreedyWithMap, surveyed
from fedslice.policies.baselines.tuning import climb
from fedslice.policies.catalogue import BASELINES, policy_class
from fedslice.policies.ddqn.hyperparameters import Hyperparameters
from fedslice.policies.ddqn.networks import NetworkShape, QNetworks
from fedslice.policies.ddqn.policy import LearnedPolicy
from fedslice.policies.evaluation import bound, evaluate, play

EPISODES = episodes_for(Purpose.TEST, 1)
SMALL = load_scenario(
    "streets", {"devices": 20, "slots": 8, "area_m": [300, 300], "sites.count": 4}
)
NO_LOAD = {
    "services": [{"name": "voice", "demand_mbps": [0.01, 0.01], "delay_budget_ms": [50, 50]}],
    "slices": [{"core_delay_ms": 10, "rate_mbps": 1}],
}


@pytest.fixture(autouse=True, scope="module")
def short_surveys():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(defaults, "ROUNDS", 2)
        yield
    surveyed.cache_clear()


class Disturbed(Channel):
    """Another channel, with noise of 10 dB on every link from one slot on."""

    def __init__(self, channel, first_slot):
        self._channel, self._first_slot = channel, first_slot
        self.set_up(channel.scenario, channel.layout)

    def start(self, draws):
        loss_db, rng = self._channel.start(draws), np.random.default_rng(0)
        slots = iter(range(-1, 1000))  # devices take their first measurement in slot -1

        def disturbed_db(position_m, moved_m):
            true_db = loss_db(position_m, moved_m)
            spread_db = 10 * (next(slots) >= self._first_slot)
            return true_db + spread_db * rng.standard_normal(true_db.shape, dtype=np.float32)

        return disturbed_db


class Clairvoyant(Simulator):
    """Hands devices the true channel of the slot that they decide."""

    def course(self, episodes):
        for now in self.conditions(episodes):
            yield (
                now,
                Measurement.of_all(now.loss_db, now.position_m, np.zeros_like(now.position_m)),
            )


def policy_named(name):
    if name in BASELINES:
        return policy_class(name)()
    networks = QNetworks(NetworkShape(20, 25, True, METHODS[name].pays, forecasts=True))
    networks.load_rows(np.random.default_rng(0).normal(0, 0.2, networks.rows().shape))
    reader = surveyed(SMALL.model_dump_json())
    return LearnedPolicy(networks, Hyperparameters(method=name), "full", map_reader=reader)


def with_and_without_disturbance(name, slot, kind=Simulator):
    disturbed = kind(SMALL)
    disturbed.channel = Disturbed(disturbed.channel, slot)
    return (list(play(policy_named(name), each, EPISODES)) for each in (disturbed, kind(SMALL)))


@pytest.mark.parametrize("slot", [0, 5])
@pytest.mark.parametrize("name", [*BASELINES, *METHODS])
def test_no_action_depends_on_the_true_or_a_later_channel(name, slot):
    disturbed, plain = with_and_without_disturbance(name, slot)
    for ours, theirs in zip(disturbed[: slot + 1], plain, strict=False):
        np.testing.assert_array_equal(ours.outcome.asked, theirs.outcome.asked)
        for part in ("measurement", "conditions", "attachment", "candidates", "features"):
            np.testing.assert_equal(getattr(ours.seen, part), getattr(theirs.seen, part))
    assert disturbed[slot].outcome.reward.sum() != plain[slot].outcome.reward.sum()
    assert (disturbed[slot + 1].outcome.asked != plain[slot + 1].outcome.asked).any()


def test_that_check_catches_a_simulator_that_leaks():
    disturbed, plain = with_and_without_disturbance("greedy", 5, Clairvoyant)
    assert (disturbed[5].outcome.asked != plain[5].outcome.asked).any()


@pytest.mark.parametrize("preset", ["streets", "macro", "3gpp-uma", "3gpp-umi"])
def test_the_bound_holds_even_for_a_policy_that_is_shown_the_true_channel(preset):
    scenario = load_scenario(preset, {"devices": 80, "slots": 15})
    honest, clairvoyant = (
        evaluate(JointGreedy(0.4, filter_k=0), kind(scenario), EPISODES).means()["reward"]
        for kind in (Simulator, Clairvoyant)
    )
    assert 0 < honest < clairvoyant <= bound.reward_bound(Simulator(scenario), EPISODES[0])


def test_a_long_episodes_bound_takes_no_more_memory_and_reports_its_progress(monkeypatch):
    short, long = (Simulator(load_scenario(SMALL, {"slots": slots})) for slots in (100, 400))
    whole = bound.reward_bound(long, EPISODES[0])
    monkeypatch.setattr(bound, "_SPAN_ENTRIES", 4000)
    peaks, reports = [], {}
    for simulator in (short, long):
        tracemalloc.start()
        (in_spans,) = bound.reward_bounds(
            simulator, EPISODES, lambda done, total: reports.update({100 * done // total: total})
        )
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]
    assert whole < in_spans < 1.05 * whole  # each span starts with a free attach
    assert list(reports) == list(range(101))


@pytest.mark.parametrize(("hysteresis_db", "trigger_ms"), [(1, 0), (3, 480), (-1, 1000)])
def test_a3_runs_a_timer_for_each_neighbour(hysteresis_db, trigger_ms):
    no_failures = {"handover": {"q_out_db": -100}, "slots": 60}
    simulator = Simulator(load_scenario(SMALL, NO_LOAD | no_failures))
    timers, handovers = np.zeros((20, 4)), 0
    for step in play(EventA3(hysteresis_db, trigger_ms=trigger_ms), simulator, EPISODES):
        for device, loss_db in enumerate(step.seen.conditions.loss_db[0]):
            serving, held = step.seen.attachment.station[0, device], step.seen.attachment.held_mhz
            better = (loss_db < loss_db[serving] - hysteresis_db) & (np.arange(4) != serving)
            timers[device] = (timers[device] + 500) * better
            moves = timers[device].max() - 500 >= trigger_ms
            asked = step.seen.candidates.station[0, device, step.outcome.asked[0, device]]
            if held[0, device] > 0:
                assert asked == (loss_db.argmin() if moves else serving)
                handovers += asked != serving
            if step.outcome.station[0, device] not in (serving, -1):
                timers[device] = 0
    assert handovers > 20


def test_on_macro_with_no_load_a3s_first_set_changes_cell_at_most_15_times_a_kilometre():
    means = evaluate_policy(A3Set1(), load_scenario("macro", NO_LOAD), 2).as_json()
    print(f"\n{means['handovers_per_km']:.1f} handovers a kilometre")
    assert means["served_share"] > 0.95
    assert 2 < means["handovers_per_km"] <= 15  # real drives have at least 2


@pytest.mark.parametrize(
    "changes", [{"mobility.model": "still"}, {"radio.redraw_place": True}], ids=["still", "redrawn"]
)
def test_where_a_map_cannot_help_it_does_no_harm(changes):
    scenario = load_scenario("streets", {"devices": 100, "slots": 40} | changes)
    with_map, without = (
        evaluate_policy(kind(0.4), scenario, 2).as_json()["reward"]
        for kind in (GreedyWithMap, JointGreedy)
    )
    assert with_map > 0.99 * without


def test_tuning_climbs_to_the_top_and_plays_no_point_twice():
    played = []

    def reward(point):
        played.append(tuple(point.values()))
        return -((point["a"] - 7) ** 2) - (point["a"] - point["b"] - 4) ** 2 / 4

    grid = {"a": range(10), "b": range(10)}
    assert climb(reward, grid, [{"a": 0, "b": 9}, {"a": 1, "b": 0}]) == {"a": 7, "b": 3}
    assert len(set(played)) == len(played) < 50
