import io
import json

import numpy as np
import pytest

from fedslice.explain.console.app import create_app
from fedslice.explain.latency.advice import advise

ROW = {"cpu_limit": 1, "RAM limit": "2Gi", "cpu_usage": 0.4, "ram_usage": 7e8, "n": 200}
ARRAY = np.array([[1, 2048, 0.4, 7e8, 200]])


@pytest.fixture(scope="module")
def client(synthetic):
    return create_app([synthetic.folder]).test_client()


def test_predict(client, synthetic):
    answer = client.post("/api/predict", json={"rows": [ROW, ROW | {"n": 9000}], "sla": 1}).json
    assert answer["prediction"][0] == pytest.approx(synthetic.model.predict(ARRAY)[0], rel=1e-5)
    assert answer["lower"][0] < answer["prediction"][0] < answer["upper"][0]
    assert answer["in_range"] == [True, False]
    assert answer["violation_probability"][0] > 0.95
    assert (answer["unit"], answer["synthetic"]) == ("s", True)


def test_explain(client):
    answer = client.post("/api/explain", json={"rows": [ROW]}).json
    shap = answer["shap"]
    assert shap["base"] + sum(shap["values"][0]) == pytest.approx(shap["predictions"][0], rel=1e-4)
    assert answer["sentences"][0].startswith("The predicted mean registration time is")
    assert answer["lime"]["effects"][0][-1] > 0
    assert client.get("/api/explain").json["rank"]["shap"]["n"] == 1


def test_advise(client, synthetic):
    answer = client.post("/api/advise", json={"given": {"n": 300}, "sla": 20}).json
    assert answer["recommendation"] == advise(synthetic.model, {"n": 300}, 20).recommendation


@pytest.mark.parametrize(
    ("path", "body", "message"),
    [
        ("predict", {"rows": [ROW, {"n": 1}]}, "rows.1: no value for cpu_limit"),
        ("predict", {"rows": [ROW | {"n": "many"}]}, "rows.0: n: 'many' is not a number"),
        ("predict", {"rows": [ROW | {"n": True}]}, "rows.0.n"),
        ("predict", {"rows": [ROW | {"n": float("nan")}]}, "rows.0.n"),
        ("predict", {"rows": [ROW | {"n": 1e300}]}, "past the limit"),
        ("predict", {"rows": []}, "at least 1"),
        ("predict", {"rows": [ROW], "slice": "nobody"}, "no slice 'nobody'"),
        ("predict", {"rows": [ROW], "model": "other"}, "synthetic"),
        ("predict", {"rows": [ROW], "slo": 1}, "slo: unknown key"),
        ("explain", {"rows": [ROW] * 101}, "at most 100"),
        ("advise", {"given": {"n": 1}}, "sla"),
        ("advise", [1], "object"),
    ],
)
def test_bad_questions_get_400_and_the_cause(client, path, body, message):
    answer = client.post(f"/api/{path}", json=body)
    assert answer.status_code == 400
    assert message in answer.json["error"]


def test_broken_and_oversized_bodies(client):
    assert "Invalid JSON" in client.post("/api/predict", data=b"{\xff").json["error"]
    answer = client.post("/api/predict", data=b" " * (2**21 + 1))
    assert (answer.status_code, answer.json["error"]) == (413, "a request may hold at most 2 MiB")


@pytest.mark.parametrize(("size", "status"), [(2**21, 200), (2**21 + 1, 413), (2**22, 413)])
def test_a_chunked_body_has_the_same_limit(client, size, status):
    body = io.BytesIO(json.dumps({"rows": [ROW]}).encode().ljust(size))
    chunked = {"wsgi.input": body, "wsgi.input_terminated": True}
    assert client.post("/api/predict", environ_overrides=chunked).status_code == status


def test_one_of_several_models_must_be_named(synthetic, hostile):
    client = create_app([hostile[0].folder, synthetic.folder]).test_client()
    assert client.post("/api/predict", json={"rows": [ROW]}).status_code == 400
    assert (
        client.post("/api/predict", json={"rows": [ROW], "model": "synthetic"}).status_code == 200
    )
