"""Recomputes the paper's constraints and figures from a trace, without the simulator's code."""

import math
from collections import Counter, defaultdict

import pandas as pd
import pytest

from fedslice.policies.assessment import evaluate_policy, prepare_scenario
from fedslice.policies.baselines.a3 import A3Set1
from fedslice.policies.baselines.greedy import JointGreedy

SLACK = 1e-6
WAIT_S = [1, 1, 2, 3]
OUTAGE = {"stations": [0, 2], "start_slot": 15, "end_slot": 25}
EVENTFUL = {
    "traffic": {"arriving_share": 0.4, "leaving_share": 0.4},
    "outages": [OUTAGE],
    "registration": {"slices": [{"wait_s": WAIT_S}]},
}


def audited(policy, changes, folder, preset="paper"):
    scenario = prepare_scenario(preset, {"devices": 90, "slots": 40, **changes})
    reported = evaluate_policy(policy, scenario, 2, trace=folder / "trace.parquet").as_json()
    trace, network = pd.read_parquet(folder / "trace.parquet"), reported["network"]
    assert not trace.duplicated(["episode", "slot", "device"]).any()  # (3.6) and (3.7)

    last_pair, totals = {}, Counter()
    for _, rows in trace.groupby(["episode", "slot"]):
        core, pool = Counter(), Counter()
        for row in rows.itertuples():
            j, k = row.slice, row.station
            if j < 0:
                assert (k, row.bandwidth_mhz) == (-1, 0)
                continue
            shannon = math.log2(1 + 10 ** (row.sinr_db[k] / 10))
            rate = row.bandwidth_mhz * min(shannon, network["max_spectral_efficiency"])
            core[j] += rate
            pool[j, k] += row.bandwidth_mhz
            assert rate >= row.demand_mbps - SLACK  # (3.3)
            assert network["rate_mbps"][j] >= row.demand_mbps  # (3.4)
            assert (
                row.burst_kbit / rate + network["core_delay_ms"][j] <= row.delay_budget_ms + SLACK
            )  # (3.5)

            former = last_pair.get((row.episode, row.device), (j, k))
            kind = {(True, False): "slice", (False, True): "station", (True, True): "both"}
            cost = network["handoff_cost"].get(kind.get((former[0] != j, former[1] != k)), 0)
            last_pair[row.episode, row.device] = (j, k)
            interrupted_s = 0.04 * (former[1] != k and preset != "paper")
            delivered = row.demand_mbps * (1 - interrupted_s / scenario.slot_s)
            assert row.delivered_mbps == pytest.approx(delivered)
            flow = delivered / row.bandwidth_mhz
            totals.update(efficiency=flow - cost, handoff_cost=cost, throughput_mbps=delivered)
        assert all(used <= network["core_mbps"][j] + SLACK for j, used in core.items())  # (3.1)
        assert all(
            used <= network["bandwidth_mhz"][j][k] + SLACK for (j, k), used in pool.items()
        )  # (3.2)

    assert totals["handoff_cost"] > 0
    for figure, total in totals.items():
        assert reported[figure] == pytest.approx(total / (2 * 40))
    assert reported["served_share"] == pytest.approx(
        (trace["slice"] >= 0).groupby(trace["episode"]).mean().mean()
    )
    return trace, reported


@pytest.mark.parametrize(
    ("policy", "changes"),
    [("greedy", {}), ("gac", {"grant": "uniform"}), ("a3", {"objective": "served"})],
)
def test_every_constraint_holds_and_the_figures_add_up(policy, changes, tmp_path):
    trace, reported = audited(policy, changes, tmp_path)
    assert len(trace) == 2 * 40 * 90

    served, ping_pongs = trace[trace["slice"] >= 0], 0
    for _, rows in served.groupby(["episode", "device"]):
        visits = rows[rows["station"].diff() != 0]
        ping_pongs += ((visits["station"].diff(2) == 0) & (visits["slot"].diff() <= 5)).sum()
    assert reported["ping_pongs"] == pytest.approx(ping_pongs / 80)
    shares = (trace["slice"] >= 0).groupby([trace["episode"], trace["device"]]).mean().unstack()
    assert reported["fairness"] == pytest.approx(
        (shares.mean(axis=1) ** 2 / (shares**2).mean(axis=1)).mean()
    )


def test_a_trained_policy_passes_the_audit(trained_run, tmp_path):
    trace, _ = audited(trained_run, {}, tmp_path)
    assert (trace["slice"] >= 0).mean() > 0.5


@pytest.mark.parametrize("policy", ["greedy", "a3"])
def test_the_audit_passes_with_arrivals_outages_and_registration_waits(policy, tmp_path):
    trace, _ = audited(policy, EVENTFUL, tmp_path)
    assert trace.groupby(["episode", "slot"]).size().nunique() > 5
    during = trace[trace["slot"].between(15, 24)]
    assert not during["station"].isin(OUTAGE["stations"]).any()
    assert trace["queued"].any()

    running = trace[(trace["registering_on"] >= 0) & ~trace["queued"]]
    at_once = running.groupby(["episode", "slot", "registering_on"]).size()
    assert at_once.max() == len(WAIT_S)
    registrations = 0
    for (episode, _), rows in trace.groupby(["episode", "device"]):
        on_slice, station, ready_at = None, -1, defaultdict(lambda: math.inf)
        busy_until = 0
        for row in rows.itertuples():
            if station in OUTAGE["stations"] and row.slot == OUTAGE["start_slot"]:
                on_slice = None
            is_running = row.registering_on >= 0 and not row.queued
            if row.slot < busy_until:
                assert is_running
            elif is_running:
                busy_until = row.slot + WAIT_S[at_once[episode, row.slot, row.registering_on] - 1]
                ready_at = defaultdict(lambda: math.inf, {row.registering_on: busy_until})
            if row.slice >= 0 and row.slice != on_slice:
                assert ready_at.pop(row.slice, math.inf) <= row.slot
                on_slice, registrations = row.slice, registrations + 1
            station = row.station
    assert registrations > 100


