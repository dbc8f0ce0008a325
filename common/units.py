"""Units of measurement: those that cells and column names give, and converting between them."""

import functools
import re
import unicodedata
from dataclasses import dataclass
from fractions import Fraction

from fedslice.common.errors import UserError

SIZE, TIME, LENGTH, PROCESSORS = "size", "time", "length", "processors"


class CellError(UserError):
    """What is wrong with a value, as words to follow it. They never quote the value."""


@dataclass(frozen=True)
class Unit:
    symbol: str
    dimension: str
    factor: Fraction  # in the dimension's base unit


_MILLI = Fraction(1, 1000)

# The suffixes of Kubernetes' quantities that have no dimension. K is as people write it.
_MULTIPLIERS = {"n": _MILLI**3, "u": _MILLI**2, "m": _MILLI, "k": Fraction(1000)} | {
    prefix: Fraction(1000**power) for power, prefix in enumerate("KMGTPE", start=1)
}

# For each dimension, the spellings of each unit and its factor. The first spelling is its symbol.
_SPELLINGS: dict[str, dict[str, Fraction | int]] = {
    SIZE: {
        "bytes byte B": 1,
        **{f"{prefix}B": 1000**power for power, prefix in enumerate("kMGTPE", start=1)},
        **{f"{prefix}iB {prefix}i": 1024**power for power, prefix in enumerate("KMGTPE", start=1)},
    },
    TIME: {
        "ns nanoseconds": _MILLI**3,
        "µs us usec microseconds": _MILLI**2,
        "ms msec millis milliseconds": _MILLI,
        "s sec secs second seconds": 1,
        "min mins minute minutes": 60,
        "h hour hours": 3600,
    },
    LENGTH: {"m metres meters": 1, "km": 1000},
    PROCESSORS: {"CPUs cpu cores core vcpu vcpus": 1, "millicores mcpu": _MILLI},
    "percentage": {"% percent pct": 1},
    "data rate": {
        "bit/s bps b/s": 1,
        **{
            f"{prefix}bit/s {prefix}bps {prefix}b/s": 1000**power
            for power, prefix in enumerate("kMG", start=1)
        },
        "B/s": 8,
        "kB/s KB/s": 8 * 1000,
        **{f"{prefix}B/s": 8 * 1000**power for power, prefix in enumerate("MG", start=2)},
        **{f"{prefix}iB/s": 8 * 1024**power for power, prefix in enumerate("KMG", start=1)},
    },
    "frequency": {"Hz": 1, "kHz": 10**3, "MHz": 10**6, "GHz": 10**9},
    "speed": {"m/s mps": 1, "km/h kmh": Fraction(1000, 3600)},
    "request rate": {"req/s rps": 1},
    "gain": {"dB": 1},
    "power level": {"dBm": 1},
}
_UNITS = {
    unicodedata.normalize("NFKC", spelling): Unit(spellings.split()[0], dimension, Fraction(factor))
    for dimension, units in _SPELLINGS.items()
    for spellings, factor in units.items()
    for spelling in spellings.split()
}
# Where only the letter case tells two units apart, the one listed first is meant: mb/s is in bits.
_UNITS_IN_ANY_CASE = {spelling.lower(): unit for spelling, unit in reversed(_UNITS.items())}

# As the last word of a name these are seldom a unit: delay_min, site_b, upf_cpu.
_NO_UNITS_IN_NAMES = {
    "min",
    "mins",
    "minute",
    "second",
    "hour",
    "h",
    "b",
    "cpu",
    "core",
    "ei",
    "pi",
}
_MAX_NAME_LENGTH = 200  # keeps the patterns below quick
_SIZE_WORDS = {"ram", "mem", "memory", "storage", "disk", "heap", "swap", "cache", "buffer", "rss"}


def find_unit(spelling: str) -> Unit | None:
    """Return the unit that is spelled so, in any letter case, if it is a known one."""
    spelling = unicodedata.normalize("NFKC", spelling)
    if spelling in _MULTIPLIERS and spelling != "m":
        return None
    return _UNITS.get(spelling) or _UNITS_IN_ANY_CASE.get(spelling.lower())


def dimension_of(spelling: str) -> str:
    """Return what a unit measures. An unknown unit is a dimension of its own."""
    unit = find_unit(spelling)
    return unit.dimension if unit else spelling.lower()


