"""On the AMF measurements of Mekki, Toumi and Ksentini, with ten slices and default settings."""

import itertools

import numpy as np
import pandas as pd
import pytest
import shap

from fedslice.explain.console.app import create_app
from fedslice.explain.latency.advice import advise
from fedslice.explain.latency.typical import typical_row
from fedslice.federation.latency.sources import Data

pytestmark = pytest.mark.slow

LOADS = range(20, 601, 40)
SLAS_S = (1, 2, 3, 5, 10, 15, 20, 30, 50, 80)
SIMILAR_LOAD = 10  # one step of the measurements


@pytest.fixture(scope="module", params=["iid", "profile", "load"])
def amf(request, train_model, real_data):
    file = real_data("amf/amf-performance.csv")
    return train_model(Data(files=(file,), preset="amf", slices=10, split=request.param))


@pytest.fixture(scope="module")
def measured(real_data):
    frame = pd.read_csv(real_data("amf/amf-performance.csv"))
    return frame.assign(ram_limit=frame.ram_limit.str[:-1].astype(float), s=frame["mean"] / 1e6)


def test_attach_requests_rank_first_under_all_four_methods(amf):
    assert [ranks["n"].rank for ranks in amf.findings.importance.values()] == [1, 1, 1, 1]


def test_twenty_distinct_rules_follow_the_model(amf, check_rules):
    check_rules(amf)


def test_shap_equals_shaps_exact_explainer(amf):
    rows = amf.rows("test")[::25]
    theirs = shap.explainers.Exact(amf.model.predict, amf.explainer.background)(rows, silent=True)
    assert np.abs(amf.explainer.contributions(rows).values - theirs.values).max() < 1e-4


def test_partial_dependence_stays_within_what_was_measured(amf, measured):
    assert max(np.max(pair.predictions) for pair in amf.findings.surfaces) < 1.1 * measured.s.max()


def test_150_sizing_questions(amf, measured):
    """A setting meets an SLA if its measurements near the load do: the median, or 95% of ten."""
    asked = []
    for load, sla in itertools.product(LOADS, SLAS_S):
        similar = measured[(measured.n - load).abs() <= SIMILAR_LOAD]
        settings = similar.groupby(["cpu_limit", "ram_limit"]).s
        medians, tails = settings.median(), settings.quantile(0.95)[settings.size() >= 10]
        advice = advise(amf.model, {"n": load}, sla)
        limits, nearest = advice.recommendation, advice.recommendation or advice.nearest
        asked.append(
            {
                "a median meets it": (medians <= sla).any(),
                "95% meet it": (tails <= sla).any(),
                "recommended": bool(limits),
                "wrong": bool(limits) and medians[tuple(limits.values())] > sla,
                "named one that does": bool(nearest)
                and medians.get(tuple(nearest.values()), np.inf) <= sla,
            }
        )
    asked = pd.DataFrame(asked)
    by_median, by_tail = asked[asked["a median meets it"]], asked[asked["95% meet it"]]
    print(f"\n{pd.concat([each.sum() for each in (asked, by_median, by_tail)], axis=1)}")
    assert asked.wrong.sum() <= 0.02 * asked.recommended.sum()
    assert by_tail.recommended.mean() >= 0.95
    assert by_median.recommended.mean() >= 0.75


def test_no_measured_setting_is_called_unmeasured(amf, measured):
    assert amf.model.sizing.covers(measured[["cpu_limit", "ram_limit", "n"]].to_numpy()).all()


def test_there_is_no_advice_past_the_measured_loads(amf):
    assert advise(amf.model, {"n": 540}, 1000).recommendation
    assert advise(amf.model, {"n": 650}, 1000).recommendation is None  # the most is 580


def test_the_console_shows_the_ram_cliff(amf):
    client = create_app([amf.folder]).test_client()
    page = client.get(
        f"/results/{amf.folder.name}/what-if?x.cpu_limit=2&x.ram_limit=256M&x.n=120"
    ).text
    shown = page.partition('id="prediction">')[2].partition(" s<")[0]
    assert float(shown) == pytest.approx(85, rel=0.1)
    assert (
        "Not measured"
        in client.get(
            f"/results/{amf.folder.name}/what-if?x.cpu_limit=2&x.ram_limit=256M&x.n=300"
        ).text
    )


def test_every_load_between_measured_ones_has_an_answer(amf, measured):
    for (cpus, mib), loads in measured.groupby(["cpu_limit", "ram_limit"]).n:
        between = np.arange(loads.min(), loads.max() + 1, 10)
        assert amf.model.sizing.covers(np.array([[cpus, mib, n] for n in between])).all()
        advice = advise(amf.model, {"cpu_limit": cpus, "ram_limit": mib}, 1000)
        assert advice.may_bear_more
        last = min(loads.max(), amf.model.sizing.settings[-1].max())  # a few rows lie beyond that
        assert abs(advice.most_load - last) <= SIMILAR_LOAD


def test_a_setting_between_measured_ones_is_answered_and_said_to_be_so(amf, measured):
    assert measured.query("cpu_limit == 2.5 and ram_limit == 2304").n.max() < 300
    client, address = create_app([amf.folder]).test_client(), f"/results/{amf.folder.name}/what-if"
    for mib, is_measured in ((2048, True), (2304, False)):
        page = client.get(f"{address}?x.cpu_limit=2.5&x.ram_limit={mib}&x.n=300&sla=30").text
        assert "Meets the SLA" in page
        assert ('id="between"' not in page) == is_measured


@pytest.mark.parametrize("given", [{}, {"cpu_limit": 1, "ram_limit": 1024, "n": 200}])
def test_the_made_up_state_gives_the_latency_of_the_rows_at_its_setting(amf, measured, given):
    row = dict(zip(amf.model.schema.feature_names, typical_row(amf.model, given), strict=True))
    same = measured[
        (measured.cpu_limit == row["cpu_limit"]) & (measured.ram_limit == row["ram_limit"])
    ]
    near = same[(same.n - row["n"]).abs() <= SIMILAR_LOAD]
    assert near.s.quantile(0.1) <= amf.model.predict(row)[0] <= near.s.quantile(0.9)
    assert amf.model.in_range(row)[0]
