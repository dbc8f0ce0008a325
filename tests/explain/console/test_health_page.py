"""The health page, for a file that is dropped in and for a watched source."""

import io
import time

import pandas as pd
import pytest
import requests
from playwright.sync_api import expect

from fedslice import score_latency
from fedslice.explain.console.app import create_app
from fedslice.explain.latency import words
from fedslice.explain.monitoring import watcher

DROP = """([name, text]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([text], name));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


@pytest.fixture(scope="module")
def week(tenants):
    """New rows in which one slice has become twice as slow."""
    rows = tenants[1](seed=1, rows=900)
    rows.loc[rows["tenant"] == "factory", "delay_ms"] *= 2
    return rows.assign(time=pd.date_range("2026-03-02", periods=900, freq="5min", tz="UTC"))


@pytest.mark.parametrize("width", [1400, 390])
def test_a_dropped_file_is_scored_by_slice(
    serve, visit, layout_faults, unreachable, tenants, week, width
):
    model = tenants[0].model
    page = visit(f"{serve(tenants[0].folder)}/results/tenants/health?sla=25", width)
    page.evaluate(DROP, ["week.csv", week.to_csv(index=False)])
    score = score_latency(model, week, 25)
    expect(page.locator("#verdict")).to_have_text("Stale")
    expect(page.locator("#mae")).to_have_text(words.amount(score.mae, model.schema.target))
    expect(page.locator("#by-slice .badge")).to_have_text(["stale", "not stale", "not stale"])
    expect(page.locator("#by-day tbody tr")).to_have_count(4)
    expect(page.locator(".js-plotly-plot")).to_have_count(3)
    assert layout_faults(page) == unreachable(page) == []

    page.locator("select[name=slice]").select_option("hospital")
    expect(page.locator("#verdict")).to_have_text("Not stale")
    drawn = page.locator(".js-plotly-plot").evaluate("(plot) => plot.data[1].y")
    own = score.slices["hospital"]
    assert pd.Series(drawn, dtype=float).mean() / 100 == pytest.approx(own.risk, abs=0.02)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("few.csv", b"sessions,delay_ms\n1,2\n", "few.csv"),
        ("empty.csv", b"", "empty.csv"),
        (
            "source.yaml",
            b"prometheus: http://127.0.0.1:1\nstep: 1m\ncolumns: {a: up}\n",
            "source.yaml",
        ),
    ],
)
def test_a_wrong_file_is_named_and_is_never_taken_for_a_source(
    tenants, monkeypatch, name, content, cause
):
    monkeypatch.setattr(requests.Session, "send", lambda *_, **__: pytest.fail("it called out"))
    client = create_app([tenants[0].folder]).test_client()
    answer = client.post("/results/tenants/health", data={"file": (io.BytesIO(content), name)})
    assert answer.status_code == 400
    assert cause in answer.text.partition('role="alert"')[2]


def test_the_watched_source_is_shown_and_old_data_is_never_safe(
    serve, visit, layout_faults, tenants, tmp_path, monkeypatch
):
    rows = tenants[1](seed=2, rows=300).assign(sessions=20, cpu_limit=4, cpu_usage=0.05)
    ago = pd.to_timedelta(range(299, -1, -1), "s")
    rows["time"] = pd.Timestamp(time.time(), unit="s", tz="UTC") - ago
    rows.loc[rows["tenant"] == "stadium", "time"] -= pd.Timedelta(hours=3)
    monkeypatch.setattr(watcher, "read_source", lambda *_: rows.drop(columns="delay_ms"))
    source = tmp_path / "source.yaml"
    source.write_text(
        "prometheus: http://127.0.0.1:1\nstep: 5m\nslice_label: tenant\ncolumns: {a: up}\n"
    )
    url = serve(tenants[0].folder, watch=source, sla="100ms", every="1s")

    page = visit(f"{url}/results/tenants/health", 390)
    expect(page.locator("#now td:nth-child(2) .badge")).to_have_text(["safe", "safe", "unknown"])
    expect(page.locator("#now tr", has_text="stadium")).to_contain_text("3 h")
    assert layout_faults(page) == []
    assert 'fedslice_risk{slice="stadium"} NaN' in page.request.get(f"{url}/metrics").text()
