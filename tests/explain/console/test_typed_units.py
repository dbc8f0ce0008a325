"""One row, typed with sizes and units, gets one answer however it reaches the model."""

import re

import numpy as np
import pandas as pd
import pytest

from fedslice import load_model
from fedslice.explain.console.app import create_app
from fedslice.explain.latency import words

TYPED = {
    "cpu_limit": "1500m",
    "ram_limit": "2Gi",
    "cpu_usage": "0,5",
    "ram_usage": "550Mi",
    "n": "0.2k",
}
PLAIN = np.array([[1.5, 2048, 0.5, 550 * 2**20, 200]])


def test_the_command_python_the_page_and_the_endpoint_agree(synthetic, fedslice, tmp_path):
    model = load_model(synthetic.folder)
    sla_ms = round(1000 * model.predict(PLAIN)[0])  # where the risk is most sensitive to it
    sla = f"{sla_ms}ms"
    expected = model.predict_table(pd.DataFrame(PLAIN, columns=list(TYPED)), sla=sla_ms / 1000)
    prediction, risk = expected.loc[0, ["prediction", "violation_probability"]]
    assert 0.1 < risk < 0.9

    rows, out = tmp_path / "rows.csv", tmp_path / "out.parquet"
    pd.DataFrame([TYPED]).to_csv(rows, index=False)
    fedslice.run("latency", "predict", synthetic.folder, rows, "--out", out, "--sla", sla)
    client = create_app([synthetic.folder]).test_client()
    for answer in (
        pd.read_parquet(out),
        model.predict_table(pd.DataFrame([TYPED]), sla=sla),
        client.post("/api/predict", json={"rows": [TYPED], "sla": sla}).json,
    ):
        assert answer["prediction"][0] == pytest.approx(prediction)
        assert answer["violation_probability"][0] == pytest.approx(risk)

    form = {f"x.{name}": text for name, text in TYPED.items()} | {"sla": sla}
    page = client.get("/results/synthetic/prediction", query_string=form).text
    shown = dict(re.findall(r'<strong id="(\w+)">([^<]*)', page))
    assert shown["prediction"] == words.amount(prediction, model.schema.target)
    assert shown["risk"] == words.percent(risk)
