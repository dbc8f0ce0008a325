import json
import socket
import subprocess
import sys
from urllib.request import urlopen

import numpy as np
import pandas as pd
import pytest

from fedslice.common.errors import UserError
from fedslice.explain.latency.report import writing as report


@pytest.fixture
def rows_file(synthetic_file, tmp_path):
    frame = pd.read_csv(synthetic_file).head(12)
    frame.loc[3, "cpu_usage"] = None
    frame.to_csv(tmp_path / "rows.csv", index=False)
    return tmp_path / "rows.csv"


def test_explain_writes_the_report_and_its_numbers(fedslice, synthetic, rows_file, tmp_path):
    done = fedslice.run(
        "latency", "explain", synthetic.folder, rows_file, "--out", tmp_path / "out"
    )
    assert "synthetic" in done.stdout
    assert "a cell is empty: 1" in done.stderr
    assert "Synthetic data" in (tmp_path / "out/report.html").read_text()

    content = json.loads((tmp_path / "out/explanations.json").read_text())
    assert content["synthetic"] is True
    assert list(content["importance"]) == ["shap", "lime", "rulefit", "pdp"]
    assert {"rule", "type", "coefficient", "support", "importance"} <= content["rules"][0].keys()
    shap = content["shap"]
    values, predictions = np.array(shap["values"], float), np.array(shap["predictions"], float)
    assert values.shape == (12, len(shap["features"]))
    assert np.flatnonzero(np.isnan(predictions)).tolist() == [3]
    np.testing.assert_allclose(shap["base"] + values.sum(axis=1), predictions, atol=1e-3)


def test_explain_overwrites_only_when_forced(cli, synthetic, tmp_path):
    arguments = ("latency", "explain", synthetic.folder, "--out", tmp_path)
    cli.run(*arguments)
    assert "--force" in cli.error(*arguments)
    assert cli.json(*arguments, "--force")["html"] == str(tmp_path / "report.html")
    assert "shap" not in json.loads((tmp_path / "explanations.json").read_text())


def test_an_untidy_file_explains_as_a_clean_one(synthetic, rows_file, tmp_path):
    frame = pd.read_csv(rows_file).iloc[:, ::-1].rename(columns=str.upper)
    untidy = tmp_path / "untidy.csv"
    untidy.write_text("\ufeffExport\r\n\r\n" + frame.to_csv(sep=";", decimal=",", index=False))
    clean, other = (
        report.write_report(synthetic.folder, tmp_path / file.stem, rows=file).json.read_text()
        for file in (rows_file, untidy)
    )
    assert clean == other


def test_unusable_rows_are_refused_and_nothing_is_written(synthetic, rows_file, monkeypatch):
    out = rows_file.parent / "out"
    monkeypatch.setattr(report, "MAX_COALITIONS", 320)
    with pytest.raises(UserError, match="12 rows; this model explains 10 at a time"):
        report.write_report(synthetic.folder, out, rows=rows_file)
    pd.read_csv(rows_file).iloc[3:4].to_csv(rows_file, index=False)
    with pytest.raises(UserError, match="has an empty cell"):
        report.write_report(synthetic.folder, out, rows=rows_file)
    assert not out.exists()


def test_advise(fedslice, cli, synthetic):
    command = ("latency", "advise", synthetic.folder)
    advice = fedslice.json(*command, "--given", "n=300", "--sla", 20)
    assert advice["recommendation"].keys() == {"cpu_limit", "ram_limit"}
    assert advice["upper"] <= 20
    assert advice["synthetic"] is True
    assert cli.json(*command, "--given", "n=300", "--sla", 0.1)["recommendation"] is None
    capacity = cli.run(*command, "--given", "cpu_limit=1,5,ram_limit=2Gi", "--sla", 20).stdout
    assert "1.5 CPUs and RAM limit at 2,048 MiB, the SLA of 20 s holds for" in capacity
    assert "NAME=VALUE" in cli.error(*command, "--given", "300", "--sla", 20)


def test_explaining_imports_neither_ray_nor_torch(synthetic, tmp_path):
    script = f"""
import sys
from pathlib import Path
from fedslice.explain.console.app import create_app
from fedslice.explain.latency.report.writing import write_report
write_report(Path({str(synthetic.folder)!r}), Path({str(tmp_path)!r}))
client = create_app([Path({str(synthetic.folder)!r})]).test_client()
assert client.get("/results/synthetic/what-if").status_code == 200
assert not {{"ray", "torch"}} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_serve_listens_on_loopback(fedslice, synthetic):
    command = [fedslice.path, "serve", synthetic.folder.parent, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = next(word for word in server.stdout.readline().split() if "://" in word)
            assert url.startswith("http://127.0.0.1:")
            with urlopen(f"{url}results/synthetic/") as answer:
                assert b"Which slices will break the SLA?" in answer.read()
                assert answer.headers["Server"] == "waitress"
        finally:
            server.terminate()


def test_serve_names_a_wrong_folder_and_a_taken_port(fedslice, cli, synthetic, tmp_path):
    assert "is not a folder" in cli.error("serve", tmp_path / "mistyped")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"127.0.0.1:{port}" in fedslice.error("serve", synthetic.folder, "--port", port)
