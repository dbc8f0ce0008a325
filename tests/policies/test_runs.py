"""What a run's folder keeps, and what resuming and forcing may touch in it."""

import shutil
import stat
from pathlib import Path

import numpy as np
import pytest

from fedslice.common.errors import UserError
from fedslice.envs.loading import load_scenario
from fedslice.envs.simulator import Simulator
from fedslice.policies.checkpoints import RUN_FORMAT, list_checkpoints
from fedslice.policies.runs import Run, plan_run, read_curve
from fedslice.policies.training import train

pytestmark = pytest.mark.usefixtures("ray_running")

RELEASED_RUN = Path(__file__).with_name("format-1") / "run"
TRACK = "id,time,x,y\na,0,10,10\na,60,400,200\n"
SITES = "x,y\n0,0\n400,0\n200,300\n100,100\n"


def small_run(**overrides):
    scenario = load_scenario("paper", {"devices": 3, "slots": 5, **overrides})
    return plan_run(scenario, {"slots_per_round": 5, "hidden_units": 3})


@pytest.fixture(params=["new", "released"])
def out(request, tmp_path):
    """A run of two rounds, whose newest checkpoint is at ten slots."""
    if request.param == "released":
        return shutil.copytree(RELEASED_RUN, tmp_path / "run")
    train(small_run(), tmp_path / "run", 2)
    return tmp_path / "run"


def test_copies_of_a_checkpoint_are_neither_resumed_from_nor_deleted(out):
    run = Run.load(out / "run.json")
    names = ("checkpoint_000000010_best", "checkpoint_000000025", "checkpoint_000000999")
    copies = [shutil.copytree(out / "checkpoint_000000010", out / name) for name in names]
    train(run, out, 3, resume=True)
    newest = train(run, out, 7, resume=True, save_every_s=0).checkpoint
    assert read_curve(out)["round"].tolist() == [1, 2, 3, 4, 5, 6, 7]
    assert [path.name[-4:] for path in list_checkpoints(out)] == ["25-2", "0030", "0035"]
    assert newest == list_checkpoints(out)[-1]
    assert all((copy / "policy.json").exists() for copy in copies)
    RUN_FORMAT.verify(out)


def test_force_keeps_a_linked_checkpoint_and_the_curves_mode(out, tmp_path):
    link = out / "checkpoint_000000010"
    link.symlink_to(link.rename(tmp_path / "large disk"))
    before = {path: path.read_bytes() for path in link.resolve().rglob("*.*")}
    (out / "curve.csv").chmod(0o600)
    assert train(small_run(), out, 2, force=True).checkpoint != link
    assert link.is_symlink()
    assert {path: path.read_bytes() for path in link.resolve().rglob("*.*")} == before
    assert stat.S_IMODE((out / "curve.csv").stat().st_mode) == 0o600
    assert read_curve(out)["round"].tolist() == [1, 2]


@pytest.mark.parametrize("how", ["force", "resume"])
def test_another_tools_run_is_refused(how, tmp_path):
    (tmp_path / "run.json").write_text('{"format_version": 1, "tool": "other"}')
    with pytest.raises(UserError, match=r"run\.json is in the way"):
        train(small_run(), tmp_path, 1, **{how: True})
    assert [path.name for path in tmp_path.iterdir()] == ["run.json"]


@pytest.mark.parametrize(
    ("key", "content"),
    [("sites.file", SITES), ("mobility.file", TRACK)],
)
def test_a_resume_checks_the_content_of_its_inputs(key, content, tmp_path):
    (file := tmp_path / "input.csv").write_text(content)
    train(small_run(**{key: file}), tmp_path / "run", 1)
    moved = file.rename(tmp_path / "moved.csv")
    assert train(small_run(**{key: moved}), tmp_path / "run", 2, resume=True).rounds == 2
    moved.write_text(content.replace("400", "410"))
    with pytest.raises(UserError, match=f"moved.csv is not the scenario.{key} that it began with"):
        train(small_run(**{key: moved}), tmp_path / "run", 3, resume=True)


def test_a_folder_of_tracks_is_kept_and_checked_whole(tmp_path):
    (tmp_path / "tracks/monday").mkdir(parents=True)
    (tmp_path / "tracks/monday/a.csv").write_text(TRACK)
    run, out = small_run(**{"mobility.file": tmp_path / "tracks"}), tmp_path / "run"
    train(run, out, 1)
    (tmp_path / "tracks/b.csv").write_text(TRACK)
    with pytest.raises(UserError, match=r"tracks is not the scenario\.mobility\.file"):
        train(run, out, 2, resume=True)
    assert train(Run.load(out / "run.json"), out, 2, resume=True).rounds == 2


def test_a_run_opens_and_resumes_where_its_sites_file_is_not(tmp_path):
    (sites := tmp_path / "sites.csv").write_text(SITES)
    run = small_run(**{"sites.file": sites})
    stations_m = Simulator(run.scenario).layout.stations_m
    train(run, tmp_path / "here", 1)
    sites.unlink()
    there = (tmp_path / "here").rename(tmp_path / "there")
    opened = Run.load(there / "run.json")
    np.testing.assert_array_equal(Simulator(opened.scenario).layout.stations_m, stations_m)
    assert train(opened, there, 2, resume=True).rounds == 2
