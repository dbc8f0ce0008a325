import errno
import os
import stat
from pathlib import Path

import pytest

from fedslice.common.errors import UserError
from fedslice.common.storage import atomic_path, draft_of, refuse_overwrite


def write(path, text="new", error=None, through=atomic_path):
    with through(path) as draft:
        draft.write_text(text)
        if error:
            raise error


def test_a_failed_write_keeps_the_earlier_file_and_leaves_no_litter(tmp_path):
    path = tmp_path / "result.txt"
    path.write_text("earlier")
    with pytest.raises(UserError, match=r"result\.txt: No space left"):
        write(path, error=OSError(errno.ENOSPC, "No space left on device"))
    assert path.read_text() == "earlier"
    assert list(tmp_path.iterdir()) == [path]


def test_an_error_of_other_work_is_not_blamed_on_the_draft(tmp_path):
    with pytest.raises(FileNotFoundError, match="my table"):
        write(tmp_path / "trace", error=FileNotFoundError("my table"), through=draft_of)
    assert not list(tmp_path.iterdir())


def test_a_replaced_file_keeps_its_link_and_its_mode(tmp_path):
    target, link = tmp_path / "private.txt", tmp_path / "latest.txt"
    target.touch(0o600)
    link.symlink_to(target.name)
    write(link)
    assert link.is_symlink()
    assert target.read_text() == "new"
    assert stat.S_IMODE(target.stat().st_mode) == 0o600


def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with pytest.raises(UserError, match="a folder or a device"):
        write(pipe)
    assert pipe.is_fifo()


@pytest.mark.parametrize("url", ["s3://bucket/x.csv", "gs://bucket/a/b", "https://host/x"])
def test_a_url_is_refused_and_does_not_become_a_folder(url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match=url.partition("//")[0]):
        refuse_overwrite(url, force=True)
    with pytest.raises(UserError, match="give a local path"):
        write(Path(url))
    assert not list(tmp_path.iterdir())
