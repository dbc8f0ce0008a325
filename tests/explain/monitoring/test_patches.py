"""Headroom, and advice as a Kubernetes patch."""

import numpy as np
import pytest
import yaml

from fedslice import UserError, advise, kubernetes_patch
from fedslice.explain.latency.advice import Advice


def test_headroom_is_the_load_that_advice_allows_less_the_rows_own(model, week):
    rows = week(1, 60)
    answers = model.predict_table(rows, sla=6)
    for _, row in answers.iterrows():
        limits = row[["cpu_limit", "ram_limit"]].to_dict()
        most = advise(model, limits, 6, slice_name=row["tenant"]).most_load or 0
        assert row["headroom"] == most - row["n"]
    assert (answers["headroom"] < 0).any()
    assert (answers["headroom"] > 0).any()
    assert "headroom" not in model.predict_table(rows)


def test_headroom_is_unknown_where_nothing_was_measured(model, week):
    rows = week(1, 3).assign(cpu_limit=[64, 2, 2], ram_limit=2048, n=[100, 5000, np.nan])
    assert np.isnan(model.headroom(rows, sla=1e6)).all()
    assert np.isnan(model.headroom(rows[2:], sla=6)).all()
    assert model.headroom(rows, sla=6)[1] < -4500


def test_the_patch_holds_the_advice(model):
    advice = advise(model, {"n": 300}, 15)
    cpus, mib = advice.recommendation.values()
    limits = {"cpu": f"{cpus * 1000:.0f}m", "memory": f"{mib:.0f}Mi"}
    resources = {"limits": limits, "requests": limits}
    assert advice.units == {"cpu_limit": "CPUs", "ram_limit": "MiB", "n": "", "mean": "s"}
    assert yaml.safe_load(kubernetes_patch(advice)) == {"resources": resources}
    pod = yaml.safe_load(kubernetes_patch(advice, "amf"))["spec"]["template"]["spec"]
    assert pod == {"containers": [{"name": "amf", "resources": resources}]}
    with pytest.raises(UserError, match=r"there is no patch\. No measured setting"):
        kubernetes_patch(advise(model, {"n": 300}, 0.1))


def test_units_are_converted_upwards_and_no_name_escapes_the_comment():
    values = {"memory_limit_bytes": 1e9, "cpu_request": 250.2, "cpu": 0.7, "replicas": 2.2}
    units = {"memory_limit_bytes": "bytes", "cpu_request": "millicores"}
    advice = Advice("For 'a\nspec: 1\u2028x: 2'.", values, units=units)
    patch = yaml.safe_load(kubernetes_patch(advice, "amf"))
    assert list(patch) == ["spec"]
    assert patch["spec"]["replicas"] == 3
    assert patch["spec"]["template"]["spec"]["containers"][0]["resources"] == {
        "limits": {"memory": "954Mi", "cpu": "700m"},
        "requests": {"memory": "954Mi", "cpu": "251m"},
    }


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"memory": 512}, "no unit of size"),
        ({"bandwidth": 20}, "not named for cpu, memory or replicas"),
        ({"cpu_a": 1, "cpu_b": 2}, "and so does another"),
        ({"replicas": 2}, "name the `container`"),
    ],
)
def test_a_control_that_has_no_certain_place_is_refused(values, message):
    with pytest.raises(UserError, match=message):
        kubernetes_patch(Advice("", values))


def test_advice_says_when_memory_would_sit_at_its_limit(model):
    # The generator uses 160 MiB, half a MiB for each request, and up to 600 MiB of cache.
    tight, roomy = (advise(model, {"n": 150, "ram_limit": mib}, 30) for mib in (256, 2048))
    assert (tight.memory_at_limit, roomy.memory_at_limit) == (True, False)
    assert "Memory would sit at its limit" in kubernetes_patch(tight)
    assert "Memory" not in roomy.reason
