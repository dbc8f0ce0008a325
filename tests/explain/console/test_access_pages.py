"""The console's access-control pages, in a real browser, on a real run and comparison."""

import shutil

import pytest
from playwright.sync_api import expect

from fedslice.envs.loading import load_scenario
from fedslice.envs.randomness import Purpose, episodes_for
from fedslice.envs.simulator import Simulator
from fedslice.explain.access.decision import explain_decision
from fedslice.explain.access.statistics import summarise
from fedslice.explain.console import playback
from fedslice.explain.console.app import create_app
from fedslice.explain.latency import words
from fedslice.policies.catalogue import open_policy
from fedslice.policies.evaluation import play
from fedslice.policies.experiments.comparison import Plan, load_comparison
from fedslice.policies.runs import Run
from fedslice.policies.training import train
from fedslice.scripts.workflows.comparison import compare

HOSTILE = "<img src=x onerror=window.hacked=1>"
CHANGES = {
    "devices": 20,
    "slots": 12,
    "services.0.name": HOSTILE,
    "outages": [{"stations": [1], "start_slot": 8, "end_slot": 12}],
}


@pytest.fixture(scope="module")
def scenario():
    return load_scenario("paper", CHANGES)


@pytest.fixture(scope="module")
def results(ray_running, scenario, tmp_path_factory):
    folder = tmp_path_factory.mktemp("access")
    train(Run(scenario=scenario), folder / "run", rounds=4)
    methods = ("fdrl", "gac")
    plan = Plan(scenario=scenario, methods=methods, devices=(6, 20), seeds=1, episodes=3, rounds=2)
    compare(plan, folder / "versus")
    return folder


@pytest.fixture(scope="module")
def played(results, scenario):
    simulator = Simulator(scenario)
    policy = open_policy(results / "run", simulator).policy
    return policy, list(play(policy, simulator, episodes_for(Purpose.TEST, 1)))


@pytest.fixture(scope="module")
def console(browser, serve, results):
    return serve(results)


@pytest.mark.parametrize("width", [1400, 390])
@pytest.mark.parametrize("path", ["run/curves", "run/map?slot=3&device=0", "versus/comparison"])
def test_each_page_is_drawn_cleanly(console, visit, layout_faults, path, width):
    page = visit(f"{console}/results/{path}", width)
    expect(page.locator(".js-plotly-plot, .map").first).to_be_visible()
    assert layout_faults(page) == []
    assert page.evaluate("window.hacked") is None


def test_the_curves_name_the_service_types_as_text(console, visit):
    page = visit(f"{console}/results/run/curves")
    expect(page.locator("#rounds")).to_have_text("4 of 4")
    expect(page.locator(".legendtext", has_text=HOSTILE)).to_have_count(2)


def test_the_slider_moves_the_map_through_the_episode(console, visit, played):
    page, last = visit(f"{console}/results/run/map?slot=0"), played[1][-1].outcome
    expect(page.get_by_text("station down")).to_have_count(0)
    page.get_by_label("slot slider").press("End")
    expect(page.get_by_text("devices in slot 11")).to_be_visible()
    expect(page.locator("#served")).to_have_text(f"{last.served.sum()} of 20")
    expect(page.locator("#efficiency")).to_have_text(f"{last.efficiency.sum():.1f}")
    expect(page.get_by_text("station down")).to_be_visible()
    expect(page.locator(".map .site")).to_have_count(4)
    page.get_by_label("slot", exact=True).fill("12")
    expect(page.get_by_role("alert")).to_have_text("slot: give a whole number from 0 to 11")


def test_clicking_a_device_explains_its_choice(console, visit, played):
    page, (policy, steps) = visit(f"{console}/results/run/map?slot=5"), played
    page.locator(".map").click()
    expect(page.locator("#decision")).to_be_visible()
    device = int(page.get_by_label("device to explain").input_value())
    sentences = explain_decision(policy, steps[5], device).plain_sentences
    expect(page.locator("#decision p")).to_have_text(sentences)


def test_the_comparison_follows_the_form(console, visit, results):
    page = visit(f"{console}/results/versus/comparison")
    page.get_by_label("metric").select_option("throughput_mbps")
    page.locator("select[name=devices]").select_option("6")
    scores = summarise(load_comparison(results / "versus").results, "throughput_mbps")
    for score in scores[scores.devices == 6].itertuples():
        row = page.locator("#scores tbody tr", has_text=score.method)
        expect(row).to_contain_text(words.number(score.iqm, 4))


def test_a_step_that_was_dropped_is_played_again_alike(results, scenario, played, monkeypatch):
    monkeypatch.setattr(playback, "MAX_KEPT_LINKS", 200)
    episode = playback.Playback(results / "run", scenario)
    for slot in (9, 2, 3, 11, 0):
        assert (episode.step(slot).outcome.station == played[1][slot].outcome.station).all()
        assert (episode.frame(slot).outcome.slice == played[1][slot].outcome.slice[0]).all()


def test_a_run_that_has_saved_nothing_says_so(results, tmp_path):
    shutil.copy(results / "run/run.json", tmp_path)
    client = create_app([tmp_path]).test_client()
    assert "has not saved a round yet" in client.get(f"/results/{tmp_path.name}/curves").text
    assert "has not saved a checkpoint yet" in client.get(f"/results/{tmp_path.name}/map").text
