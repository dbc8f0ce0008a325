"""The reference pages and the docstrings, checked against the code."""

import doctest
import inspect
import pkgutil
import re
from pathlib import Path

import numpy as np
import pytest

import fedslice

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "api.md").read_text(encoding="utf-8")

#: The first cell of each row of the page's reference: a name, and its arguments if it has brackets.
ROWS = dict(re.findall(r"^\| `([\w.]+)(\(.*?\))?` \|", PAGE, re.M))
CALLS = [name for name, arguments in ROWS.items() if arguments]


def public(name):
    return pkgutil.resolve_name(f"fedslice:{name}")


def arguments_of(function):
    return [name for name in inspect.signature(function).parameters if name != "self"]


def sections(function):
    _, *parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.getdoc(function) or "", flags=re.M)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def test_the_page_has_every_public_name_and_no_other():
    assert {name for name in ROWS if "." not in name} == set(fedslice.__all__)
    functions = {name for name in fedslice.__all__ if inspect.isfunction(public(name))}
    assert functions <= set(CALLS)


@pytest.mark.parametrize("name", ROWS)
def test_the_page_gives_the_arguments_that_the_code_takes(name):
    found = public(name)
    assert inspect.getdoc(found)
    if ROWS[name]:
        assert re.findall(r"\w+", ROWS[name]) == arguments_of(found)


@pytest.mark.parametrize("name", CALLS)
def test_each_docstring_has_the_arguments_the_result_and_the_errors(name):
    function = public(name)
    documented = sections(function)
    headings = re.findall(r"^\S[^:\n]*", documented.get("Parameters", ""), re.M)
    assert sorted(re.findall(r"\w+", " ".join(headings))) == sorted(arguments_of(function))
    if inspect.isclass(function):
        return
    if inspect.signature(function).return_annotation is not None:
        assert documented.get("Returns")
    assert documented.get("Raises")


@pytest.mark.parametrize(
    "name",
    [
        "federation.latency.model.folder:MODEL_FORMAT",
        "federation.latency.stages.checkpoint:CHECKPOINT_FORMAT",
        "policies.checkpoints:POLICY_FORMAT",
        "policies.checkpoints:RUN_FORMAT",
        "policies.experiments.comparison:COMPARISON_FORMAT",
        "policies.experiments.sweep:SWEEP_FORMAT",
    ],
)
def test_the_table_of_stored_folders_has_each_formats_version(name):
    stored = pkgutil.resolve_name(f"fedslice.{name}")
    row = f"| `{stored.description_file}` | {stored.version} | `{stored.file_list}`"
    assert row in (DOCS / "ray.md").read_text(encoding="utf-8")


@pytest.mark.slow
def test_the_docstrings_examples_are_true(ray_running, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner()
    for name in fedslice.__all__:
        names = {"fedslice": fedslice, "np": np}
        for example in doctest.DocTestFinder().find(public(name), name, globs=names):
            runner.run(example)
    failed, attempted = runner.summarize()
    assert failed == 0 < attempted


@pytest.mark.slow
def test_the_pages_blocks_run_one_after_another(ray_running, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    variables = {"__name__": "__main__"}
    for block in re.findall(r"^```python\n(.*?)^```", PAGE, re.S | re.M):
        exec(block, variables)
    assert variables["result"]["efficiency"] > 0
    assert variables["model"].errors.r2 > 0.9
