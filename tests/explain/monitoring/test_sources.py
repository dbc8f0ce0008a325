"""Sources, against a real Prometheus and against servers that misbehave."""

import base64
import socket
import time
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
import yaml

from fedslice import UserError, fetch_latency, monitoring_template, score_latency, train_latency
from fedslice.common.periods import as_seconds, as_unix_time, duration_text
from fedslice.federation.latency.data.source import Source

START = 1_772_409_600  # 2026-03-02
MINUTES = START + 60 * np.arange(30)
PERIOD = {"since": START, "until": int(MINUTES[-1])}
SECRET = "s3cr3t-value"


def container_samples(namespace, pod, requests_per_s):
    labels, seconds = f'container="amf",namespace="{namespace}",pod="{pod}"', MINUTES - START
    values = {
        f"http_request_duration_seconds_count{{{labels}}}": requests_per_s * seconds,
        f"http_request_duration_seconds_sum{{{labels}}}": 0.05 * requests_per_s * seconds,
        f'kube_pod_container_resource_limits{{{labels},resource="cpu"}}': 2,
        f'kube_pod_container_resource_limits{{{labels},resource="memory"}}': 2**30,
        f"container_cpu_usage_seconds_total{{{labels}}}": 0.5 * seconds,
        f"container_memory_working_set_bytes{{{labels}}}": 3e8,
    }
    return {series: (MINUTES, each) for series, each in values.items()}


@pytest.fixture(scope="module")
def server(start_prometheus):
    measured = np.delete(MINUTES, range(10, 20))
    samples = {
        'delay{slice="a"}': (measured, [np.nan, np.inf, *range(2, 20)]),
        'delay{slice="b"}': (MINUTES, 7),
        'users{slice="a",pod="old"}': (measured[:10], 1),
        'users{slice="a",pod="new"}': (measured[10:], 2),
        'users{slice="b",pod="only"}': (MINUTES, 3),
        "node_load": (MINUTES, np.arange(30)),
        "long": (START + np.arange(3000), np.arange(3000)),
        **container_samples("core", "amf-0", 10),
        **container_samples("core", "amf-1", 30),
        **container_samples("edge", "amf-0", 5),
    }
    with start_prometheus(samples, flags=["--query.max-samples=2000"]) as running:
        yield running


def test_series_are_joined_on_slice_and_time_and_a_gap_stays_a_gap(server, source, caplog):
    columns = {"delay": "delay", "users": 'users{pod=~".+"}'}
    path = source(prometheus=server.url, slice_label="slice", columns=columns, **PERIOD)
    table = fetch_latency(path)
    own = table[table["slice"] == "a"]
    assert list(table) == ["time", "slice", "delay", "users"]
    assert [each.timestamp() for each in own["time"]] == [*MINUTES[:10], *MINUTES[20:]]
    np.testing.assert_array_equal(own["delay"], [np.nan, np.nan, *range(2, 20)])
    assert own["users"].tolist() == [1] * 10 + [2] * 10
    assert len(table) == 50
    assert "'delay' has no value in 2 of 50 rows" in caplog.text


def test_a_column_without_the_label_holds_for_every_slice(server, source):
    columns = {"users": "sum by (slice) (last_over_time(users[$step]))", "load": "node_load * $by"}
    keys = {"slice_label": "slice", "columns": columns, "variables": {"by": 2}}
    table = fetch_latency(source(prometheus=server.url, **keys, **PERIOD))
    assert table["load"].tolist() == [(each.timestamp() - START) / 30 for each in table["time"]]
    assert set(table["slice"]) == {"a", "b"}


def test_a_period_with_more_samples_than_the_server_allows_is_read_in_parts(server, source):
    path = source(prometheus=server.url, step="1s", columns={"long": "long"})
    assert fetch_latency(path, since=START, until=START + 4000)["long"].tolist() == [*range(3000)]


def test_the_kubernetes_template_gives_each_namespace_its_pods_mean(server, source):
    keys = yaml.safe_load(monitoring_template("kubernetes")) | {"prometheus": server.url}
    last = fetch_latency(source(**keys), **PERIOD).groupby("namespace").last().drop(columns="time")
    assert last.loc["core"].tolist() == pytest.approx([0.05, 20, 2, 2**30, 0.5, 3e8])
    assert last.loc["edge", "requests_per_second"] == pytest.approx(5)


@pytest.mark.parametrize(
    ("query", "keys", "message"),
    [
        ("sum(", {}, r"column 'x': .* refused the query \(HTTP 400\): .*parse error"),
        ("absent_metric", {}, "column 'x': its query has no data from 2026-03-02T00:00:00Z"),
        ("delay", {}, "several series at once; aggregate them, or name a slice_label"),
        ("node_load", {"slice_label": "slice"}, "no series has the label 'slice'"),
        ("node_load * $typo", {}, r"column 'x': its query uses \$typo"),
        ("node_load", {"step": "1ms", "until": START + 9000}, "the limit is 2,000,000"),
        ("node_load", {"until": START - 1}, "which is not before"),
        ("node_load", {"step": "soon"}, "step: .*'soon' is no duration"),
        ("node_load", {"slice_label": "x"}, "two columns named 'x'"),
    ],
)
def test_a_mistake_is_named(server, source, query, keys, message):
    with pytest.raises(UserError, match=f"source.yaml: .*{message}"):
        fetch_latency(source(prometheus=server.url, columns={"x": query}, **PERIOD | keys))


