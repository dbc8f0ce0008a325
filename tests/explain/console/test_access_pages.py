"""The console's access-control pages, in a real browser, on a real run and comparison."""

import re
import shutil
from urllib.error import HTTPError
from urllib.request import urlopen

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect

from fedslice import compare_access
from fedslice.envs.loading import load_scenario
from fedslice.envs.randomness import Purpose, episodes_for
from fedslice.envs.simulator import Simulator
from fedslice.explain.access.decision import explain_decision
from fedslice.explain.access.report import lead_cell
from fedslice.explain.console import playback
from fedslice.explain.console.app import create_app
from fedslice.explain.latency import words
from fedslice.policies.catalogue import open_policy
from fedslice.policies.evaluation import evaluate, play
from fedslice.policies.evaluation.recorders import trace_rows
from fedslice.policies.experiments.comparison import load_comparison
from fedslice.policies.runs import Run, plan_run
from fedslice.policies.training import train

HOSTILE = "<img src=x onerror=window.hacked=1>"
CHANGES = {
    "devices": 20,
    "slots": 12,
    "services.0.name": HOSTILE,
    "outages": [{"stations": [1], "start_slot": 8, "end_slot": 12}],
}
SWEPT = "radio.power_dbm"


def read(url):
    try:
        return urlopen(url).read().decode()
    except HTTPError as refusal:
        assert refusal.code < 500  # noqa: PT017
        return refusal.read().decode()


@pytest.fixture(scope="module")
def scenario():
    return load_scenario("paper", CHANGES)


@pytest.fixture(scope="module")
def jobs(ray_running, scenario, serve, tmp_path_factory):
    """Serves an empty folder, and reads its pages whenever a job in it reports progress."""
    folder, seen = tmp_path_factory.mktemp("access"), {}
    url = serve(folder)

    def reading(*paths):
        def progress(done, total):
            for path in paths:
                seen.setdefault(path, []).append(read(f"{url}/{path}"))

        return progress

    watching = reading("", "results/run/map")
    train(Run(scenario=scenario), folder / "run", rounds=6, save_every_s=0, progress=watching)
    compare_access(
        scenario,
        out=folder / "versus",
        methods=["fdrl", "gac", "milp"],
        over={SWEPT: [25, 40]},
        devices=[8],
        seeds=1,
        episodes=3,
        milp_episodes=1,
        rounds=2,
        progress=reading("", "results/versus/", "results/run/curves"),
    )
    return folder, url, seen


@pytest.fixture(scope="module")
def results(jobs):
    return jobs[0]


@pytest.fixture(scope="module")
def console(browser, jobs):
    return f"{jobs[1]}/results"


@pytest.fixture(scope="module")
def played(results, scenario):
    simulator = Simulator(scenario)
    policy = open_policy(results / "run", simulator).policy
    return policy, list(play(policy, simulator, episodes_for(Purpose.TEST, 1)))


def test_a_folder_is_served_while_train_and_compare_write_into_it(jobs):
    _, url, seen = jobs
    homes = "".join(seen[""])
    assert ">running<" in homes
    assert ">damaged<" not in homes
    assert re.findall(r"(\d) of 6 rounds saved", homes) == list("012345")
    assert len(set(re.findall(r"(\d) of 8 trials done", homes))) > 1
    assert "has not saved a checkpoint yet" in seen["results/run/map"][0]
    shown = [re.search(r"Played by (\w+)", page)[1] for page in seen["results/run/map"][1:]]
    assert shown == [f"checkpoint_{50 * n:09d}" for n in range(1, 6)]
    assert "Nothing to show yet" in seen["results/versus/"][0]
    assert all("6 of 6" in page for page in seen["results/run/curves"])
    assert read(url).count(">finished<") == 2


@pytest.mark.parametrize("width", [1400, 390])
@pytest.mark.parametrize("path", ["run/curves", "run/map?slot=8&device=0", "versus/comparison"])
def test_each_page_is_drawn_cleanly(console, visit, layout_faults, unreachable, path, width):
    page = visit(f"{console}/{path}", width)
    expect(page.get_by_text("measuring…")).to_have_count(0)
    expect(page.locator(".js-plotly-plot, .map").first).to_be_visible()
    assert layout_faults(page) == unreachable(page) == []
    assert page.evaluate("window.hacked") is None
    for picture in page.locator(".map").all():
        card = picture.locator("..").bounding_box()
        assert picture.bounding_box()["width"] > max(card["width"] - 40, 350)


