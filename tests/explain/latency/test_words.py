import pytest

from fedslice.common.errors import UserError
from fedslice.explain.latency import words
from fedslice.explain.latency.findings import Condition, Term
from fedslice.explain.latency.questions import read_values
from fedslice.federation.latency.model.schema import PRESETS

AMF = PRESETS["amf"]


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (84.62, "84.6"),
        (100.0, "100"),
        (2304.4, "2,304"),
        (-0.05, "-0.05"),
        (-0.0, "0"),
        (2e-9, "2e-09"),
    ],
)
def test_numbers(value, text):
    assert words.number(value) == text


def test_a_miss_is_never_rounded_into_a_hit():
    assert words.beside(10.004, 10, AMF.target) == "10.004 s"
    assert words.beside(9.52, 10, AMF.target) == "9.52 s"
    assert [words.percent(share) for share in (0, 0.001, 0.999, 1)] == ["0%", "<1%", ">99%", "100%"]


def test_a_rule_in_words_and_as_a_formula():
    conditions = [
        Condition(feature="ram_limit", at_most=256),
        Condition(feature="n", above=90, at_most=130),
    ]
    rule = Term(type="rule", conditions=conditions, coefficient=1, support=1, importance=1)
    assert words.formula(rule) == "ram_limit <= 256 & 90 < n <= 130"
    expected = "RAM limit at most 256 MiB and attach requests over 90 but at most 130"
    assert words.in_words(rule, AMF) == expected


def test_typed_values_are_read_in_their_columns_units():
    typed = {"CPU Limit": "500m", "ram_limit": "1Gi", "ram_usage": "1Gi", "cpu_usage": "0,25"}
    expected = {"cpu_limit": 0.5, "ram_limit": 1024, "ram_usage": 2**30, "cpu_usage": 0.25}
    assert read_values(typed.items(), AMF, AMF.feature_names) == expected


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ([("m", 1)], "'m' is not one of cpu_limit"),
        ([("n", 1), ("N", 2)], "n is given twice"),
        ([("n", "many")], "n: 'many' is not a number"),
        ([("n", "")], "n: '' is not a number"),
        ([("n", float("nan"))], "n: 'nan' is not a number"),
    ],
)
def test_bad_values_are_named(pairs, message):
    with pytest.raises(UserError, match=message):
        read_values(pairs, AMF, AMF.feature_names)


def test_places_and_gaps_are_said_as_readers_know_them():
    assert " ".join(map(words.place, (1, 2, 3, 4, 11, 22))) == "1st 2nd 3rd 4th 11th 22nd"
    assert words.labelled_gap(AMF, "cpu_usage and n") == "CPU used and attach requests"
