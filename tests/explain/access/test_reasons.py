"""Every unserved device and every handover has a reason, and the trace bears it out."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pytest

from fedslice import train_access
from fedslice.envs.loading import load_scenario
from fedslice.envs.randomness import Purpose, episodes_for
from fedslice.envs.simulator import Simulator
from fedslice.explain.access.choices import SlotChoices
from fedslice.explain.access.events import Frame
from fedslice.explain.access.reasons import find_reason
from fedslice.policies.catalogue import open_policy
from fedslice.policies.evaluation import play
from fedslice.policies.evaluation.recorders import trace_rows

TROUBLE = {
    "outages": [{"stations": list(range(0, 28, 2)), "start_slot": 10, "end_slot": 20}],
    "registration": {"slices": [{"wait_s": [1] * 60 + [2] * 60 + [3] * 60}]},
}


class Audit:
    """Works each reason out again, from the trace and the signals that the devices went by."""

    def __init__(self, simulator, policy):
        self.scenario, self.network, self.policy = simulator.scenario, simulator.network, policy
        self.former, self.failed_at, self.rows = {}, {}, {}

    def enter(self, step):
        self.slot, self.earlier = step.truth.slot, self.rows
        for row in self.earlier.values():
            if row.slice >= 0:
                self.former[row.device] = (row.slice, row.station)
            if row.link_failed or row.cause == "handover_failed":
                self.failed_at[row.device] = row.slot
        self.rows = {row.device: row for row in trace_rows(step).to_pandas().itertuples()}
        seen, features = self.policy.view(step.seen)
        self.believed = seen.conditions.sinr[0]
        self.planned = self.policy.planned(seen).candidates
        self.values = self.policy.values(seen, features)[0]
        self.asked, self.taken = defaultdict(float), defaultdict(float)
        for row in self.rows.values():
            if (pair := (row.asked_slice, row.asked_station))[0] >= 0:
                self.asked[pair] += self.planned_mhz(row, pair)
                self.asked[pair[0]] += self.need_mbps(row, pair[0])
            if row.slice >= 0:
                self.taken[row.slice, row.station] += row.bandwidth_mhz
                self.taken[row.slice] += self.need_mbps(row, row.slice)

    def moved(self, row):
        got = (row.slice, row.station)
        return row.slice >= 0 and self.former.get(row.device, got) != got

    def need_mbps(self, row, j):
        radio_ms = row.delay_budget_ms - self.network.core_delay_ms[j]
        fits = radio_ms > 0 and self.network.rate_mbps[j] >= row.demand_mbps
        return max(row.demand_mbps, row.burst_kbit / radio_ms) if fits else np.inf

    def need_mhz(self, row, pair, sinr):
        efficiency = min(np.log2(1 + sinr), self.scenario.radio.max_spectral_efficiency)
        return self.need_mbps(row, pair[0]) / efficiency if efficiency else np.inf

    def candidate(self, row, pair):
        slices, stations = self.planned.slice[0, row.device], self.planned.station[0, row.device]
        return int(np.argmax((slices == pair[0]) & (stations == pair[1])))

    def planned_mhz(self, row, pair):
        return self.planned.need_mhz[0, row.device, self.candidate(row, pair)]

    def value(self, row, pair):
        return self.values[row.device, self.candidate(row, pair)]

    def gain(self, row, pair):
        need_mhz = self.need_mhz(row, pair, self.believed[row.device, pair[1]])
        return row.demand_mbps / need_mhz + self.scenario.served_bonus

    def cost(self, row, pair):
        (j, k), costs = self.former.get(row.device, pair), self.scenario.handoff_cost
        return (0, costs.slice, costs.station, costs.both)[(j != pair[0]) + 2 * (k != pair[1])]

    def bears_out(self, row, reason):
        pair = reason.pair and (reason.pair.slice, reason.pair.station)
        if row.cause not in ("granted", "did_not_ask", "no_usable_pair"):
            return reason.kind == row.cause and self.refusal_holds(row, pair)
        if row.slice >= 0 and pair != self.former[row.device]:
            return False
        return pair is not None and self.choice_holds(row, reason.kind, pair)

    def refusal_holds(self, row, pair):
        if row.cause == "reestablishing":
            wait_slots = np.ceil(self.scenario.handover.reestablish_s / self.scenario.slot_s)
            return 0 < row.slot - self.failed_at[row.device] <= wait_slots
        if pair != (row.asked_slice, row.asked_station):
            return False
        (j, k), pool_mhz = pair, self.network.bandwidth_mhz[pair]
        need_mhz = self.need_mhz(row, pair, 10 ** (row.sinr_db[k] / 10))
        too_faint = row.sinr_db[k] < self.scenario.handover.q_out_db
        return {
            "handover_failed": too_faint,
            "station_down": row.sinr_db[k] == -np.inf,
            "weak_signal": need_mhz > pool_mhz or too_faint,
            "registering": getattr(row, "registering_on", -1) >= 0,
            "no_bandwidth": need_mhz > pool_mhz - self.taken[pair],
            "no_core": self.need_mbps(row, j) > self.network.core_mbps[j] - self.taken[j],
        }[row.cause]

    def choice_holds(self, row, kind, pair):
        (j, k), got, pool_mhz = pair, (row.slice, row.station), self.network.bandwidth_mhz[pair]
        when_measured = self.earlier.get(row.device, row) if self.scenario.is_measured else row
        if kind == "slice_unfit":
            return self.need_mbps(row, j) == np.inf
        if kind == "station_down":
            return when_measured.sinr_db[k] == -np.inf
        if kind == "weak_signal":
            return pool_mhz < self.need_mhz(row, pair, self.believed[row.device, k])
        own_mbps = self.need_mbps(row, j) if row.slice == j else 0
        short_of_mhz = self.planned_mhz(row, pair) > pool_mhz - self.asked[pair]
        short_of_core = (
            self.need_mbps(row, j) > self.network.core_mbps[j] - self.asked[j] + own_mbps
        )
        wanted = self.value(row, pair) >= self.value(row, got)
        if row.slice >= 0:
            pays = self.gain(row, got) - self.cost(row, got) > self.gain(row, pair)
            own = {"pays_now": pays and not wanted, "pays_later": not pays and not wanted}
            hindered = wanted or not pays
        else:
            dear, hindered = self.cost(row, pair) > self.gain(row, pair), wanted
            waits = self.planned.wait_slots[0, row.device, self.candidate(row, pair)] > 0
            idle = self.values[row.device].argmax() == 0
            own = {
                "handoff_not_worth": idle and dear,
                "wait_not_worth": idle and waits and not dear,
                "prefers_waiting": idle and not waits and not dear,
            }
        return {
            **own,
            "no_bandwidth": hindered and short_of_mhz,
            "no_core": hindered and short_of_core and not short_of_mhz,
            "not_selected": wanted and not (short_of_mhz or short_of_core),
        }.get(kind, False)


def audit(run, scenario, alter=lambda reason: reason):
    """Count the reasons of a whole episode by kind, and those that the trace contradicts."""
    simulator = Simulator(scenario)
    policy = open_policy(run, simulator).policy
    auditor, kinds, false = Audit(simulator, policy), Counter(), []
    for step in play(policy, simulator, episodes_for(Purpose.TEST, 1)):
        auditor.enter(step)
        choices, rows = SlotChoices(policy, step), auditor.rows.values()
        handovers = [event.device for event in Frame.of(step).events("handoff")]
        assert handovers == [row.device for row in rows if auditor.moved(row)]
        for row in (row for row in rows if row.slice < 0 or auditor.moved(row)):
            reason = alter(find_reason(choices, row.device))
            kinds["unserved" if row.slice < 0 else "handover", reason.kind] += 1
            if not (reason.words and auditor.bears_out(row, reason)):
                false.append((row.slot, row.device, row.cause, reason))
    return kinds, false


@pytest.fixture(scope="module")
def streets_run(ray_running, tmp_path_factory):
    return train_access("streets", rounds=2, out=tmp_path_factory.mktemp("streets")).folder


def test_the_reasons_of_a_costly_episode_are_true_and_swapped_ones_are_not(trained_run):
    scenario = load_scenario("costly-handoff", {"slots": 25, "devices": 80})
    kinds, false = audit(trained_run, scenario)
    assert false == []
    assert {kind for _, kind in kinds} >= {"handoff_not_worth", "no_bandwidth", "weak_signal"}
    for kind in ("handoff_not_worth", "no_bandwidth", "weak_signal"):
        said, false = audit(trained_run, scenario, lambda reason: replace(reason, kind=kind))  # noqa: B023
        assert len(false) > said.total() / 4


@pytest.mark.slow
def test_every_reason_on_streets_is_true(streets_run):
    kinds, false = audit(streets_run, load_scenario("streets"))
    assert false == []
    assert kinds.keys() >= {
        ("unserved", "handover_failed"),
        ("unserved", "reestablishing"),
        ("unserved", "no_bandwidth"),
        ("handover", "pays_now"),
        ("handover", "weak_signal"),
    }


@pytest.mark.slow
def test_every_reason_in_a_city_with_an_outage_and_registration_is_true(streets_run):
    kinds, false = audit(streets_run, load_scenario("city", TROUBLE))
    assert false == []
    assert kinds.keys() >= {
        ("unserved", "registering"),
        ("unserved", "station_down"),
        ("handover", "station_down"),
    }
