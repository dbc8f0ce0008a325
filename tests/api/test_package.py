"""`import fedslice`: what it loads, what it offers, and what a type checker sees."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fedslice

HERE = Path(__file__).parent


def modules_after(program):
    """The modules that a fresh process has loaded, beyond those that Python starts with."""
    script = f"import sys\nbefore = set(sys.modules)\n{program}\nprint(*set(sys.modules) - before)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_importing_loads_no_dependency_and_no_subpackage():
    loaded = modules_after("import fedslice; dir(fedslice)")
    packages = {name.partition(".")[0] for name in loaded}
    assert packages - sys.stdlib_module_names == {"fedslice", "lazy_loader"}
    assert not [name for name in loaded if name.startswith("fedslice.")]


def test_every_listed_name_loads_and_no_other():
    assert {"train_access", "train_latency", "FederatedLatencyRegressor"} <= set(dir(fedslice))
    for name in dir(fedslice):
        assert getattr(fedslice, name).__name__ == name
    with pytest.raises(AttributeError, match="train_acess"):
        _ = fedslice.train_acess


def test_predicting_loads_nothing_of_the_federations_runtime():
    federating = re.compile(r"fedslice.*\.(runtime|stages|strategies)|cryptography|ray|torch")

    def parts_loaded(program):
        return {
            found[1] or found[0]
            for found in map(federating.fullmatch, modules_after(program))
            if found
        }

    predicting = f"""
import fedslice, pandas
model = fedslice.load_model({str(HERE.parent / "federation/latency/format-1")!r})
rows = pandas.DataFrame(model.background(5), columns=model.schema.feature_names)
assert len(model.predict(rows)) == len(model.predict_table(rows, sla=5)) == 5
"""
    assert parts_loaded(predicting) == set()
    training = parts_loaded("from fedslice import train_latency")
    assert training >= {"runtime", "stages", "strategies"}


@pytest.mark.slow
def test_mypy_accepts_a_users_script_and_finds_their_mistakes(tmp_path):
    shutil.copy(HERE / "user_script.py", tmp_path)
    mistakes = {
        'fedslice.train_access("paper", out="x", rounds="ten")': "arg-type",
        'fedslice.load_model("m").predict_tabel': "attr-defined",
        "fedslice.train_acess": "attr-defined",
        "fedslice.FederatedLatencyRegressor(round=3)": "call-arg",
    }
    (tmp_path / "wrong.py").write_text("\n".join(["import fedslice", *mistakes]))
    command = [sys.executable, "-m", "mypy", "--strict", "user_script.py", "wrong.py"]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    errors = re.findall(r"^(\S+): error: .*\[(\S+)\]$", printed, re.M)
    expected = [(f"wrong.py:{line}", code) for line, code in enumerate(mistakes.values(), 2)]
    assert errors == expected, printed
