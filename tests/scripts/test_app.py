"""What all commands share: the version, the wording of messages, and a full disk."""

import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
import typer

from fedslice.scripts.cli.app import app
from fedslice.scripts.cli.flags import with_flags


@pytest.mark.parametrize(
    ("typed", "message", "said"),
    [
        (
            "latency train a.csv",
            "give `slice_column` or `slices`",
            "give --slice-column or --slices",
        ),
        ("latency train", "add `resume=True` or `force=True`.", "add --resume or --force."),
        ("latency train", "the slice's sum (`secure=False`)", "the slice's sum (--no-secure)"),
        ("latency train", "try `strategy='median'`", "try --strategy median"),
        ("latency train", 'try `split="iid"`, `rounds=5`', "try --split iid, --rounds 5"),
        ("latency predict m", "name it with `slice_name`", "name it with --slice"),
        ("access evaluate a3 paper", "`policy` is wrong", "POLICY is wrong"),
        ("access train paper", "`overrides`: no such key", "--set: no such key"),
    ],
)
def test_arguments_are_said_as_the_running_commands_flags(typed, message, said):
    assert with_flags(message, typer.main.get_command(app), typed.split()) == said


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("access train paper", "`slice_column` belongs to another command"),
        ("latency train a.csv", "no column 'my `target` in ms'"),
        ("latency train a.csv", "cannot read old/`force`/a.csv"),
        ("latency train `force`", "cannot read `force`"),
        ("latency train a.csv", "lines of the form `key: value`, and a column named target"),
    ],
)
def test_other_text_is_left_alone(typed, message):
    assert with_flags(message, typer.main.get_command(app), typed.split()) == message


def test_notes_reach_standard_error_once_and_in_the_commands_words():
    program = """
import logging
from fedslice.common.progress import note
from fedslice.scripts.cli.app import app, main
logging.basicConfig()
@app.command()
def chat(keep_all: bool = False):
    note("[red] 100% of a slice is left out; add `keep_all=True`")
main()
"""
    done = subprocess.run([sys.executable, "-c", program, "chat"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")
    assert done.stderr == "[red] 100% of a slice is left out; add --keep-all\n"


def test_the_command_and_the_module_print_the_version(fedslice):
    as_module = subprocess.check_output([sys.executable, "-m", "fedslice", "--version"], text=True)
    assert fedslice.run("--version").stdout == as_module == f"fedslice {version('fedslice')}\n"


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("arguments", [("--help",), ("access", "scenario", "paper")])
def test_a_full_disk_under_standard_output_is_one_message(fedslice, arguments):
    with Path("/dev/full").open("w") as full:
        said = fedslice.error(*arguments, stdout=full)
    assert said == "error: cannot write the output: No space left on device\n"


def test_a_path_that_the_system_refuses_is_one_message(fedslice):
    said = fedslice.error("latency", "predict", "model", "rows.csv", "--out", "long" * 100)
    assert said.endswith("File name too long\n")
