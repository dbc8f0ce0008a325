import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from imodels import RuleFitRegressor
from sklearn.metrics import r2_score

from fedslice.common.errors import UserError
from fedslice.explain.latency.findings import METHODS, Findings
from fedslice.explain.latency.methods.lime_fit import local_fit
from fedslice.explain.latency.methods.pdp import partial_dependence
from fedslice.explain.latency.methods.shap_values import contributions
from fedslice.explain.latency.report.writing import write_report
from fedslice.explain.latency.summaries import summarise
from fedslice.federation.latency.model.rows import Rows
from fedslice.federation.latency.runtime.federation import Federation
from fedslice.federation.latency.sources import Data
from fedslice.federation.latency.synthetic import true_latency_s
from fedslice.federation.latency.tasks import SliceData


@pytest.mark.parametrize("method", METHODS)
def test_each_method_recovers_the_generators_truth(synthetic, method):
    ranks = synthetic.findings.importance[method]
    assert ranks["n"].rank == 1
    assert {ranks["cpu_limit"].rank, ranks["ram_limit"].rank} == {2, 3}
    assert ranks["cpu_usage"].share + ranks["ram_usage"].share < 0.12
    assert sum(rank.share for rank in ranks.values()) == pytest.approx(1)


def test_shap_and_lime_say_of_the_model_what_they_say_of_the_generator(black_box, synthetic):
    def truth(rows):
        return true_latency_s(*rows[:, [0, 1, 4]].T)

    explainer, rows = synthetic.explainer, synthetic.rows("test")[::12]
    true_shap = contributions(black_box(truth), rows, explainer.background).values
    assert r2_score(true_shap.ravel(), explainer.contributions(rows).values.ravel()) > 0.97
    true_lime, lime = (
        np.ravel([local_fit(predict, row, explainer.ranges).effects for row in rows])
        for predict in (truth, synthetic.model.predict)
    )
    assert r2_score(true_lime, lime) > 0.85


@pytest.mark.parametrize(("name", "column"), [("cpu_limit", 0), ("ram_limit", 1), ("n", 4)])
def test_curves_follow_the_generators_own(synthetic, name, column):
    curve, rows, truth = synthetic.findings.curves[name], synthetic.rows(), []
    for value in curve.values:
        rows[:, column] = value
        truth.append(true_latency_s(*rows[:, [0, 1, 4]].T).mean())
    np.testing.assert_allclose(curve.predictions, truth, rtol=0.15, atol=0.3)


def test_the_rules_find_the_ram_cliff(synthetic):
    assert any(
        term.coefficient > 5 and {"ram_limit", "n"} <= {each.feature for each in term.conditions}
        for term in synthetic.findings.rules.terms
    )


def test_the_rule_table_holds_on_rows_it_never_saw(synthetic, check_rules):
    check_rules(synthetic)


def test_summed_summaries_equal_those_of_the_pooled_rows(synthetic):
    """Few enough rows that none is sampled away, in slices of unlike size and load."""
    slices = [
        replace(data, training=data.training.take(np.arange(size)))
        for data, size in zip(synthetic.slices, (150, 1, 30, 60), strict=True)
    ]
    rows = np.concatenate([data.training.features for data in slices])
    histogram = synthetic.model.target_histogram
    few = replace(histogram, counts=histogram.counts * len(rows) / histogram.rows)
    model = replace(synthetic.model, target_histogram=few)
    found = Findings.of(summarise(model, Federation.in_process(slices)))

    curve, pair, names = found.curves["cpu_limit"], found.surfaces[0], model.schema.feature_names
    pooled = partial_dependence(model.regressor, rows, {0: np.array(curve.values)})
    np.testing.assert_allclose(curve.predictions, pooled, rtol=1e-4)
    grids = {names.index(n): np.array(v) for n, v in zip(pair.features, pair.values, strict=True)}
    np.testing.assert_allclose(
        pair.predictions, partial_dependence(model.regressor, rows, grids), rtol=1e-4
    )
    sizes = np.abs(synthetic.explainer.contributions(rows).values).mean(axis=0)
    np.testing.assert_allclose(list(found.shap_mean_size.values()), sizes, rtol=1e-3)


def test_a_slices_risk_is_near_the_share_that_it_measured(synthetic):
    for sla in (2, 7, 20):
        risks = synthetic.explainer.risks(sla)
        for data in synthetic.slices:
            assert risks[data.name] == pytest.approx((data.training.target > sla).mean(), abs=0.04)


def test_the_stage_is_repeatable(synthetic):
    again = summarise(synthetic.model, Federation.in_process(synthetic.slices))
    assert Findings.of(again) == synthetic.findings


def test_no_planted_value_leaves_a_slice(synthetic):
    planted = np.array([1.234567, 1234.567, 0.7654321, 765432123.0, 123.4567])
    lone = SliceData("lone", Rows(planted[None], np.array([5.0])))
    first = synthetic.slices[0]
    features = np.vstack([planted, first.training.features[1:]])
    slices = [lone, replace(first, training=Rows(features, first.training.target))]
    federation, sent = Federation.in_process(slices), []

    class Overheard:
        def run(self, task):
            for data in slices:
                reply = task(data)
                sent.extend(np.ravel(array) for array in reply.summed.values())
                sent.append(numbers_in(repr(reply.open)))
            return federation.run(task)

    def numbers_in(text):
        return np.array(re.findall(r"\d+\.\d+(?:e[+-]?\d+)?", text), dtype=float)

    sent.append(numbers_in(Findings.of(summarise(synthetic.model, Overheard())).model_dump_json()))
    every = np.abs(np.concatenate(sent))
    assert len(every) > 100_000
    assert not any(np.isclose(every, value, rtol=1e-8, atol=0).any() for value in planted)


@pytest.mark.parametrize(
    ("rows", "features", "target"),
    [(45, 2, "line"), (300, 1, "line"), (300, 3, "constant"), (300, 14, "negative")],
)
def test_awkward_tables_give_a_report(train_model, tmp_path, rows, features, target):
    values = np.random.default_rng(0).random((rows, features))
    frame = pd.DataFrame(values).add_prefix("x").assign(fixed=7.0)
    line = 1 + 5 * frame.x0
    frame["y"] = {"line": line, "constant": 3.0, "negative": -1e9 * line}[target]
    frame["tenant"] = ["lone", *["a", "b"] * rows][:rows]
    frame.to_csv(tmp_path / "rows.csv", index=False)
    names = tuple(frame.columns[:-2])
    data = Data(files=(tmp_path / "rows.csv",), target="y", features=names, slice_column="tenant")
    report = write_report(train_model(data, rounds=200).folder, tmp_path / "report")
    for shares in report.importance.values():
        assert shares["fixed"] < 1e-3
        assert target == "constant" or max(shares, key=shares.get) == "x0"


@pytest.mark.parametrize(
    ("attachments", "message"), [({}, "no summaries"), ({"summaries.json": b"{}"}, "damaged")]
)
def test_unusable_summaries_are_named(synthetic, attachments, message):
    with pytest.raises(UserError, match=message):
        Findings.of(replace(synthetic.model, attachments=attachments))


def test_federated_rules_are_as_faithful_as_imodels_on_the_pooled_rows(synthetic):
    rows, unseen, predict = synthetic.rows()[::2], synthetic.rows("test"), synthetic.model.predict
    pooled = RuleFitRegressor(n_estimators=30, max_rules=25, random_state=0).fit(
        rows, predict(rows)
    )
    pooled_fidelity = r2_score(predict(unseen), pooled.predict(unseen))
    assert synthetic.findings.rules.fidelity >= pooled_fidelity > 0.7