def test_a_slice_takes_its_own_rows_and_a_remote_one_quotes_no_answer(server, source):
    path = source(prometheus=server.url, slice_label="slice", columns={"x": "delay"}, **PERIOD)
    assert Source("b", path, "edge-site").read().frame["x"].tolist() == [7] * 30
    with pytest.raises(UserError, match="none is named 'c'"):
        Source("c", path).read()

    clash = source(prometheus=server.url, columns={"x": "users + on () users"}, **PERIOD)
    with pytest.raises(UserError, match='pod="only"'):
        Source("b", clash).read()
    with pytest.raises(UserError, match="refused the query") as refusal:
        Source("b", clash, "edge-site").read()
    assert "only" not in str(refusal.value)


def test_a_sources_only_slice_is_taken_under_no_other_name(server, source):
    columns = {"x": 'delay{slice="b"}'}
    path = source(prometheus=server.url, slice_label="slice", columns=columns, **PERIOD)
    assert len(Source("b", path, "edge-site").read()) == 30
    with pytest.raises(UserError, match="by 'slice', and none is named 'a'"):
        train_latency({"a": path}, target="x")
    unlabelled = source(prometheus=server.url, columns=columns, **PERIOD)
    assert len(Source("a", unlabelled, "edge-site").read()) == 30


@pytest.mark.slow
def test_slices_that_are_pinned_to_a_node_fetch_there(server, source, ray_running, tmp_path):
    import ray

    node = next(name for name in ray.cluster_resources() if name.startswith("node:"))
    keys = yaml.safe_load(monitoring_template("kubernetes")) | {"prometheus": server.url}
    source(**keys | PERIOD)
    slices = [{"name": name, "path": "source.yaml", "resource": node} for name in ("core", "edge")]
    model = train_latency(
        federation_file=source("federation.yaml", slices=slices),
        target="latency",
        features=["requests_per_second"],
        rounds=2,
        allow_few_slices=True,
        summaries=False,
    )
    assert [(each.name, each.rows) for each in model.trust] == [("core", 29), ("edge", 29)]
    assert model.histograms[0].span == pytest.approx((5, 20), rel=0.01)


def answer_with(**more):
    result = [{"metric": {}, "values": [[START, "1.5"]]}]
    return 200, {"status": "success", "data": {"resultType": "matrix", "result": result}, **more}


def test_secrets_are_sent_and_never_said(web_server, source, tmp_path, monkeypatch, caplog):
    sent = []

    def echo(request, form):
        sent.append((request.headers["Authorization"], request.headers["X-Scope-OrgID"]))
        if form["query"] == "bad()":
            return 400, {"status": "error", "error": f"no such user: {sent[-1][0]}"}
        return answer_with(warnings=[f"partial answer for {sent[-1][0]}"])

    monkeypatch.setenv("TOKEN", SECRET)
    (tmp_path / "password").write_text(f"{SECRET}\n")
    basic = base64.b64encode(f"me:{SECRET}".encode()).decode()
    keys = {"prometheus": web_server(echo), "headers": {"X-Scope-OrgID": "core"}, **PERIOD}
    for auth, header in [
        ({"token_env": "TOKEN"}, f"Bearer {SECRET}"),
        ({"username": "me", "password_file": "password"}, f"Basic {basic}"),
    ]:
        assert fetch_latency(source(auth=auth, columns={"x": "x()"}, **keys))["x"].item() == 1.5
        assert sent[-1] == (header, "core")
        with pytest.raises(UserError, match=r"no such user: \w+ \*\*\*$"):
            fetch_latency(source(auth=auth, columns={"x": "bad()"}, **keys))
    assert "warns: partial answer for Bearer ***" in caplog.text
    assert SECRET not in caplog.text


@pytest.mark.parametrize(
    "keys",
    [
        {"prometheus": f"http://me:{SECRET}@127.0.0.1"},
        {"prometheus": f"http://127.0.0.1/?token={SECRET}"},
        {"auth": {"token": SECRET}},
        {"auth": {"token_env": SECRET}},
        {"auth": {"token_file": SECRET}},
        {"auth": {"token_env": "TWO_LINES"}},
        {"headers": {"Authorization": SECRET}},
    ],
)
def test_a_secret_in_the_wrong_place_is_refused_and_not_repeated(
    web_server, source, monkeypatch, keys
):
    monkeypatch.setenv("TWO_LINES", f"{SECRET}\nmore")
    keys = {"prometheus": web_server(lambda *_: answer_with()), "columns": {"x": "x()"}} | keys
    with pytest.raises(UserError, match="auth") as refusal:
        fetch_latency(source(**keys))
    assert SECRET not in str(refusal.value)
    assert SECRET not in str(refusal.value.__cause__)


