import errno
import itertools
import json
import os
import shutil
import stat
from dataclasses import replace
from pathlib import Path

import pytest

from fedslice.common.errors import UserError
from fedslice.common.folders import Contents, FolderFormat, claim_folder, is_claimed
from fedslice.common.storage import atomic_path, refuse_overwrite
from fedslice.common.transactions import Transaction

ALBUM = FolderFormat("album", "album.json", usual_files=("a.bin",))
OLD = Contents({"age": "old"}, {"a.bin": b"1", "parts/b.bin": b"2", "gone/c.bin": b"3"})
NEW = Contents({"age": "new"}, {"a.bin": b"4", "parts/b.bin": b"5", "more/d.bin": b"6"})
RELEASED_MODEL = Path(__file__).parents[1] / "federation/latency/format-1"


def store(folder, contents):
    ALBUM.write(folder, contents.files, contents.description)
    return folder


def names(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def test_a_new_version_replaces_all_own_files_and_no_other(tmp_path):
    store(tmp_path, OLD)
    (tmp_path / "gone/mine.txt").write_text("mine")
    store(tmp_path, NEW)
    assert ALBUM.read(tmp_path) == NEW
    assert names(tmp_path) == {*NEW.files, "album.json", "album.fedslice.json", "gone/mine.txt"}


def test_a_partial_write_removes_only_own_files_that_it_names(tmp_path):
    store(tmp_path, OLD)
    (tmp_path / "mine.txt").write_text("mine")
    ALBUM.write(tmp_path, {"e.bin": b"7"}, remove=["gone/c.bin", "mine.txt"])
    assert ALBUM.read(tmp_path).files == {"a.bin": b"1", "parts/b.bin": b"2", "e.bin": b"7"}
    assert (tmp_path / "mine.txt").exists()
    assert not (tmp_path / "gone").exists()


@pytest.mark.parametrize("name", ["more/d.bin", "more"])
def test_a_strangers_file_is_never_replaced(name, tmp_path):
    store(tmp_path, OLD)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(UserError, match=f"{name} is in the way"):
        store(tmp_path, NEW)
    assert (tmp_path / name).read_text() == "mine"
    assert ALBUM.read(tmp_path) == OLD


def test_links_and_modes_are_kept(tmp_path):
    folder = store(tmp_path / "album", OLD)
    (folder / "a.bin").chmod(0o600)
    for name in ("parts", "gone"):
        (folder / name).symlink_to((folder / name).rename(tmp_path / name))
    store(folder, NEW)
    assert stat.S_IMODE((folder / "a.bin").stat().st_mode) == 0o600
    assert (folder / "parts").is_symlink()
    assert (tmp_path / "parts/b.bin").read_bytes() == b"5"
    assert (folder / "gone/c.bin").read_bytes() == b"3"


def test_a_crash_at_any_step_leaves_the_old_version_or_the_new(tmp_path):
    def dying(call, steps, fatal_step):
        return lambda *args, **options: (
            os._exit(1) if next(steps) == fatal_step else call(*args, **options)
        )

    seen = []
    for fatal_step in itertools.count():
        folder = store(tmp_path / str(fatal_step), OLD)
        if (child := os.fork()) == 0:
            steps = itertools.count()
            for name in ("rename", "unlink", "rmdir"):
                setattr(os, name, dying(getattr(os, name), steps, fatal_step))
            try:
                store(folder, NEW)
            finally:
                os._exit(0)
        crashed = os.waitpid(child, 0)[1]
        seen.append(found := ALBUM.read(folder))
        assert found in (OLD, NEW)
        with claim_folder(folder, ALBUM, resume=True, force=False):
            assert ALBUM.read(folder) == found
        assert names(folder) == {*found.files, "album.json", "album.fedslice.json"}
        if not crashed:
            break
    assert seen[0] == OLD
    assert seen.count(NEW) > 5


def test_a_full_disk_costs_nothing(tmp_path):
    before = names(store(tmp_path, OLD))
    with pytest.raises(UserError, match="No space left"), ALBUM.writing(tmp_path, {}):
        raise OSError(errno.ENOSPC, "No space left on device")
    assert (ALBUM.read(tmp_path), names(tmp_path)) == (OLD, before)


@pytest.mark.parametrize("name", ["album.json", "album.fedslice.json", "parts/b.bin"])
@pytest.mark.parametrize("content", [b"x", None])
def test_damage_is_named(name, content, tmp_path):
    (store(tmp_path, OLD) / name).unlink()
    if content:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=f"is damaged.*{name}"):
        ALBUM.read(tmp_path)