def test_the_curves_show_validation_against_a_baseline(console, visit, results, scenario):
    page, simulator = visit(f"{console}/run/curves"), Simulator(scenario)
    own, rule = (
        evaluate(
            open_policy(name, simulator).policy, simulator, episodes_for(Purpose.VALIDATION, 1)
        )
        for name in (results / "run", "greedy")
    )
    lead = own.means()["reward"] / rule.means()["reward"] - 1
    expect(page.locator("#lead")).to_have_text(f"{lead:+.1%}")
    expect(page.locator("#rounds")).to_have_text("6 of 6")
    chart = page.locator(".js-plotly-plot").first
    lines = dict(chart.evaluate("(plot) => plot.data.map((line) => [line.name, line.y])"))
    assert len(lines["validation"]) == 2
    assert lines["greedy"][0] == pytest.approx(rule.means()["efficiency"])
    assert all(tick.isdecimal() for tick in chart.locator(".xtick").all_text_contents())
    expect(page.locator(".legendtext", has_text=HOSTILE)).to_have_count(2)


def test_the_map_plays_by_itself_and_outlasts_an_empty_box(console, visit, played):
    page, last = visit(f"{console}/run/map"), played[1][-1].outcome
    expect(page.get_by_text("station down")).to_have_count(0)
    expect(page.get_by_text("devices in slot 11")).to_be_visible()
    expect(page.locator("#play")).to_have_text("Play")
    expect(page.locator("#served")).to_have_text(f"{last.served.sum()} of 20")
    expect(page.locator("#efficiency")).to_have_text(f"{last.efficiency.sum():.1f}")
    expect(page.locator(".map .down")).to_have_count(1)
    page.get_by_label("slot", exact=True).fill("")
    expect(page.get_by_role("alert")).to_have_text("slot: give a whole number from 0 to 11")
    expect(page.locator(".map")).to_be_visible()
    page.get_by_label("slot slider").press("Home")
    expect(page.get_by_text("devices in slot 0")).to_be_visible()


def test_events_are_marked_listed_and_stepped_through_by_keyboard(console, visit, played):
    page = visit(f"{console}/run/map?slot=0&events=outage")
    page.locator("#next").press("Enter")
    expect(page.locator("#events")).to_have_text("Station 1 went down.")
    expect(page.get_by_label("slot", exact=True)).to_have_value("8")
    page.keyboard.press("Enter")
    expect(page.get_by_text("There is no later such event")).to_be_visible()

    trace = pd.concat(trace_rows(step).to_pandas() for step in played[1][:9])
    earlier = trace.query("slot < 8 and slice >= 0").groupby("device").last().add_suffix("_before")
    now = trace.query("slot == 8").join(earlier, "device", how="inner")
    moved = now.query("slice >= 0 and (station != station_before or slice != slice_before)")
    dropped = now.query("slice < 0 and slot_before == 7")
    assert len(moved) * len(dropped) > 0
    page.locator("select[name=events]").select_option("")
    expect(page.locator("#events li")).to_have_count(1 + len(moved) + len(dropped))
    for name, devices in (("handover", moved), ("lost service", dropped)):
        assert page.locator(f".map [data-name='{name}']").get_attribute("d").count("M") == len(
            devices
        )
    first = next(moved.query("station != station_before").itertuples())
    page.locator(f"#handoff-{first.device}").press("Enter")
    former = f"slice {first.slice_before} at station {first.station_before}"
    expect(page.locator("#decision")).to_contain_text(f"device {first.device} moved from {former}")


def test_clicking_a_device_explains_its_choice(console, visit, played):
    page, (policy, steps) = visit(f"{console}/run/map?slot=5&background=sinr"), played
    expect(page.locator(".map image")).to_be_visible()
    picture, east_m, north_m = page.locator(".map"), *steps[5].truth.position_m[0, 7]
    side = picture.bounding_box()["width"]
    place = {"x": east_m / 1060, "y": 1 - north_m / 1060}
    picture.click(position={axis: side * (0.03 + at) / 1.06 for axis, at in place.items()})
    expect(page.get_by_label("device to explain")).to_have_value("7")
    expect(page.locator("#decision p")).to_have_text(
        explain_decision(policy, steps[5], 7).plain_sentences
    )
    expect(page.locator(".shapley").first).to_be_visible()


