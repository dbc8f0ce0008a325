"""The console follows its folders, names them in addresses, and outlives damaged ones."""

import os
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import expect

from fedslice import train_latency
from fedslice.common.folders import claim_folder
from fedslice.explain.console.app import create_app
from fedslice.explain.console.folders import Library
from fedslice.federation.latency.stages import checkpoint

TESTS = Path(__file__).parents[2]
RELEASED = {
    "model": TESTS / "federation/latency/format-1",
    "run": TESTS / "policies/format-1/run",
    "comparison": TESTS / "policies/format-1/comparison",
}


def cut(path):
    path.write_bytes(path.read_bytes()[: -path.stat().st_size // 3])


def cut_lines(path):
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))


def drop_efficiency(path):
    pd.read_csv(path).drop(columns="efficiency").to_csv(path, index=False)


DAMAGE = [
    ("model", "model.json", cut),
    ("model", "weights.safetensors", cut),
    ("model", "summaries.json", Path.unlink),
    ("run", "run.json", cut),
    ("run", "curve.csv", cut),
    ("run", "curve.csv", cut_lines),
    ("run", "curve.csv", drop_efficiency),
    ("run", "checkpoint_000000010/policy.safetensors", cut),
    ("run", "checkpoint_000000010", shutil.rmtree),
    ("comparison", "comparison.json", cut),
    ("comparison", "results.csv", cut),
    ("comparison", "results.csv", cut_lines),
    ("comparison", "results.csv", drop_efficiency),
    ("sweep", "sweep.json", cut),
]


def copy(kind, to):
    if kind == "sweep":
        to.mkdir()
        shutil.copy(TESTS / "policies/format-1/sweep.json", to)
        return to
    return shutil.copytree(RELEASED[kind], to)


def row_of(page, name):
    return page.locator("#results tr", has=page.get_by_role("link", name=name, exact=True))


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """A whole folder of each kind, beside damaged ones."""
    root = tmp_path_factory.mktemp("mixed")
    for kind in (*RELEASED, "sweep"):
        copy(kind, root / kind)
    for number, (kind, file, damage) in enumerate(DAMAGE):
        damage(copy(kind, root / f"damaged-{number}") / file)
    shutil.copytree(TESTS / "federation/latency/format-1-interrupted", root / "interrupted")
    return root


@pytest.mark.parametrize("width", [1400, 390])
def test_the_home_page_lists_every_folder_with_its_state(
    mixed, serve, visit, layout_faults, unreachable, width
):
    page = visit(serve(mixed), width)
    expect(row_of(page, "model")).to_contain_text(
        re.compile(r"latency model\s+20\d\d-.+finished", re.S)
    )
    expect(row_of(page, "comparison").locator(".badge")).to_have_text("finished")
    expect(row_of(page, "run")).to_contain_text("checkpoint_000000010")
    for name in ("interrupted", "sweep"):
        expect(row_of(page, name).locator(".badge")).to_have_text("unfinished")
    for number in range(len(DAMAGE)):
        expect(row_of(page, f"damaged-{number}").locator(".badge")).to_have_text("damaged")
    assert layout_faults(page) == unreachable(page) == []

    page.get_by_role("link", name="damaged-3", exact=True).click()
    expect(page.get_by_role("alert")).to_contain_text("damaged")
    expect(page.locator(".origin")).to_contain_text("damaged-3")
    assert width > 800 or page.locator("nav").bounding_box()["height"] < 120


