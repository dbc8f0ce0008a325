"""The product as users install it, away from the checkout."""

import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
PIP = (sys.executable, "-m", "pip", "--quiet")


def installed(source, folder):
    """Into an environment of its own, which borrows only the dependencies."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": folder}))
    subprocess.run([*PIP, "--python", folder, "install", "--no-deps", source], check=True)
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    files = (packages / "fedslice").rglob("*.*")
    return {
        file.relative_to(packages): file.read_bytes() for file in files if file.suffix != ".pyc"
    }


@pytest.mark.slow
def test_the_demo_runs_beside_a_users_own_envs_folder(addresses_used, tmp_path):
    subprocess.run(["git", "clone", "--quiet", CHECKOUT, tmp_path / "clone"], check=True)
    subprocess.run([*PIP, "wheel", "--no-deps", "-w", tmp_path, tmp_path / "clone"], check=True)
    from_wheel = installed(next(tmp_path.glob("*.whl")), tmp_path / "wheel")
    assert installed(f"git+{(tmp_path / 'clone').as_uri()}", tmp_path / "git") == from_wheel

    for name in ("envs", "scripts", "common"):
        (tmp_path / "work" / name).mkdir(parents=True)
        (tmp_path / "work" / name / "__init__.py").write_text("raise ImportError('the users own')")
    with (tmp_path / "printed").open("w") as printed:
        demo = (tmp_path / "wheel/bin/fedslice", "demo", "--out", "out")
        assert addresses_used(*demo, cwd=tmp_path / "work", stdout=printed) == {"127.0.0.1"}

    report, said = tmp_path / "work/out/report/report.html", (tmp_path / "printed").read_text()
    assert all(word in said for word in ("fdrl", "a3", "synthetic", str(report)))
    assert "Synthetic data" in report.read_text()