def test_the_best_method_comes_first_at_any_point_of_a_swept_key(console, visit, results):
    page, table = visit(f"{console}/versus/comparison"), load_comparison(results / "versus").results
    page.locator("select[name=at]").select_option(label=f"{SWEPT} = 25")
    for metric, best_is_lowest in (("throughput_mbps", False), ("bytes_sent", True)):
        page.get_by_label("metric").select_option(metric)
        rows = table.query(f"`{SWEPT}` == 25 and method != 'milp'")
        scores = rows.groupby("method")[metric].mean().sort_values(ascending=best_is_lowest)
        expect(page.locator("#scores tbody th")).to_have_text([*scores.index, "milp"])
        expected = [*(words.number(score, 4) for score in scores), "played 1 of 3"]
        expect(page.locator("#scores td:nth-child(2)")).to_contain_text(expected)
        assert "nan" not in page.inner_text("#scores")
    page.get_by_label("metric").select_option("efficiency")
    expect(page.locator("#scores .badge")).to_have_text(["too few episodes"] * 2)


def test_a_lead_has_digits_enough_and_a_verdict():
    assert lead_cell(0.04, 0.003, 0.08) == ["+0.040", "+0.003", "+0.080", "beyond noise"]
    assert lead_cell(-0.03, -0.1, 0.02) == ["-0.03", "-0.10", "+0.02", "within noise"]


def test_the_console_holds_all_of_the_offline_report(console, visit, layout_faults, results):
    page = visit(f"{console}/versus/report", 390)
    report = visit((results / "versus/report.html").as_uri(), 390)
    texts = [each.locator("main section").all_inner_texts() for each in (page, report)]
    assert len(texts[0]) > 20
    assert texts[0] == texts[1]
    assert layout_faults(page) == layout_faults(report) == []


def test_a_step_that_was_dropped_is_played_again_alike(results, scenario, played, monkeypatch):
    monkeypatch.setattr(playback, "MAX_KEPT_LINKS", 200)
    episode = playback.Playback(results / "run", scenario)
    for slot in (9, 2, 3, 11, 0):
        assert (episode.step(slot).outcome.station == played[1][slot].outcome.station).all()
        assert (episode.frame(slot).outcome.slice == played[1][slot].outcome.slice[0]).all()


def test_a_run_that_is_replaced_is_shown_under_its_new_title(
    results, scenario, visit, serve, tmp_path
):
    out = shutil.copytree(results / "run", tmp_path / "again")
    page = visit(f"{serve(out)}/results/again/curves")
    expect(page.locator("h1")).to_have_text("Did fdrl learn?")
    train(plan_run(scenario, {"method": "dac", "slots_per_round": 5}), out, rounds=1, force=True)
    expect(page.locator("h1")).to_have_text("Did dac learn?")
    expect(page.locator("#rounds")).to_have_text("1 of 1")
    expect(page.locator(".origin")).to_contain_text("checkpoint_000000005")
    expect(page.locator(".js-plotly-plot").last.locator(".point")).to_have_count(1)


def test_a_changed_table_of_this_release_is_called_damaged(results, tmp_path):
    for name, file in (("run", "curve.csv"), ("versus", "results.csv")):
        path = shutil.copytree(results / name, tmp_path / name) / file
        path.write_text(path.read_text().replace("1", "7"))
        page = create_app([tmp_path]).test_client().get(f"/results/{name}/").text
        assert f"{file} is not as it was written" in page


@pytest.mark.slow
def test_the_map_shows_what_devices_learnt_beside_the_truth(ray_running, serve, visit, tmp_path):
    scenario = load_scenario("streets", {"devices": 100, "slots": 10})
    train(Run(scenario=scenario), tmp_path / "streets", rounds=2)
    page, shades = visit(f"{serve(tmp_path)}/results/streets/map?slot=3"), []
    for name, caption in (("loss", "True loss"), ("learnt", "the devices' shared map")):
        page.locator("select[name=background]").select_option(name)
        expect(page.locator("#background")).to_contain_text(caption)
        picture = Image.open(urlopen(page.locator(".map image").get_attribute("href")))
        shades.append(np.array(picture.resize((125, 125), Image.NEAREST), float))
    (true, learnt), visited = (each[..., 0] for each in shades), shades[1][..., 3] > 0
    assert 0.05 < visited.mean() < 0.6
    assert np.corrcoef(true[visited], learnt[visited])[0, 1] > 0.8
    assert np.corrcoef(true[::-1][visited], learnt[visited])[0, 1] < 0.5