def test_a_damaged_folder_names_its_cause_and_the_others_are_served(mixed):
    client = create_app([mixed]).test_client()
    for number, (_, file, _) in enumerate(DAMAGE):
        answer = client.get(f"/results/damaged-{number}/")
        problem = re.search(r'class="notice bad"[^>]*>([^<]+)', answer.text)
        assert answer.status_code < 500
        assert "damaged" in problem[1].replace(f"damaged-{number}", ""), file
        assert "All results" in answer.text
        assert " nan" not in answer.text
    for name in (*RELEASED, "sweep"):
        assert client.get(f"/results/{name}/").status_code == 200
    assert "no value for" in client.post("/api/predict", json={"model": "model", "rows": [{}]}).text
    assert "damaged" in client.get("/api/explain?model=damaged-1").json["error"]


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/2/prediction", 404, "There is no page at /2/prediction"),
        ("/results/nobody/prediction", 404, "No result named &#39;nobody&#39;"),
        ("/results/model/map", 404, "model has no page &#39;map&#39;"),
        *(
            (f"/results/model/{page}?slice=nobody", 400, "no slice &#39;nobody&#39;")
            for page in ("slices", "prediction", "what-if", "explanations", "health")
        ),
    ],
)
def test_an_unknown_address_is_a_page_with_the_menu_and_the_cause(mixed, path, status, cause):
    answer = create_app([mixed]).test_client().get(path)
    assert (answer.status_code, answer.mimetype) == (status, "text/html")
    assert cause in answer.text
    assert 'href="/results/comparison/"' in answer.text


def test_open_pages_follow_a_folder_from_empty_to_replaced(serve, visit, tmp_path, synthetic):
    url, out = serve(tmp_path), tmp_path / "mine"
    home = visit(url)
    expect(home.get_by_text("There are no results here yet")).to_be_visible()
    with claim_folder(out, resume=False, force=False):
        expect(row_of(home, "mine").locator(".badge")).to_have_text("running")
        home.get_by_role("link", name="mine", exact=True).click()
        expect(home.locator("h1")).to_have_text("Nothing to show yet")
        shutil.copytree(RELEASED["model"], out, dirs_exist_ok=True)
    expect(home.locator("h1")).to_have_text("Which slices will break the SLA?")
    expect(home.locator(".badge", has_text="running")).to_have_count(0)

    synthetic.model.save(out, force=True)
    expect(home.locator(".origin")).to_contain_text("4 slices, synthetic")
    expect(home.locator("select[name=slice] option")).to_have_count(1 + 4)
    shutil.rmtree(out)
    expect(home.get_by_role("alert")).to_contain_text("No result named 'mine'")


def test_a_bookmark_never_opens_another_folder(tmp_path):
    first, second = tmp_path / "a", tmp_path / "b"
    copy("model", first / "north & south?")
    second.mkdir()
    client = create_app([first, second]).test_client()

    def addresses():
        return re.findall(r'<a id="open-[^"]*" href="([^"]+)', client.get("/").text)

    (bookmark,) = addresses()
    copy("comparison", first / "an earlier name")
    assert "Will it break the SLA" in client.get(f"{bookmark}prediction").text
    copy("comparison", second / "north & south?")
    assert client.get(f"{bookmark}prediction").status_code == 404
    _, by_path, namesake = addresses()
    assert "Which method" in client.get(namesake).text
    shutil.rmtree(second / "north & south?")
    assert "Which slices" in client.get(by_path).text


def test_a_latency_training_shows_its_rounds_and_then_its_model(tenants, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "_SAVE_EVERY_S", 0)
    client, homes = create_app([tmp_path]).test_client(), []
    train_latency(
        tenants[1](seed=0, rows=300),
        target="delay_ms",
        slice_column="tenant",
        rounds=5,
        summaries=False,
        out=tmp_path / "new",
        progress=lambda *_: homes.append(client.get("/").text),
    )
    assert all(">running<" in home for home in homes)
    assert any("3 rounds saved" in home for home in homes)
    assert ">finished<" in client.get("/").text
    assert client.get("/results/new/prediction").status_code == 200


def test_a_checkpoint_may_vanish_while_its_run_is_listed(tmp_path, monkeypatch):
    run = shutil.copytree(RELEASED["run"], tmp_path / "run")
    (old := run / "checkpoint_000000005").mkdir()
    library, scandir = Library([run]), os.scandir
    (entry,) = library.entries()

    def deleting_first(path):
        if str(path).rstrip("/") == str(old):
            old.rmdir()
        return scandir(path)

    monkeypatch.setattr(os, "scandir", deleting_first)
    names = {Path(name).name for name, _, _ in library.snapshot(entry).stamp}
    assert not old.exists()
    assert {"run.json", "policy.safetensors"} <= names
