import errno

import pytest

from fedslice.common.errors import UserError
from fedslice.common.storage import atomic_path, check_format_version, remove_outputs


def write_until_the_disk_is_full(path):
    with atomic_path(path) as draft:
        draft.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")


def test_a_failed_write_keeps_the_earlier_file_and_leaves_no_litter(tmp_path):
    path = tmp_path / "result.txt"
    path.write_text("earlier")
    with pytest.raises(UserError, match=r"result\.txt: No space left"):
        write_until_the_disk_is_full(path)
    assert path.read_text() == "earlier"
    assert list(tmp_path.iterdir()) == [path]


def test_removing_outputs_spares_the_users_files(tmp_path):
    (tmp_path / "checkpoint-1").mkdir()
    (tmp_path / "notes.txt").write_text("mine")
    remove_outputs(tmp_path, "checkpoint-*")
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_newer_format_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"version 2.*upgrade"):
        check_format_version(2, 1, tmp_path)