def test_a_list_cannot_reach_outside_its_folder(tmp_path):
    folder = store(tmp_path / "album", OLD)
    (tmp_path / "mine.txt").write_text("mine")
    (folder / ALBUM.file_list).write_text(json.dumps({"album.json": "", "../mine.txt": ""}))
    with pytest.raises(UserError, match="damaged"):
        store(folder, NEW)
    assert (tmp_path / "mine.txt").exists()


def test_older_versions_are_migrated_in_turn_and_newer_ones_refused(tmp_path):
    def adding(key):
        return lambda old: replace(old, description={**old.description, key: len(old.description)})

    third = replace(ALBUM, migrations=(adding("second"), adding("third")))
    migrated = third.read(store(tmp_path, OLD))
    assert migrated == Contents({"age": "old", "second": 1, "third": 2}, OLD.files)
    third.write(tmp_path, migrated.files, migrated.description)
    assert third.read(tmp_path) == migrated
    with pytest.raises(UserError, match=r"version 3.*upgrade"):
        ALBUM.read(tmp_path)


def test_a_released_model_has_no_list_and_is_still_known(tmp_path):
    model = FolderFormat("latency-model", "model.json")
    checkpoint = FolderFormat("latency-checkpoint", "checkpoint.json")
    folder = shutil.copytree(RELEASED_MODEL, tmp_path / "model")
    assert set(model.read(folder).files) == {"summaries.json", "weights.safetensors"}
    assert set(checkpoint.read(folder).files) == {"checkpoint.safetensors"}
    with pytest.raises(UserError, match="is part of what is stored"):
        refuse_overwrite(folder / "model.json", force=True)
    model.write(folder, {}, {})
    assert names(folder) == {"model.json", model.file_list, "checkpoint.safetensors"}


def test_no_other_output_may_take_the_place_of_a_stored_file(tmp_path):
    folder = store(tmp_path / "album", OLD)
    (tmp_path / "link").symlink_to(folder / "a.bin")
    for path in (folder / "parts/b.bin", folder / ALBUM.file_list, tmp_path / "link"):
        with pytest.raises(UserError, match="is part of what is stored"):
            refuse_overwrite(path, force=True)
        with pytest.raises(UserError, match="is part of what is stored"), atomic_path(path):
            pass
    (folder / "mine.txt").touch()
    refuse_overwrite(folder / "mine.txt", force=True)


def claim(folder, resume=False, force=False):
    with claim_folder(folder, ALBUM, resume=resume, force=force) as resumes:
        return resumes


def test_a_claim_says_whether_there_is_anything_to_resume(tmp_path, caplog):
    assert not claim(tmp_path / "mistyped", resume=True)
    assert "starts afresh" in caplog.text
    assert not list(tmp_path.iterdir())
    assert claim(store(tmp_path, OLD), resume=True)


def test_a_claim_is_refused_by_a_taken_folder_a_stranger_and_another_claim(tmp_path):
    with claim_folder(tmp_path, resume=False, force=False):  # noqa: SIM117
        with pytest.raises(UserError, match="another run is writing"):
            claim(tmp_path, force=True)
    (tmp_path / "a.bin").write_text("mine")
    with pytest.raises(UserError, match="already exists"):
        claim(tmp_path)
    with pytest.raises(UserError, match=r"a\.bin is in the way"):
        claim(tmp_path, resume=True)


def test_a_folder_is_claimed_only_while_its_job_lives(tmp_path):
    with claim_folder(tmp_path, ALBUM, resume=False, force=False):
        assert is_claimed(tmp_path)
        (lock,) = tmp_path.iterdir()
    assert not is_claimed(tmp_path)
    assert not list(tmp_path.iterdir())
    lock.touch()  # as a killed job leaves it
    assert not is_claimed(tmp_path)


def test_a_file_is_found_though_a_writer_moves_it_while_it_is_read(tmp_path):
    transaction = Transaction(tmp_path, "list.json")
    waiting = tmp_path / ".pending-list.json/new/list.json"
    waiting.parent.mkdir(parents=True)
    waiting.write_text("new")

    def read_after_the_move(path):
        transaction.finish()
        return path.read_text()

    assert transaction.read("list.json", read_after_the_move) == "new"