def audit_link(rows):
    """Follow one device through TR 36.839's failures, in slots of 0.5 s."""
    connected, station, bad_slots, back_at = False, -1, 0, 0
    for row in rows.itertuples():
        served, asked = row.station >= 0, row.asked_station >= 0
        assert (row.cause == "reestablishing") == (row.slot < back_at)
        stays = connected and row.asked_station == station
        too_weak = asked and not stays and row.sinr_db[row.asked_station] < -8
        assert (row.cause == "handover_failed") == (connected and too_weak)
        assert not (too_weak and row.station == row.asked_station)
        if row.slot < back_at or (connected and too_weak):
            assert not served
            connected = False
        connected = served or (connected and asked)
        if served and row.station != station:
            station, bad_slots = row.station, 0
        out_of_sync = connected and row.sinr_db[station] < (-6 if bad_slots else -8)
        bad_slots = bad_slots + 1 if out_of_sync else 0
        assert row.link_failed == (bad_slots == 2)
        if row.link_failed or row.cause == "handover_failed":
            connected, bad_slots, back_at = False, 0, row.slot + 2


@pytest.mark.parametrize(
    ("preset", "policy", "changes"),
    [
        ("streets", JointGreedy(0.4), {}),
        ("streets", A3Set1(), {"traffic": EVENTFUL["traffic"], "outages": [OUTAGE]}),
        ("macro", A3Set1(), {"mobility.speed_mps": [15, 30]}),
    ],
)
def test_on_measurements_failures_and_their_figures_add_up(preset, policy, changes, tmp_path):
    trace, reported = audited(policy, changes, tmp_path, preset)
    devices = trace.groupby(["episode", "device"])
    for _, rows in devices:
        audit_link(rows)

    served = trace["station"] >= 0
    former = (
        trace["station"]
        .where(served)
        .groupby(devices.ngroup())
        .transform(lambda stations: stations.ffill().shift())
    )
    events = trace.assign(
        link_failures=trace["link_failed"],
        handover_failures=trace["cause"] == "handover_failed",
        drops=~served & (devices["station"].shift() >= 0),
        handovers=served & former.notna() & (former != trace["station"]),
        km=trace["speed_mps"] * 0.5 / 1000,
    )
    sums = events.groupby("episode").sum(numeric_only=True)
    expected = (
        sums[["link_failures", "handover_failures", "drops"]]
        .div(40)
        .assign(
            handovers_per_km=sums["handovers"] / sums["km"],
            spectral_efficiency=sums["delivered_mbps"] / sums["bandwidth_mhz"],
            fifth_percentile_mbps=devices["delivered_mbps"]
            .mean()
            .groupby("episode")
            .quantile(0.05),
        )
    )
    for figure, value in expected.mean().items():
        assert reported[figure] == pytest.approx(value)
        assert value > 0
    moved_m = (devices["x_m"].diff() ** 2 + devices["y_m"].diff() ** 2) ** 0.5
    assert moved_m.dropna().tolist() == pytest.approx(
        1000 * events["km"][moved_m.notna()].to_numpy()
    )


@pytest.mark.parametrize("preset", ["3gpp-uma", "3gpp-umi"])
def test_the_audit_passes_on_the_calibration_presets(preset, tmp_path):
    trace, _ = audited(A3Set1(), {}, tmp_path, preset)
    assert (trace["slice"] >= 0).mean() > 0.3


def test_slice_kpis_agree_with_the_trace(tmp_path):
    scenario = prepare_scenario("paper", {"slots": 20})
    evaluate_policy("gac", scenario, 2, trace=tmp_path / "trace.parquet", kpis=tmp_path)
    trace, kpis = (
        pd.read_parquet(tmp_path / "trace.parquet"),
        pd.read_csv(tmp_path / "slice-3.csv"),
    )
    rows = trace[trace["slice"] == 3]
    sinr_db = pd.Series([row.sinr_db[row.station] for row in rows.itertuples()], rows.index)
    rate = rows["bandwidth_mhz"] * sinr_db.map(lambda db: min(math.log2(1 + 10 ** (db / 10)), 7.4))
    slots = rows.assign(sinr=sinr_db, delay=rows["burst_kbit"] / rate + 25).groupby(
        ["episode", "slot"]
    )
    assert kpis["devices"].tolist() == slots.size().tolist()
    assert kpis["demand(Mbit/s)"].tolist() == pytest.approx(slots["demand_mbps"].sum().tolist())
    assert kpis["mean_sinr(dB)"].tolist() == pytest.approx(slots["sinr"].mean().tolist())
    assert kpis["mean_delay(ms)"].tolist() == pytest.approx(slots["delay"].mean().tolist())