def trickle(request, form):
    request.send_response(200)
    request.end_headers()
    with suppress(ConnectionError):
        for _ in range(200):
            request.wfile.write(b" ")
            time.sleep(0.05)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda *_: (401, "no"), r"refused access \(HTTP 401\)"),
        (lambda *_: (302, ""), "HTTP 302, and not as Prometheus's API does"),
        (lambda *_: (200, "<html>Log in</html>"), "HTTP 200, and not as Prometheus's API does"),
        (lambda *_: (200, {"status": "success", "data": []}), "not as Prometheus's API does"),
        (lambda *_: (503, {"status": "error", "error": "query timed out"}), "query timed out"),
        (lambda *_: None, "cannot be reached"),
        (lambda *_: time.sleep(1), "did not answer within 300ms"),
        (trickle, "did not answer within 300ms"),
    ],
)
def test_a_server_that_fails_is_reported(web_server, source, tmp_path, answer, message):
    timeout = "300ms" if "within" in message else "1m"
    path = source(prometheus=web_server(answer), columns={"x": "x()"}, timeout=timeout)
    with pytest.raises(UserError, match=message):
        fetch_latency(path, out=tmp_path / "rows.parquet")
    assert not (tmp_path / "rows.parquet").exists()


def test_a_server_that_is_down_is_reported(source):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        path = source(prometheus=f"http://127.0.0.1:{unused.getsockname()[1]}", columns={"x": "x"})
        with pytest.raises(UserError, match="cannot be reached: Connection refused"):
            fetch_latency(path)


def test_grafanas_exports_are_joined_at_the_coarser_step_in_their_units(source, tmp_path):
    (tmp_path / "delay.csv").write_text(
        '\ufeffsep=,\n"Time","a (north)","b"\n'
        "2026-03-02 00:00:00,19.5 ms,1.2 s\n2026-03-02 00:00:30,undefined,900 ms\n"
        "2026-03-02 00:01:00,21 ms,800 ms\n"
    )
    (tmp_path / "users.csv").write_text(
        '"Time","users{job=""x"", slice=""b""}","{slice=""a (north)""}"\n'
        + "".join(f"{(START + 15 * step) * 1000},{step},{10 + step}\n" for step in range(4))
    )
    path = source(grafana={"delay": "delay.csv", "users": "users.csv"}, slice_label="slice")
    expected = {
        "time": pd.to_datetime(START + np.repeat([0, 30, 60], 2), unit="s", utc=True),
        "slice": ["a (north)", "b"] * 3,
        "delay (ms)": [19.5, 1200, np.nan, 900, 21, 800],
        "users": [10, 0, 12, 2, np.nan, np.nan],
    }
    pd.testing.assert_frame_equal(fetch_latency(path), pd.DataFrame(expected), check_dtype=False)
    assert len(fetch_latency(path, since="2026-03-02 00:00:30")) == 4
    with pytest.raises(UserError, match=r"delay\.csv has 2 series"):
        fetch_latency(source(grafana={"delay": "delay.csv"}))


def test_durations_and_moments_are_read_as_prometheus_and_grafana_write_them():
    assert [as_seconds("x", each) for each in ("500ms", "1h30m", "5min", 15)] == [
        0.5,
        5400,
        300,
        15,
    ]
    assert [duration_text(each) for each in (0.2, 90, 120, 86_400)] == ["200ms", "90s", "2m", "1d"]
    for moment in ("2d", "now-48h", "2026-03-02", "2026-03-02T01:00:00+01:00", START):
        assert as_unix_time("x", moment, START + 2 * 86_400) == START
    for wrong in ("7", "yesterday", "-1d", START * 1000):
        with pytest.raises(UserError, match="neither a time"):
            as_unix_time("x", wrong, START)


@pytest.mark.slow
def test_the_amf_rows_come_back_exactly_and_train_as_the_file_does(
    start_prometheus, source, real_data
):
    file = pd.read_csv(real_data("amf/amf-performance.csv"))
    rows = file.assign(ram_limit=file["ram_limit"].str.removesuffix("M").astype(float))
    names = ["cpu_limit", "ram_limit", "cpu_usage", "ram_usage", "n", "mean"]
    first, last = rows["time"].agg(["min", "max"]).tolist()
    options = {"preset": "amf", "rounds": 50, "summaries": False}
    assert (last - first) / 10 > 13 * 11_000
    with start_prometheus({f"amf_{name}": (rows["time"], rows[name]) for name in names}) as server:
        columns = {name: f"amf_{name}" for name in names}
        path = source(prometheus=server.url, step="10s", columns=columns, since=first, until=last)
        fetched = fetch_latency(path)
        last_day = train_latency(path, since=last - 86_400, **options)
        assert score_latency(last_day, path, since=last - 86_400).rows > 1000

    assert [each.timestamp() for each in fetched["time"]] == rows["time"].tolist()
    np.testing.assert_array_equal(fetched[names], rows[names])
    assert train_latency(fetched, **options).errors == train_latency(file, **options).errors
    assert last_day.errors == train_latency(file[file["time"] >= last - 86_400], **options).errors
