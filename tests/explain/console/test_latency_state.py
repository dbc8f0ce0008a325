"""What a user carries from page to page, and models with slices, text or no controls."""

import re
import threading

import pytest
import yaml
from playwright.sync_api import expect

from fedslice import advise
from fedslice.explain.console.app import create_app
from fedslice.explain.console.server import open_server
from fedslice.explain.latency import words
from fedslice.explain.latency.report.writing import write_report
from fedslice.federation.latency.sources import Data

PAGES = ("Slices", "Prediction", "What if", "Explanations", "Health")


@pytest.fixture(scope="module")
def plain(train_model, tenants):
    """A model that knows no controls."""
    data = Data(
        files=(tenants[2],), target="delay_ms", features=("sessions", "cpu_limit"), slices=3
    )
    return train_model(data, "plain", rounds=40)


@pytest.fixture(scope="module")
def console(serve, tenants, synthetic, plain):
    return serve(tenants[0].folder, synthetic.folder, plain.folder) + "/results"


def go_to(page, title):
    page.locator("nav").get_by_role("link", name=title, exact=True).click()
    expect(page.locator("nav [aria-current]")).to_have_text(title)


def test_the_slice_is_chosen_once_for_every_page(console, visit, layout_faults, tenants):
    page, explainer = visit(f"{console}/tenants/slices?sla=25", 390), tenants[0].explainer
    page.locator("select[name=slice]").select_option("stadium")
    expect(page.locator("#own-risk")).to_have_text(words.percent(explainer.risks(25)["stadium"]))
    expect(page.locator("#trust [aria-current]")).to_contain_text(
        re.compile("stadium.*at risk", re.S)
    )
    said = ("for stadium", "This is for the slice 'stadium'", "For stadium, on rows", "delay_ms")
    for title, text in zip(PAGES[1:], said, strict=True):
        go_to(page, title)
        expect(page.locator("select[name=slice]")).to_have_value("stadium")
        expect(page.locator("#result")).to_contain_text(text)
        assert layout_faults(page) == []


def test_a_state_survives_a_visit_to_what_if(console, visit):
    page = visit(f"{console}/synthetic/prediction")
    expect(page.locator("#state")).to_contain_text("This state is made up")
    for label, text in (("CPU limit", "1500m"), ("attach requests", "320"), ("CPU used", "0.02")):
        page.get_by_label(label).fill(text)
    page.wait_for_url("**x.cpu_usage=0.02**x.n=320**")
    expect(page.locator("#state")).not_to_contain_text("made up")
    page.locator("#to-what-if").click()
    expect(page.get_by_label("CPU limit (CPUs)", exact=True)).to_have_value("1500m")
    page.get_by_label("attach requests", exact=True).fill("330")
    page.wait_for_url("**x.n=330**")
    go_to(page, "Prediction")
    for label, text in (("CPU limit", "1500m"), ("attach requests", "330"), ("CPU used", "0.02")):
        expect(page.get_by_label(label)).to_have_value(text)


def test_sliders_follow_typed_units_and_prices_in_use_are_open(console, visit):
    page = visit(f"{console}/synthetic/what-if?price.cpu_limit=30&price.ram_limit=0.004")
    expect(page.get_by_label("CPU limit, for 1 CPU")).to_be_visible()
    box, slider = (
        page.get_by_label(f"RAM limit (MiB){end}", exact=True) for end in ("", " slider")
    )
    page.get_by_label("SLA (s)", exact=True).fill("20 s")
    box.fill("4Gi")
    expect(slider).to_have_value(slider.get_attribute("max"))
    expect(page.locator("#advice")).to_contain_text("the SLA of 20 s")
    slider.press("ArrowLeft")
    assert 2048 <= float(box.input_value()) < 4096


