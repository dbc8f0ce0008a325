import itertools
from dataclasses import replace

import numpy as np
import pytest

from fedslice.common.errors import UserError
from fedslice.explain.latency.advice import advise
from fedslice.federation.latency.synthetic import true_latency_s


def true_latency(limits, load):
    return true_latency_s(*np.array([[limits["cpu_limit"]], [limits["ram_limit"]], [load]]))[0]


@pytest.mark.parametrize(
    "prices", [{"cpu_limit": 1, "ram_limit": 0}, {"cpu_limit": 1, "ram_limit": 1}]
)
@pytest.mark.parametrize(("load", "sla"), [(100, 4), (250, 15), (400, 30)])
def test_advice_is_the_cheapest_and_meets_the_sla_in_truth(synthetic, load, sla, prices):
    advice, sizing = advise(synthetic.model, {"n": load}, sla, prices), synthetic.model.sizing
    assert true_latency(advice.recommendation, load) <= sla
    assert advice.upper <= sla
    costs = []
    for cpu, ram in itertools.product(*sizing.settings[:2]):
        point = np.array([[cpu, ram, load]])
        if sizing.covers(point)[0] and sizing.interval(point).upper[0] <= sla:
            costs.append(cpu * prices["cpu_limit"] + ram * prices["ram_limit"])
    assert advice.cost == pytest.approx(min(costs))


def test_a_fixed_limit_is_kept(synthetic):
    advice = advise(synthetic.model, {"n": 200, "ram_limit": "3Gi"}, 15, {"cpu_limit": 2})
    assert advice.recommendation["ram_limit"] == 3072
    assert advice.cost == 2 * advice.recommendation["cpu_limit"]


def test_the_most_load_is_safe_and_not_far_from_the_truth(synthetic):
    limits = {"cpu_limit": 1, "ram_limit": 2048}
    most = advise(synthetic.model, limits, 15).most_load
    assert true_latency(limits, most) <= 15 < true_latency(limits, 1.3 * most)
    assert "about where the measurements end" in advise(synthetic.model, limits, 1000).reason


@pytest.mark.parametrize(
    ("given", "sla", "reason"),
    [
        ({"n": 5000}, 1e6, "Nothing like attach requests at 5,000 was measured"),
        ({"n": -1}, 10, "Nothing like"),
        ({"cpu_limit": 64, "ram_limit": 1024}, 10, "Nothing like"),
        ({"n": 400}, 1, "No measured setting with attach requests at 400 meets the SLA of 1 s"),
    ],
)
def test_it_says_why_it_recommends_nothing(synthetic, given, sla, reason):
    advice = advise(synthetic.model, given, sla)
    assert (advice.recommendation, advice.upper, advice.most_load) == (None, None, None)
    assert reason in advice.reason


@pytest.mark.parametrize(
    ("given", "sla", "prices", "message"),
    [
        ({"cpu_limit": 1}, 5, {}, r"give the load \(n\)"),
        ({"n": 10, "cpu_usage": 1}, 5, {}, "'cpu_usage' is not one of cpu_limit, ram_limit, n"),
        ({"n": 10}, float("nan"), {}, "`sla`"),
        ({"n": 10}, 5, {"cpu_limit": 1}, "no price for ram_limit"),
        ({"n": 10}, 5, {"cpu_limit": -1, "ram_limit": 1}, "cpu_limit is negative"),
    ],
)
def test_bad_questions_are_refused(synthetic, given, sla, prices, message):
    with pytest.raises(UserError, match=message):
        advise(synthetic.model, given, sla, prices)


def test_a_model_without_controls_says_how_to_get_advice(synthetic):
    with pytest.raises(UserError, match="name its controls and its load"):
        advise(replace(synthetic.model, sizing=None), {"n": 10}, 5)
