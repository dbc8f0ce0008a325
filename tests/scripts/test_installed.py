"""The product as users install it, away from the checkout."""

import json
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
PIP = (sys.executable, "-m", "pip", "--quiet")

pytestmark = pytest.mark.slow


def site_packages(environment):
    return Path(sysconfig.get_path("purelib", vars={"base": environment}))


def install(source, environment):
    """Install into a new environment, which borrows only the dependencies."""
    venv.create(environment, symlinks=True)
    subprocess.run([*PIP, "--python", environment, "install", "--no-deps", source], check=True)
    (site_packages(environment) / "dependencies.pth").write_text(sysconfig.get_path("purelib"))


def files_of(environment):
    package = site_packages(environment) / "fedslice"
    files = (file for file in package.rglob("*.*") if "__pycache__" not in file.parts)
    return {str(file.relative_to(package)): file.read_bytes() for file in files}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """An environment with the wheel of the last commit, beside the clone that it was built from."""
    folder = tmp_path_factory.mktemp("installed")
    subprocess.run(["git", "clone", "--quiet", CHECKOUT, folder / "clone"], check=True)
    subprocess.run([*PIP, "wheel", "--no-deps", "-w", folder, folder / "clone"], check=True)
    install(next(folder.glob("*.whl")), folder / "wheel")
    return folder / "wheel"


@pytest.fixture
def work(tmp_path):
    """A user's folder, with packages of their own that have the names of ours."""
    for name in ("api", "envs", "scripts", "common"):
        (tmp_path / "work" / name).mkdir(parents=True)
        (tmp_path / "work" / name / "__init__.py").write_text("raise ImportError('the users own')")
    return tmp_path / "work"


def test_the_repository_installs_the_same_files_as_the_wheel(wheel, tmp_path):
    install(f"git+{wheel.with_name('clone').as_uri()}", tmp_path)
    assert files_of(tmp_path) == files_of(wheel)
    assert {"py.typed", "__init__.pyi", "estimator.py"} <= files_of(wheel).keys()


def test_a_users_script_runs_on_the_wheel(wheel, work, addresses_used, tmp_path):
    shutil.copy(CHECKOUT / "tests/api/user_script.py", work)
    with (tmp_path / "printed").open("w") as printed:
        script = (wheel / "bin/python", "user_script.py")
        assert addresses_used(*script, cwd=work, stdout=printed) == {"127.0.0.1"}

    found = json.loads((tmp_path / "printed").read_text())
    assert Path(found["source"]).is_relative_to(wheel)
    assert found["agents"] == 8
    assert set(found["compared"]) == {"fdrl", "a3"}
    assert found["compared"]["fdrl"] == pytest.approx(found["efficiency"])
    assert found["error"] < 0.05
    assert {"n", "prediction", "lower", "upper", "violation_probability"} <= set(found["columns"])
    assert found["reloaded"]
    assert found["explained"] == pytest.approx(1, rel=1e-4)
    assert found["advice"] == {"cpu": 2}  # 300 users take 32 on one CPU, and 17 on two
    assert found["score"] > 0.95


def test_the_demo_runs_on_the_wheel(wheel, work, addresses_used, tmp_path):
    with (tmp_path / "printed").open("w") as printed:
        demo = (wheel / "bin/fedslice", "demo", "--out", "out")
        assert addresses_used(*demo, cwd=work, stdout=printed) == {"127.0.0.1"}

    report, said = work / "out/report/report.html", (tmp_path / "printed").read_text()
    assert all(word in said for word in ("fdrl", "a3", "synthetic", str(report)))
    assert "Synthetic data" in report.read_text()