def test_a_count_is_advised_in_whole_numbers_and_no_answer_in_words(console, visit, tenants):
    page = visit(f"{console}/tenants/what-if?sla=30&x.cpu_limit=2&x.sessions=100")
    expect(page.locator("#most-load")).to_have_text(re.compile(r"^\d+( or more)?$"))
    expect(page.locator("#advice")).to_contain_text(re.compile(r"sessions up to \d+[.,] "))
    page.get_by_label("SLA (ms)", exact=True).fill("0.1")
    expect(page.locator("#most-load")).to_have_text("No load is safe")


def test_the_advice_is_copied_as_a_patch(console, visit, synthetic):
    page = visit(f"{console}/synthetic/what-if?x.n=250&sla=12&container=amf")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_role("button", name="Copy the patch").press("Enter")
    expect(page.locator("#copy")).to_have_text("Copied")
    patch = yaml.safe_load(page.evaluate("navigator.clipboard.readText()"))
    (container,) = patch["spec"]["template"]["spec"]["containers"]
    cpus, mib = advise(synthetic.model, {"n": 250}, 12).recommendation.values()
    assert container["name"] == "amf"
    assert container["resources"]["limits"] == {
        "cpu": f"{1000 * cpus:.0f}m",
        "memory": f"{mib:.0f}Mi",
    }


def test_a_model_without_controls_says_what_it_needs(console, visit, plain):
    page = visit(f"{console}/plain/what-if")
    expect(page.locator("#result")).to_contain_text("--controls COLUMN,COLUMN --load COLUMN")
    client = create_app([plain.folder]).test_client()
    for name in ("prediction", "explanations"):
        content = client.get(f"/results/plain/{name}").text.partition("<main")[2]
        assert "baseline" in content
        assert not re.search("what.if", content, re.I)


def test_enter_asks_again_when_the_server_is_back(visit, tenants):
    def started(port):
        server = open_server([tenants[0].folder], port=port)
        thread = threading.Thread(target=server.serve_forever)
        thread.start()
        return server, thread

    server, thread = started(0)
    page = visit(f"{server.url}results/tenants/slices")
    page.evaluate("Object.defineProperty(document, 'hidden', { value: true })")  # so it never polls
    server.shutdown()
    thread.join()
    page.get_by_label("SLA (ms)", exact=True).fill("100000")
    expect(page.get_by_role("alert")).to_contain_text("gave no answer")
    server, _ = started(server.port)
    try:
        page.keyboard.press("Enter")
        expect(page.locator("#result")).to_contain_text("0 of 3")
        expect(page.get_by_role("alert")).to_have_count(0)
    finally:
        server.shutdown()


def test_a_swipe_over_a_figure_scrolls_the_page(console, browser):
    phone = {"viewport": {"width": 390, "height": 700}, "has_touch": True, "is_mobile": True}
    with browser.new_context(**phone) as context:
        page = context.new_page()
        page.goto(f"{console}/tenants/what-if")
        figure = page.locator(".js-plotly-plot").first
        figure.evaluate("(plot) => plot.scrollIntoView({ block: 'center' })")
        look = "(plot) => [scrollY, [...plot.layout.yaxis.range]]"
        before, touch = figure.evaluate(look), context.new_cdp_session(page)
        for kind, y in (("Start", 380), ("Move", 350), ("Move", 300), ("Move", 250), ("End", 0)):
            points = [{"x": 220, "y": y}] if y else []
            touch.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
        page.wait_for_function("(y) => scrollY > y + 50", arg=before[0])
        assert figure.evaluate(look)[1] == before[1]
        expect(page.locator(".modebar-btn")).to_have_count(0)


def test_the_report_takes_an_sla_and_shows_slices_and_text(visit, layout_faults, tenants, tmp_path):
    report = write_report(tenants[0].folder, tmp_path, sla="0.02s", slice_name="stadium")
    page = visit(report.html.as_uri(), 390)
    expect(page.locator("#slices")).to_have_text("Slices, at an SLA of 20 ms")
    risk = tenants[0].explainer.risks(20)["stadium"]
    expect(page.locator("#own-risk")).to_have_text(words.percent(risk))
    expect(page.locator(".xtick", has_text="n258").first).to_be_visible()
    assert layout_faults(page) == []
