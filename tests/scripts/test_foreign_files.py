"""Whatever else a folder of results holds is still there after `force` and `resume`."""

import functools
import random
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fedslice
from fedslice import UserError
from fedslice.explain.latency.report.writing import write_report

pytestmark = pytest.mark.usefixtures("ray_running", "trials_here")

RELEASED_MODEL = Path(__file__).parents[1] / "federation/latency/format-1"
SMALL = {"devices": 3, "slots": 5}
SHORT = {"slots_per_round": 5, "hidden_units": 3}
LOOKALIKES = (
    "checkpoint_000007/state.pkl",
    "checkpoint_000000015/notes.txt",
    "checkpoint_2027_notes.txt",
    "slice-7.csv",
    "slices/009.json",
    "checkpoint-best.safetensors",
    "trials/mine-3-seed0/results.csv",
    "trials/trial_mine/result.json",
    "figures/mine.png",
    "inputs/mine/sites.csv",
    ".partial-mine/draft.txt",
    ".hidden",
)


def run(out, **how):
    rounds = 6 if how.get("resume") else 2  # enough to drop the oldest checkpoints
    fedslice.train_access(
        out=out, rounds=rounds, hyperparameters=SHORT, save_every=0, **SMALL, **how
    )


def kpis(out, **how):
    fedslice.evaluate_access("gac", "paper", episodes=1, kpis=out, **SMALL, **how)


def comparison(out, **how):
    sizes = {"seeds": 1, "rounds": 1, "episodes": 2, "hyperparameters": SHORT}
    fedslice.compare_access(out=out, methods="fdrl,gac", **sizes, **SMALL, **how)


def sweep(out, **how):
    spec = out.with_name("sweep.yaml")
    spec.write_text(f"set: {SMALL}\ntrain: {SHORT}\nrounds: 1\nsearch: {{gamma: {{grid: [0.5]}}}}")
    fedslice.tune_access(spec, out=out, **how)


def train_latency(**options):
    loads = np.random.default_rng(0).uniform(1, 9, (3, 300))
    tables = {
        name: pd.DataFrame({"load": load, "latency(ms)": load**2})
        for name, load in zip("abc", loads, strict=True)
    }
    return fedslice.train_latency(tables, target="latency(ms)", rounds=3, **options)


def model(out, **how):
    train_latency(out=out, summaries=False, **how)


trained_once = functools.cache(train_latency)


def report(out, **how):
    write_report(trained_once(), out, **how)


JOBS = [
    pytest.param(model, ("resume", "force"), id="model"),
    pytest.param(report, ("force",), id="report", marks=pytest.mark.slow),
    pytest.param(run, ("resume", "force"), id="run"),
    pytest.param(kpis, ("force",), id="kpis"),
    pytest.param(comparison, ("resume", "force"), id="comparison", marks=pytest.mark.slow),
    pytest.param(sweep, ("resume", "force"), id="sweep", marks=pytest.mark.slow),
]


def files_in(folder):
    return {path for path in folder.rglob("*") if path.is_file()}


def plant(out, own, chance):
    """Add lookalikes, copies and links at random places, and return what each file holds."""
    before = files_in(out)
    folders = sorted({out, *(path.parent for path in own if path.exists())})
    for name in LOOKALIKES:
        for folder in (out, chance.choice(folders)):
            if not (path := folder / name).exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(chance.randbytes(20))
    originals = sorted({*folders[1:], *(path for path in own if path.exists())})
    for original in chance.sample(originals, min(6, len(originals))):
        copy = Path(f"{original}{chance.choice(['_best', '.bak', ' (copy)'])}")
        if not copy.exists():
            (shutil.copytree if original.is_dir() else shutil.copy)(original, copy)
    link = chance.choice(folders) / f"link-{chance.random()}"
    link.symlink_to(out / ".hidden")
    return {path: path.read_bytes() for path in files_in(out) - before}


@pytest.mark.parametrize(("job", "ways"), JOBS)
def test_planted_files_are_intact_and_the_earlier_results_are_gone(job, ways, tmp_path):
    chance = random.Random(job.__name__)
    for out in (tmp_path / "new", tmp_path / "released"):
        if out.name == "new":
            job(out)
        elif job is model:
            shutil.copytree(RELEASED_MODEL, out)
            ways = ["force"]  # it was trained on other rows
        else:
            job(out)
            next(out.glob("*.fedslice.json")).unlink()  # the release kept no list
            for added_since in ("**/devices.csv", "tables/*.tex", "figures/cdf-*"):
                for path in list(out.glob(added_since)):
                    path.unlink()
        planted = {}
        for how in ways:
            own = files_in(out) - planted.keys()
            written_at = {path: path.stat().st_mtime_ns for path in own}
            planted |= plant(out, own, chance)

            job(out, **{how: True})

            assert {path: path.read_bytes() for path in planted} == planted
            if how == "force":
                left = [path for path in own if path.exists()]
                assert not [path for path in left if path.stat().st_mtime_ns == written_at[path]]


@pytest.mark.parametrize("job", [run, kpis, comparison, sweep, model, report])
def test_a_url_is_refused_for_every_kind_of_folder(job, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "s3:").mkdir()  # the sweep's file goes beside its folder
    with pytest.raises(UserError, match="cannot write to s3:// addresses"):
        job(Path("s3://bucket"))
    assert not (tmp_path / "s3:/bucket").exists()


@pytest.mark.parametrize("how", ["force", "resume"])
@pytest.mark.parametrize("name", ["weights.safetensors", "checkpoint.safetensors", "model.json"])
def test_a_latency_model_does_not_replace_a_file_of_the_same_name(name, how, tmp_path):
    (tmp_path / name).write_text("mine")
    with pytest.raises(UserError, match=f"{name} is in the way"):
        model(tmp_path, **{how: True})
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_kpis_do_not_replace_a_table_of_the_same_name(tmp_path):
    (tmp_path / "slice-1.csv").write_text("mine")
    with pytest.raises(UserError, match=r"slice-1\.csv is in the way"):
        kpis(tmp_path, force=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_policys_own_error_is_not_blamed_on_the_trace(tmp_path):
    class Careless(fedslice.Policy):
        def act(self, observation):
            return (tmp_path / "my table").read_text()

    with pytest.raises(FileNotFoundError, match="my table"):
        fedslice.evaluate_access(Careless(), "paper", trace=tmp_path / "t.parquet", **SMALL)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_comparison_does_not_resume_on_an_edited_file_of_sites(tmp_path):
    sites = tmp_path / "sites.csv"
    sizes = {"seeds": 1, "episodes": 1, "overrides": {"sites.file": sites}, **SMALL}
    compare = functools.partial(fedslice.compare_access, out=tmp_path / "c", methods="gac", **sizes)
    sites.write_text("x,y\n0,0\n400,0\n0,400\n400,400\n")
    compare()
    sites.write_text("x,y\n0,0\n410,0\n0,400\n400,400\n")
    with pytest.raises(UserError, match=r"sites\.csv is not the scenario\.sites\.file"):
        compare(resume=True)
