"""Every argument that takes a path reads it alike, and an output is in the format of its name."""

from pathlib import Path

import pandas as pd
import pytest

import fedslice
from fedslice import UserError
from fedslice.common.tables import read_table, write_table
from fedslice.federation.latency.sources import Data
from fedslice.federation.latency.synthetic import write_synthetic_amf

MODEL = Path(__file__).parents[1] / "federation/latency/format-1"
SMALL = {"devices": 3, "slots": 2}
TAKERS = {
    "read_table": read_table,
    "write_table": lambda path: write_table(pd.DataFrame({"a": [1]}), path),
    "load_model": lambda path: fedslice.load_model(path),
    "predict": lambda path: fedslice.load_model(MODEL).predict(path),
    "save": lambda path: fedslice.load_model(MODEL).save(path),
    "one table": lambda path: fedslice.train_latency(path, target="delay"),
    "named tables": lambda path: fedslice.train_latency({"north": path}, target="delay"),
    "federation_file": lambda path: fedslice.train_latency(federation_file=path, target="delay"),
    "scenario": lambda path: fedslice.access_scenario(path),
    "sites.file": lambda path: fedslice.access_scenario("city", overrides={"sites.file": path}),
    "policy": lambda path: fedslice.evaluate_access(path, "paper", **SMALL),
    "kpis": lambda path: fedslice.evaluate_access("gac", "paper", kpis=path, **SMALL),
    "run": lambda path: fedslice.train_access(out=path, **SMALL),
    "spec": lambda path: fedslice.tune_access(path, out="sweep"),
}


@pytest.fixture(autouse=True)
def in_an_empty_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("path", ["a\0b", "long" * 100], ids=["NUL", "too long"])
@pytest.mark.parametrize("taker", TAKERS)
def test_a_path_that_the_system_refuses_is_the_users_mistake(taker, path):
    with pytest.raises(UserError, match=r"must be a path|NUL|name too long"):
        TAKERS[taker](path)
    assert not list(Path().iterdir())


def test_a_tilde_is_the_home_folder_unless_it_starts_a_files_name(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for path, written in (("~/a.csv", "home/a.csv"), ("~old.csv", "~old.csv")):
        write_table(pd.DataFrame({"delay": [7]}), path)
        assert read_table(path).numbers("delay").tolist() == [7]
        assert Data([path], target="delay").sources()[0].rows == tmp_path / written


def test_an_output_is_in_the_format_of_its_name_or_is_refused():
    write_synthetic_amf("amf.parquet", rows=5)
    assert len(pd.read_parquet("amf.parquet")) == 5
    with pytest.raises(UserError, match="written as Parquet"):
        fedslice.evaluate_access("gac", "paper", trace="trace.csv", **SMALL)
