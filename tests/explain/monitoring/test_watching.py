"""The watcher and the alert rules. Unknown must never pass for safe."""

import math
import subprocess
import threading
import time

import numpy as np
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from fedslice import Watcher, monitoring_template
from fedslice.federation.latency.synthetic import true_latency_s

ROW = {"cpu_limit": 2, "ram_limit": 2048, "cpu_usage": 0.6, "ram_usage": 5e8, "n": 100}


class Cluster:
    """Answers range queries for two tenants that run at `row`, as Prometheus would."""

    def __init__(self):
        self.row, self.slowdown, self.is_up, self.lag_s = dict(ROW), 1, True, 0
        self.running = threading.Event()
        self.running.set()

    def __call__(self, request, form):
        self.running.wait(60)
        if not self.is_up:
            return 502, "Bad gateway"
        start, end, step = (float(form[key]) for key in ("start", "end", "step"))
        latency = true_latency_s(
            *(np.array(self.row[key]) for key in ("cpu_limit", "ram_limit", "n"))
        )
        value = (self.row | {"mean": 1e6 * latency * self.slowdown})[form["query"].strip("()")]
        points = [[at, str(value)] for at in np.arange(start, end - self.lag_s + 1, step).tolist()]
        result = [{"metric": {"tenant": name}, "values": points} for name in ("east", "north")]
        return 200, {"status": "success", "data": {"result": result}}


@pytest.fixture
def watched(model, web_server, source):
    cluster, columns = Cluster(), {name: f"({name})" for name in (*ROW, "mean")}
    path = source(prometheus=web_server(cluster), slice_label="tenant", columns=columns, sla="6s")
    return cluster, Watcher(model, path)


def scraped(watcher, slice_name="north"):
    families = text_string_to_metric_families(watcher.metrics())
    return {
        sample.name.removeprefix("fedslice_"): sample.value
        for family in families
        for sample in family.samples
        if sample.labels.get("slice", slice_name) == slice_name
    }


def is_unknown(metrics):
    return all(math.isnan(metrics[name]) for name in ("prediction", "risk", "headroom", "coverage"))


def test_the_metrics_are_the_models_answers_for_the_newest_row(watched, model):
    cluster, watcher = watched
    assert is_unknown(scraped(watcher))
    assert scraped(watcher)["source_up"] == 0
    for load, at_risk in ((100, False), (300, True)):
        cluster.row["n"] = load
        assert watcher.poll().problem is None
        metrics, answers = scraped(watcher), model.predict_table(cluster.row, 6, "north").iloc[0]
        assert metrics["prediction"] == pytest.approx(answers["prediction"], rel=1e-4)
        assert metrics["risk"] == pytest.approx(answers["violation_probability"], abs=1e-4)
        assert metrics["headroom"] == answers["headroom"]
        assert (metrics["risk"] > 0.5) == (metrics["headroom"] < 0) == at_risk
        assert (metrics["coverage"], metrics["source_up"], metrics["model_stale"]) == (1, 1, 0)
        assert metrics["data_age_seconds"] < 180


def test_a_slice_without_rows_or_with_old_ones_is_unknown(watched):
    cluster, watcher = watched
    cluster.lag_s = 600
    watcher.poll()
    assert is_unknown(scraped(watcher))
    assert 600 <= scraped(watcher)["data_age_seconds"] < 780
    assert is_unknown(scraped(watcher, "south"))
    assert scraped(watcher, "south")["data_age_seconds"] == math.inf


def test_a_stale_model_or_a_row_out_of_range_vouches_for_nothing(watched):
    cluster, watcher = watched
    cluster.slowdown = 2
    stale = watcher.poll().slices["north"]
    assert (stale.stale, stale.coverage) == (True, 0)
    assert np.isnan([stale.risk, stale.headroom]).all()

    cluster.slowdown, cluster.row["cpu_limit"] = 1, 64
    unmeasured = watcher.poll().slices["north"]
    assert unmeasured.in_range is False
    assert np.isnan([unmeasured.risk, unmeasured.headroom]).all()


def test_the_data_ages_while_the_source_fails_or_hangs(watched, monkeypatch, eventually):
    cluster, watcher = watched
    watcher.poll()
    cluster.is_up = False
    assert "HTTP 502" in watcher.poll().problem
    assert not is_unknown(scraped(watcher))

    cluster.is_up = True
    cluster.running.clear()
    with watcher:
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda now=time.time: now() + 3600)
            assert is_unknown(scraped(watcher))
            assert scraped(watcher)["data_age_seconds"] > 3600
        cluster.running.set()
        eventually(lambda: scraped(watcher)["source_up"])
    assert not is_unknown(scraped(watcher))


@pytest.mark.usefixtures("start_prometheus")
def test_each_shipped_rule_fires_on_its_cause_alone(tmp_path):
    healthy = {"risk": 0.01, "headroom": 50, "model_stale": 0, "source_up": 1}
    causes = {
        "none": healthy,
        "SliceSlaAtRisk": healthy | {"risk": 0.9},
        "SliceOutOfHeadroom": healthy | {"headroom": -10},
        "SliceRiskUnknown": healthy | {"risk": "NaN", "headroom": "NaN"},
        "LatencyModelStale": healthy | {"model_stale": 1},
        "LatencySourceDown": healthy | {"source_up": 0},
        "LatencyWatcherDown": {},
    }
    tests = [
        {
            "input_series": [
                {"series": f"fedslice_{name}", "values": f"{value} " * 41}
                for name, value in values.items()
            ],
            "promql_expr_test": [
                {
                    "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                    "eval_time": "40m",
                    "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1}]
                    * (alert != "none"),
                }
            ],
            "interval": "1m",
        }
        for alert, values in causes.items()
    ]
    (tmp_path / "alerts.yaml").write_text(monitoring_template("alerts"))
    (tmp_path / "test.yaml").write_text(
        yaml.safe_dump({"rule_files": ["alerts.yaml"], "tests": tests})
    )
    subprocess.run(["promtool", "test", "rules", "test.yaml"], cwd=tmp_path, check=True)
