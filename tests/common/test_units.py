import numpy as np
import pandas as pd
import pytest

from fedslice.common.errors import UserError
from fedslice.common.table_like import as_table
from fedslice.federation.latency.model.schema import PRESETS, Column

MIB = 2**20
AMF = {column.name: column for column in PRESETS["amf"].features}


def column_of(name, *cells):
    return as_table(pd.DataFrame({name: cells}))


@pytest.mark.parametrize(
    ("name", "cells", "unit", "values"),
    [
        ("cpu", ["250000000n", "500u", "1500m", "1k", "2"], "", [0.25, 0.0005, 1.5, 1000, 2]),
        ("CPU(cores)", ["250m", "2"], "cores", [0.25, 2]),
        ("MEMORY(bytes)", ["310Mi", "1Gi", "1048576"], "MiB", [310, 1024, 1]),
        ("ram_limit", ["129M", "4G"], "MiB", [129e6 / MIB, 4e9 / MIB]),
        ("limit", ["700 MB", "1 GiB", "129M"], "MiB", [7e8 / MIB, 1024, 129e6 / MIB]),
        ("requests", ["1K", "1.2M", "950"], "", [1000, 1.2e6, 950]),
        ("probe (10.0.0.1)", ["19.5 ms", "1.20 s", "850 µs", "2ms"], "ms", [19.5, 1200, 0.85, 2]),
        ("cpu", ["20%", "0"], "%", [20, 0]),
        ("x", ["328971 m", "12 m"], "m", [328971, 12]),
        ("x (m)", ["328971m", "1.2 km", "5"], "m", [328971, 1200, 5]),
        ("rate", ["20 Mbps", "500 kb/s", "1 MB/s", "2 Mbps"], "Mbit/s", [20, 0.5, 8, 2]),
        ("delay_ms", ["20", "1 s"], "ms", [20, 1000]),
        ("requests_per_s", ["20"], "", [20]),
        ("delay_min", ["20"], "", [20]),
    ],
)
def test_a_column_has_one_unit(name, cells, unit, values):
    table = column_of(name, *cells)
    assert table.unit(name) == unit
    np.testing.assert_allclose(table.numbers(name), values, rtol=1e-15)


def test_a_column_is_found_and_read_in_the_unit_that_is_asked_for():
    assert column_of("Delay (s)", 0.02).numbers("delay_ms", "ms").tolist() == [20]
    assert column_of("x_km", "1.5").numbers("x", "m").tolist() == [1500]
    assert column_of("x", "7", "328971 m").numbers("x", "m").tolist() == [7, 328971]
    with pytest.raises(UserError, match="is in ft, which cannot be converted to m"):
        column_of("x (ft)", 3).numbers("x (ft)", "m")


def test_mobile_generations_are_text_and_not_sizes():
    assert column_of("mode", "4G", "5G", "5G").holds_text("mode")
    assert column_of("memory", "4G", "5G", "5G").holds_numbers("memory")


@pytest.mark.parametrize(
    ("column", "text", "value"),
    [
        (AMF["ram_limit"], "256M", 256),
        (AMF["ram_limit"], "4Gi", 4096),
        (AMF["ram_usage"], "250Mi", 262_144_000),
        (AMF["ram_usage"], "129M", 129e6),
        (AMF["cpu_limit"], "500m", 0.5),
        (AMF["cpu_limit"], "0,5", 0.5),
        (AMF["cpu_limit"], "1.250", 1.25),
        (AMF["n"], "1K", 1000),
        (PRESETS["amf"].target, "20ms", 0.02),
        (Column("memory", "MiB"), "256M", 244.140625),
        (Column("cpu", "millicores"), "500m", 500),
        # As the first release stored them.
        (Column("memory", "MiB", binary_sizes=True), "256M", 256),
        (Column("memory", binary_sizes=True), "4Gi", 4096),
        (Column("n", binary_sizes=True), "1K", 1000),
        (Column("delay_ms", binary_sizes=True), "1.5s", 1500),
    ],
)
def test_a_value_is_the_same_typed_and_in_a_table(column, text, value):
    assert column.parse(text) == value
    assert column.read(column_of(column.name, text)).tolist() == [value]


@pytest.mark.parametrize(
    ("column", "text", "message"),
    [
        (AMF["n"], "inf", "is infinite"),
        (AMF["n"], "1,250", "may hold a decimal mark"),
        (AMF["n"], "4 apples", "is not a number"),
        (AMF["n"], "1..2", "is not a number"),
        (AMF["cpu_usage"], "20%", "cannot be converted to CPUs"),
        (AMF["ram_limit"], "268435456", "too large for MiB"),
        (AMF["ram_limit"], "256m", "a fraction of a byte"),
        (PRESETS["amf"].target, "20m", "has no unit of time"),
        (Column("delay"), "20ms", "the model knows no unit"),
        (Column("memory"), "256M", "the model knows no unit"),
    ],
)
def test_a_value_that_cannot_be_converted_is_refused_both_ways(column, text, message):
    with pytest.raises(UserError, match=message):
        column.parse(text)
    with pytest.raises(UserError, match=message):
        column.read(column_of(column.name, text))
