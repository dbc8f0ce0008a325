import os
import subprocess
import sys

CALLER = """
import constants
from callee import inner
from fedslice.common.compiled import compiled

@compiled
def outer(x):
    return inner(x) + constants.OFFSET

print(outer(1), sum(outer.stats.cache_hits.values()))
"""
CALLEE = """
from fedslice.common.compiled import inlined

@inlined
def inner(x):
    return {} * x
"""


def value_and_cache_hits(folder, factor=2, offset=0, **variables):
    (folder / "callee.py").write_text(CALLEE.format(factor))
    (folder / "constants.py").write_text(f"OFFSET = {offset}")
    if not (folder / "caller.py").exists():
        (folder / "caller.py").write_text(CALLER)
    environment = os.environ | {"NUMBA_CACHE_DIR": ""} | variables
    command = [sys.executable, "-B", folder / "caller.py"]
    return tuple(map(int, subprocess.check_output(command, env=environment).split()))


def test_the_cache_is_used_until_a_callee_or_a_constant_in_another_file_changes(tmp_path):
    assert value_and_cache_hits(tmp_path) == (2, 0)
    assert value_and_cache_hits(tmp_path) == (2, 1)
    assert value_and_cache_hits(tmp_path, factor=3) == (3, 0)
    assert value_and_cache_hits(tmp_path, factor=3, offset=10) == (13, 0)


def test_it_runs_where_no_cache_can_be_written(tmp_path):
    (blocked := tmp_path / "__pycache__").touch()  # a file stops even root from making the folder
    assert value_and_cache_hits(tmp_path, HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == (2, 0)


def test_the_cache_follows_the_order_of_an_arguments_fields(tmp_path):
    (tmp_path / "caller.py").write_text(
        "from pairs import Pair\nfrom fedslice.common.compiled import compiled\n"
        "@compiled\ndef first(pair):\n    return pair.a\nprint(first(Pair(a=1, b=2)))"
    )
    for fields in ("a b", "b a"):
        pairs = f"from collections import namedtuple\nPair = namedtuple('Pair', '{fields}')"
        (tmp_path / "pairs.py").write_text(pairs)
        assert value_and_cache_hits(tmp_path) == (1,)
