"""The console's latency pages and the report, in a real browser."""

import csv
import re
from urllib.parse import quote

import numpy as np
import pytest
from playwright.sync_api import expect

from fedslice.explain.latency import words
from fedslice.explain.latency.advice import advise
from fedslice.explain.latency.report.writing import write_report

PAGES = ("slices", "prediction", "what-if", "explanations")


@pytest.fixture(scope="module")
def console(serve, synthetic, hostile):
    return serve(synthetic.folder, hostile[0].folder)


def open_every_tab(page):
    for tab in page.get_by_role("tab").all():
        tab.dispatch_event("click")
    expect(page.locator(".figure:not(.js-plotly-plot)")).to_have_count(0)


@pytest.mark.parametrize("width", [1400, 390])
@pytest.mark.parametrize("name", PAGES)
def test_each_page_is_drawn_cleanly_and_labelled_synthetic(
    console, visit, layout_faults, unreachable, name, width
):
    page = visit(f"{console}/results/synthetic/{name}", width)
    expect(page.locator(".js-plotly-plot").first).to_be_visible()
    expect(page.locator(".synthetic")).to_be_visible()
    assert layout_faults(page) == []
    assert unreachable(page) == []


def test_slices_are_listed_by_risk_and_the_sla_follows_the_user(console, visit, synthetic):
    page = visit(f"{console}/results/synthetic/")
    page.get_by_label("SLA (s)", exact=True).fill("12")
    name, risk = next(iter(synthetic.explainer.risks(12).items()))
    expected = re.compile(rf"{name}\s+{words.percent(risk)}")
    expect(page.locator("#trust tbody tr").first).to_contain_text(expected)
    page.wait_for_url("**sla=12")
    page.get_by_role("link", name="What if").first.click()
    expect(page.get_by_label("SLA (s)", exact=True)).to_have_value("12")


def test_a_prediction_follows_the_form_and_recovers_from_a_typo(console, visit, synthetic):
    page, row = (
        visit(f"{console}/results/synthetic/prediction"),
        synthetic.explainer.example_row.copy(),
    )
    page.get_by_label("attach requests").fill("many")
    expect(page.get_by_role("alert")).to_have_text("attach requests: 'many' is not a number")
    page.get_by_label("attach requests").fill("450")
    row[-1] = 450
    expected = words.amount(synthetic.model.predict(row[None])[0], synthetic.model.schema.target)
    expect(page.locator("#prediction")).to_have_text(expected)
    expect(page.locator(".sentence")).to_contain_text("attach requests at 450 adds")
    expect(page.locator(".js-plotly-plot")).to_have_count(3)
    page.get_by_label("attach requests").fill("9000")
    expect(page.get_by_text("Nothing like this was measured")).to_be_visible()


def test_what_if_answers_from_the_sizing_model_and_applies_advice(console, visit, synthetic):
    model = synthetic.model
    page = visit(
        f"{console}/results/synthetic/what-if?x.cpu_limit=2&x.ram_limit=2048&x.n=250&sla=12"
    )
    expect(page.locator("#verdict")).to_have_text("Meets the SLA")
    page.get_by_label("CPU limit (CPUs) slider").press("Home")
    median = model.sizing.predict(np.array([[0.5, 2048, 250]]))[0]
    expect(page.locator("#prediction")).to_have_text(words.amount(median, model.schema.target))
    expect(page.locator("#verdict")).to_have_text("Breaks the SLA")

    page.get_by_text("Prices and container").click()
    page.get_by_label("CPU limit, for 1 CPU").fill("30")
    expect(page.get_by_role("alert")).to_contain_text("give RAM limit a price")
    page.get_by_label("RAM limit, for 1 MiB").fill("0.004")
    advice = advise(model, {"n": 250}, 12, {"cpu_limit": 30, "ram_limit": 0.004})
    expect(page.locator("#advice")).to_have_text(advice.reason)
    page.get_by_role("link", name="Try these limits").click()
    expect(page.locator("#verdict")).to_have_text("Meets the SLA")

    page.get_by_label("attach requests", exact=True).fill("9000")
    expect(page.locator("#verdict")).to_have_text("Not measured")
    expect(page.locator("#prediction, #try, #patch")).to_have_count(0)


def test_explanations_show_agreement_and_both_rule_tables(console, visit, synthetic):
    page = visit(f"{console}/results/synthetic/explanations")
    expect(page.locator("#agreement")).to_contain_text(
        "All four methods rank attach requests first"
    )
    expect(page.locator(".rule:visible")).to_have_count(len(synthetic.findings.rules.terms))
    open_every_tab(page)
    unfiltered = [term for term in synthetic.findings.unfiltered_rules.terms if term.coefficient]
    expect(page.locator(".rule:visible")).to_have_count(len(unfiltered))


@pytest.mark.parametrize("width", [1400, 390])
def test_the_report_opens_offline(visit, layout_faults, synthetic, tmp_path, width):
    page = visit(write_report(synthetic.folder, tmp_path).html.as_uri(), width)
    expect(page.locator(".synthetic")).to_be_visible()
    assert page.locator(".js-plotly-plot").count() == 14
    assert layout_faults(page) == []


@pytest.mark.parametrize("name", [*PAGES, "report"])
def test_hostile_names_stay_text(console, visit, hostile, tmp_path, name):
    trained, names, file = hostile
    if name == "report":
        page = visit(write_report(trained.folder, tmp_path, rows=file).html.as_uri())
    else:
        page = visit(f"{console}/results/{quote(trained.folder.name)}/{name}")
    open_every_tab(page)
    assert page.evaluate("window.hacked") is None
    expect(page.locator("img, a[href='/x'], svg a")).to_have_count(0)
    for text in (names.script, names.formula):
        assert text in page.locator("main").inner_text()
    drawn = " ".join(page.locator(".figure text").all_text_contents())
    assert names.image in drawn


def test_typed_text_stays_text(console, visit, hostile):
    page = visit(f"{console}/results/synthetic/what-if?sla={hostile[1].image}")
    expect(page.get_by_role("alert")).to_contain_text(hostile[1].image)
    expect(page.locator("img")).to_have_count(0)


def test_hostile_names_stay_text_in_predictions(cli, hostile, tmp_path):
    trained, names, file = hostile
    cli.run("latency", "predict", trained.folder, file, "--out", tmp_path / "out.csv")
    cells = {
        cell for row in csv.reader((tmp_path / "out.csv").read_text().splitlines()) for cell in row
    }
    assert f"'{names.formula}" in cells
    assert not any(cell.startswith("=") for cell in cells)


def test_the_layout_check_notices_labels_that_collide(console, visit, layout_faults):
    page = visit(f"{console}/results/synthetic/what-if", 390)
    crowded = {"xaxis.dtick": 10, "xaxis.tickangle": 0}
    page.locator(".figure").first.evaluate(
        "(plot, change) => Plotly.relayout(plot, change) && 0", crowded
    )
    assert any("lies on" in fault for fault in layout_faults(page))
