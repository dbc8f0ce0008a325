"""Ways in which a slice could be given away, each beside a control that shows it."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

import fedslice
from fedslice.common.errors import UserError
from fedslice.explain.latency.axes import Axis
from fedslice.explain.latency.methods.rules import Bound, Rule
from fedslice.explain.latency.summaries import rule_tables
from fedslice.federation.latency.model.histograms import MIN_ROWS
from fedslice.federation.latency.model.rows import Rows
from fedslice.federation.latency.runtime.federation import (
    Federation,
    HostedSlices,
    QuorumError,
    Terms,
)
from fedslice.federation.latency.runtime.hosts import HostLostError, LocalHost
from fedslice.federation.latency.stages import census
from fedslice.federation.latency.stages.errors import measure_errors
from fedslice.federation.latency.stages.levels import starting_levels
from fedslice.federation.latency.tasks import Reply, SliceData

FORMAT_1 = Path(__file__).with_name("format-1")
TENANTS = {"acme": 512, "globex": 1024, "initech": 2048}  # each with a RAM limit of its own


def tenant(limit, rows=400):
    random = np.random.default_rng(limit)
    users = random.geometric(20 / limit, rows)
    delay = (5 + 100 * users / limit) * random.lognormal(0, 0.1, rows)
    return pd.DataFrame({"ram": limit, "users": users, "delay": delay})


def held(name, rows=100, level=1.0, test_rows=0):
    random = np.random.default_rng(list(name.encode()))
    features = random.random((rows + test_rows, 5))
    every = Rows(features, level * (1 + features[:, 0]) * random.lognormal(0, 0.1, len(features)))
    training, test = np.split(np.arange(len(every)), [rows])
    return SliceData(name, every.take(training), test=every.take(test))


def text_of(folder):
    return "".join(file.read_text() for file in folder.rglob("*.json"))


@pytest.fixture(scope="module")
def tenants():
    tables = {name: tenant(limit) for name, limit in TENANTS.items()}
    return fedslice.train_latency(tables, target="delay", controls=["ram"], load="users", rounds=30)


def test_a_shared_copy_holds_nothing_of_another_slice(fedslice, tenants, tmp_path):
    tenants.save(tmp_path / "whole")
    assert all(name in text_of(tmp_path / "whole") for name in TENANTS)
    assert not any(name in (tmp_path / "whole/model.json").read_text() for name in TENANTS)

    fedslice.run("latency", "share", tmp_path / "whole", "--out", tmp_path / "a", "--slice", "acme")
    assert [name for name in TENANTS if name in text_of(tmp_path / "a")] == ["acme"]
    assert [file.name for file in (tmp_path / "a/slices").iterdir()] == ["001.json"]
    rows, copy = tenant(512), tenants.share("acme")
    np.testing.assert_array_equal(copy.interval(rows).upper, tenants.interval(rows, "acme").upper)

    tenants.share().save(tmp_path / "none")
    assert not any(name in text_of(tmp_path / "none") for name in TENANTS)


def test_a_shared_copy_is_not_written_beside_a_checkpoint(tmp_path):
    options = {"target": "delay", "slices": 3, "rounds": 1, "summaries": False}
    model = fedslice.train_latency(tenant(512), out=tmp_path, **options)
    with pytest.raises(UserError, match="describes every slice"):
        model.share("slice-1").save(tmp_path, force=True)
    assert len(fedslice.load_model(tmp_path).slices) == 3


def test_text_that_only_tells_the_slices_apart_is_no_feature():
    rows = pd.concat(tenant(ram).assign(tenant=n, city=n[::-1]) for n, ram in TENANTS.items())
    model = fedslice.train_latency(
        rows, target="delay", slice_column="tenant", rounds=1, summaries=False
    )
    assert model.schema.feature_names == ("ram", "users")


def test_the_grids_hold_no_tenants_histogram(tenants):
    stored = safetensors.numpy.load_file(FORMAT_1 / "weights.safetensors")
    assert any("grids" in key and each.ndim == 3 and each.max() > 1 for key, each in stored.items())
    for model in (tenants, fedslice.load_model(FORMAT_1)):
        assert model.grids.measured.dtype == model.sizing.grid.measured.dtype == bool


def test_no_stored_bin_holds_a_handful_of_rows(tenants):
    users = tenant(2048).users.to_numpy(float)
    raw = Federation.in_process([SliceData("a", Rows(users[:, None], users))])
    assert census.feature_histograms(raw, 1)[0].counts.min() == 1
    for histogram in (*tenants.histograms, tenants.target_histogram):
        assert histogram.counts.min() >= MIN_ROWS


def test_share_strips_a_model_of_format_1(tmp_path):
    described = json.loads((FORMAT_1 / "model.json").read_text())
    names = [entry["name"] for entry in described["model"]["trust"]]
    old = fedslice.load_model(FORMAT_1)
    old.share(names[0]).save(tmp_path)
    assert [name for name in names if f'"{name}"' in text_of(tmp_path)] == names[:1] != names
    copy, rows = fedslice.load_model(tmp_path), old.background()
    assert min(histogram.counts.min() for histogram in copy.histograms) >= MIN_ROWS
    np.testing.assert_array_equal(copy.interval(rows).upper, old.interval(rows, names[0]).upper)


def rows_given_away_by_nested_rules(model, data):
    """Subtract the products under rules that differ by one row, and look that row up."""
    axes = [Axis.of(histogram, rule_tables.CUTS) for histogram in model.histograms]
    cuts, features = axes[2].cuts, len(axes)
    rules = [Rule((Bound(2, -np.inf, cut),)) for cut in cuts]
    terms = rule_tables.RuleModel(model, axes, 1.0, rules)
    products = terms.sum_fitting(data).summed["products"]
    between = np.diff(products[1 + features : -1, : 1 + features], axis=0)
    means, deviations = terms.scales
    rebuilt = between[between[:, 0].round() == 1, 1:] * deviations[:-1] + means[:-1]
    columns = zip(axes, data.training.features.T, strict=True)
    real = np.column_stack([axis.rounded(values) for axis, values in columns])
    return [np.isclose(real, row, rtol=1e-4).all(axis=1).any() for row in rebuilt]


def test_nested_rules_give_no_row_away(model, monkeypatch):
    data = SliceData("small", Rows(model.background(80), np.ones(80)))
    found = rows_given_away_by_nested_rules(model, data)
    assert len(found) >= 5
    assert not any(found)
    monkeypatch.setattr(rule_tables, "swapped", lambda rows, *_: rows)
    monkeypatch.setattr(rule_tables, "is_rare_copy", lambda mixed, _: np.zeros(len(mixed), bool))
    assert all(rows_given_away_by_nested_rules(model, data))


def test_finding_a_slice_in_another_unit_takes_no_sum_without_it(monkeypatch):
    """Two totals, one with the slice and one without, would differ by its own moments."""
    slices = [held("a"), held("b"), held("c"), held("odd", level=1000)]
    federation, sums, run = Federation.in_process(slices), [], Federation.run

    def overheard(self, task, limit=1e9):
        sums.append([task(data).summed for data in slices])
        return run(self, task, limit)

    histograms = census.feature_histograms(federation, 5)
    monkeypatch.setattr(Federation, "run", overheard)
    assert list(starting_levels(federation, histograms)) == ["odd"]
    (terms,) = (each for each in sums if any(each))
    assert all(np.any(term["moments"]) for term in terms)
    assert federation.names == ["a", "b", "c", "odd"]


def test_the_error_of_a_few_rows_is_in_no_message_and_no_total(model):
    def errors_of(*slices):
        interval = model.forecaster(None).interval
        return measure_errors(
            Federation.in_process(slices), lambda _: interval, model.target_histogram
        )

    large = [held(name, test_rows=20) for name in "ab"]
    overall, own = errors_of(*large, held("tiny", rows=3, test_rows=1))
    assert own["tiny"] is None
    figures = {key: value for key, value in vars(errors_of(*large)[0]).items() if value is not None}
    assert {key: vars(overall)[key] for key in figures} == pytest.approx(figures, rel=1e-4)
    assert errors_of(*large, held("enough", test_rows=MIN_ROWS))[1]["enough"].rows == MIN_ROWS


class Mortal(LocalHost):
    dead = False

    def start(self, job):
        return self.restart if self.dead else super().start(job)

    def restart(self):
        raise HostLostError("it is gone")


def across_nodes(names, **terms):
    hosts = {name: Mortal() for name in names}
    hosted = [HostedSlices(host, lambda _, name=name: [held(name)]) for name, host in hosts.items()]
    federation = Federation(hosted, across_nodes=True, notify=lambda _: None)
    federation.agree_to(Terms(**terms))
    return federation, hosts


def count(federation):
    return federation.run(lambda _: Reply({"slices": np.array(1)})).totals["slices"]


def test_a_federation_across_nodes_sums_over_three_slices_or_not_at_all():
    for names, terms in [("ab", {}), ("abc", {"quorum": 2})]:
        with pytest.raises(UserError, match="needs 3 slices"):
            count(across_nodes(names, **terms)[0])
    federation, hosts = across_nodes("abc")
    assert (count(federation), federation.hides_each_slice) == (3, True)
    hosts["c"].dead = True
    with pytest.raises(QuorumError, match="2 of the slices are left and the quorum is 3"):
        count(federation)

    federation, hosts = across_nodes("abc", allow_few_slices=True)
    count(federation)
    hosts["c"].dead = True
    assert (count(federation), federation.hides_each_slice) == (2, False)


@pytest.mark.parametrize("slices", [1, 2, 3])
def test_a_model_is_called_secure_only_with_three_slices(slices):
    model = fedslice.train_latency(
        tenant(512), target="delay", slices=slices, rounds=1, summaries=False
    )
    assert model.training.secure == (slices == 3)


def test_no_row_that_rules_are_fitted_to_is_a_rare_real_one_by_chance(model, monkeypatch):
    axes = [Axis.of(histogram, 16) for histogram in model.histograms]
    rows = model.background(1500)
    real = np.column_stack([axis.rounded(own) for axis, own in zip(axes, rows.T, strict=True)])

    def copies():
        data = SliceData("large", Rows(rows, np.ones(len(rows))))
        fitted = rule_tables.RuleModel(model, axes, 1.0).fitting_rows(data)
        alike = (fitted[:, None] == real).all(axis=2).sum(axis=1)
        return ((alike > 0) & (alike < MIN_ROWS)).sum()

    monkeypatch.setattr(rule_tables, "HELD_OUT_FOLDS", 0)
    assert copies() == 0
    monkeypatch.setattr(rule_tables, "is_rare_copy", lambda mixed, _: np.zeros(len(mixed), bool))
    assert copies() > 0


def test_where_one_feature_alone_varies_the_rules_rows_owe_nothing_to_the_slices(model):
    axes = [Axis.of(histogram, rule_tables.CUTS) for histogram in model.histograms]
    fitted = []
    for seed in (1, 2):
        rows = model.background(100, seed)
        rows[:, 3:], rows[:, :2] = rows[0, 3:], rows[0, :2]
        data = SliceData("plain", Rows(rows, np.ones(len(rows))))
        fitted.append(rule_tables.RuleModel(model, axes, 1.0).fitting_rows(data))
    for own in fitted:
        assert min(len(np.unique(column)) for column in own.T) > 1