def is_suffix(text: str) -> bool:
    """Tell whether a text is a unit or a multiplier that may follow a number."""
    return text in _MULTIPLIERS or find_unit(text) is not None


def name_words(name: str) -> list[str]:
    """Return the words of a name in lower case, be it `cell_id`, `Cell ID` or `cellId`."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def names_a_size(name: str) -> bool:
    """Tell whether `256M` under this name is megabytes, and not 256 million."""
    return any(word in _SIZE_WORDS or word.startswith("memory") for word in name_words(name))


def split_unit(name: str) -> tuple[str, str]:
    """Split a name such as `delay(ms)` or `delay_ms` into its stem and its unit, or ""."""
    if len(name) > _MAX_NAME_LENGTH:
        return name, ""
    if bracketed := re.fullmatch(r"(.*)[(\[]\s*([^()\[\]\d]{1,16}?)\s*[)\]]", name):
        return bracketed[1].strip(), bracketed[2]
    if found := re.fullmatch(r"(.*[^\W_])[_ .-]+(\w+?|%)", name):
        stem, last = found[1], found[2].lower()
        before = name_words(stem)[-1]
        is_rate = last in ("s", "sec") and (before == "per" or find_unit(before) is not None)
        unit = None if last in _NO_UNITS_IN_NAMES or is_rate else find_unit(last)
        if unit and before != "per":
            return stem, unit.symbol
    return name, ""


def unit_of_suffix(suffix: str, name: str) -> str:
    """Return the unit of the column `name` if its cells end so, or "" for a plain multiple."""
    if suffix in _MULTIPLIERS:
        return "MiB" if _MULTIPLIERS[suffix] > 1 and names_a_size(name) else ""
    unit = find_unit(suffix)
    if unit is None:
        return ""
    return "MiB" if unit.dimension == SIZE else unit.symbol


def unit_ratio(source: str, unit: str, *, binary_sizes: bool = False) -> Fraction:
    """Return how many of `unit` there are in one `source`.

    With `binary_sizes`, kB, MB and GB are KiB, MiB and GiB.
    """
    if source.lower() == unit.lower() and find_unit(source) == find_unit(unit):
        return Fraction(1)
    if not unit:
        raise CellError(
            f"is in {source}, and the model knows no unit for it; give a plain number, or train "
            "with the unit in the column's name, as in 'delay (ms)' or 'memory (bytes)'"
        )
    given, wanted = find_unit(source), find_unit(unit)
    if given is None or wanted is None or given.dimension != wanted.dimension:
        raise CellError(f"is in {source}, which cannot be converted to {unit}")
    if binary_sizes:
        given, wanted = _as_binary(given), _as_binary(wanted)
    return given.factor / wanted.factor


@functools.lru_cache(1024)
def suffix_ratio(suffix: str, unit: str, name: str, *, binary_sizes: bool = False) -> Fraction:
    """Return how many of `unit` there are in a 1 with this suffix, in the column `name`."""
    multiple, dimension = _MULTIPLIERS.get(suffix), dimension_of(unit)
    is_size = dimension_of(suffix) == SIZE or suffix in ("M", "G", "T")
    if binary_sizes and not unit and is_size:  # the first release counted every size in MiB
        return suffix_ratio(suffix, "MiB", name, binary_sizes=True)
    if multiple is None:
        return unit_ratio(suffix, unit, binary_sizes=binary_sizes)
    if dimension == SIZE or (not unit and names_a_size(name)):
        if multiple < 1:
            raise CellError("is a fraction of a byte, as Kubernetes reads it; write M or Mi")
        return unit_ratio(f"{suffix}B", unit, binary_sizes=binary_sizes)
    if dimension == TIME and multiple < 1:
        raise CellError("has no unit of time; write ns, us, ms, s, min or h")
    if dimension == LENGTH and suffix == "m":
        return unit_ratio("m", unit)
    # A multiple counts the base unit: 500m is half a CPU in millicores too, and 20M is 20 Mbit/s.
    wanted = find_unit(unit)
    return multiple / wanted.factor if wanted and dimension != TIME else multiple


def _as_binary(unit: Unit) -> Unit:
    if unit.dimension != SIZE:
        return unit
    return find_unit(f"{unit.symbol[0]}iB") or unit
