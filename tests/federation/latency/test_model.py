import json
import resource
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from fedslice.common.errors import UserError
from fedslice.common.tables import parse_table, read_table
from fedslice.federation.latency.model import load_model
from fedslice.federation.latency.synthetic import true_latency_s, write_synthetic_amf

STORED = Path(__file__).with_name("format-1")


@pytest.fixture(scope="module")
def unseen(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("unseen") / "amf.csv"
    write_synthetic_amf(path, rows=4000, seed=1)
    table = read_table(path)
    return model.schema.feature_array(table), model.schema.target.read(table)


def test_both_models_recover_the_generators_truth(model, unseen):
    features, _ = unseen
    sizing_inputs = features[:, [0, 1, 4]]
    truth = true_latency_s(*sizing_inputs.T)
    assert np.abs(model.predict(features) / truth - 1).mean() < 0.03
    assert np.abs(model.sizing.predict(sizing_inputs) / truth - 1).mean() < 0.05
    assert model.synthetic


def test_the_reported_errors_are_those_of_unseen_rows(model, unseen):
    features, target = unseen
    errors = model.predict(features) - target
    assert model.errors.rows == 2400
    assert model.errors.mae == pytest.approx(np.abs(errors).mean(), rel=0.1)
    assert model.errors.r2 == pytest.approx(1 - np.mean(errors**2) / target.var(), abs=0.01)


def test_intervals_hold_for_light_and_heavy_loads_alike(model, unseen):
    features, target = unseen
    interval = model.interval(features)
    holds, width = (
        (interval.lower <= target) & (target <= interval.upper),
        interval.upper - interval.lower,
    )
    light, heavy = features[:, 4] < 100, features[:, 4] > 400
    assert 0.87 < holds.mean() < 0.93
    assert min(holds[light].mean(), holds[heavy].mean()) > 0.83
    relative_width = width / interval.prediction
    assert relative_width[heavy].mean() > 1.2 * relative_width[light].mean()


@pytest.mark.parametrize("slice_name", [None, "slice-4"])
def test_violation_probabilities_agree_with_the_intervals(model, unseen, slice_name):
    features = unseen[0][model.in_range(unseen[0])][:50]
    interval = model.interval(features, slice_name)
    for bound, expected in ((interval.lower, 0.95), (interval.upper, 0.05)):
        probability = model.violation_probability(features, bound, slice_name)
        np.testing.assert_allclose(probability, expected, atol=1e-3)


def test_violation_probabilities_come_true_as_often_as_they_say(model, unseen):
    features, target = unseen
    slas = model.predict(features) * np.random.default_rng(0).uniform(0.85, 1.15, len(target))
    probability = model.violation_probability(features, slas)
    for low in (0, 0.25, 0.5, 0.75):
        group = (low <= probability) & (probability < low + 0.25)
        assert (target > slas)[group].mean() == pytest.approx(probability[group].mean(), abs=0.07)
    assert model.violation_probability(features, -1.0).min() > 0.99


def test_in_range_is_judged_jointly(model, unseen):
    assert model.in_range(unseen[0]).mean() > 0.97
    usual = [4, 2048, 1.3, 6e8, 400]
    more_cpu_used_than_the_limit, beyond_the_loads = [0.5, *usual[1:]], [*usual[:4], 900]
    rows = np.array([usual, more_cpu_used_than_the_limit, beyond_the_loads, [np.nan] * 5])
    assert model.in_range(rows).tolist() == [True, False, False, False]


def test_the_median_stays_among_the_targets_that_were_measured(model):
    wild = np.random.default_rng(0).normal(0, 1e4, (2000, 5))
    interval = model.interval(wild)
    assert model.predict(wild).max() <= model.target_histogram.highs[-1]
    assert (interval.lower >= 0).all()
    assert ((interval.lower <= interval.prediction) & (interval.prediction <= interval.upper)).all()


def test_more_resources_never_mean_more_latency(model):
    points = np.random.default_rng(0).uniform([0, 0, 0], [5, 5000, 600], (3000, 3))
    before = model.sizing.interval(points)
    for step in ([0.3, 0, 0], [0, 200, 0], [0, 0, -20]):
        after = model.sizing.interval(points + step)
        assert (after.prediction <= before.prediction * (1 + 1e-5)).all()
        assert (after.upper <= before.upper * (1 + 1e-5)).all()
    assert model.sizing.covers(np.array([[2, 1024, 200], [2, 1024, 505.0]])).tolist() == [
        True,
        False,
    ]


def test_embeddings_add_up_to_the_prediction(model):
    rows, regressor = model.background(), model.regressor
    np.testing.assert_allclose(
        regressor.head(regressor.embed(rows).sum(axis=1)), model.predict(rows), 1e-4
    )


def test_the_trust_table_sees_how_far_slices_sit_apart(model):
    assert [entry.rows for entry in model.trust] == [3000] * 4
    lightest, second, *_ = model.trust
    assert lightest.distance > 0.9
    assert second.distance == pytest.approx(2 / 3, abs=0.05)


def test_predict_keeps_every_row_and_the_users_own_columns(model):
    text = "note;N;cpu_limit;ram_limit;cpu_usage;ram_usage;upper;mean\n"
    text += "a;400;4;2Gi;1,3;600000000;x;2,5\nb;;4;2Gi;1,3;600000000;y;\n"
    answered = model.predict_table(parse_table(text.encode(), "rows.csv"), sla=1000)
    assert answered["prediction"].iloc[0] == pytest.approx(true_latency_s(4, 2048, 400), rel=0.05)
    assert answered[["note", "cpu_usage", "input_upper", "in_range"]].to_numpy().tolist() == [
        ["a", "1.3", "x", True],
        ["b", "1.3", "y", False],
    ]
    assert answered["mean"].tolist() == ["2.5", ""]
    assert answered.iloc[1][["prediction", "lower", "upper", "violation_probability"]].isna().all()


def test_an_unknown_slice_is_named(model):
    with pytest.raises(UserError, match="no slice 'north'; it has slice-1"):
        model.interval(model.background(), "north")


def test_a_saved_model_is_the_same_model(model, tmp_path):
    replace(model, attachments={"summaries.json": b"[1.5]"}).save(tmp_path)
    loaded, rows = load_model(tmp_path), model.background()
    np.testing.assert_array_equal(loaded.interval(rows).upper, model.interval(rows).upper)
    assert (loaded.schema, loaded.trust, loaded.training) == (
        model.schema,
        model.trust,
        model.training,
    )
    assert loaded.attachments == {"summaries.json": b"[1.5]"}
    assert loaded.slices == model.slices


def test_a_model_stored_in_format_1_still_opens():
    stored = load_model(STORED)
    interval = stored.interval(np.array([[1.0, 300.0]]))
    assert stored.schema.feature_names == ("cpu_limit", "n")
    assert interval.prediction == pytest.approx(16.89840, rel=1e-4)
    assert interval.upper == pytest.approx(19.75759, rel=1e-4)
    assert stored.sizing.predict(np.array([[1.0, 300.0]])) == pytest.approx(16.61705, rel=1e-4)


def newer(content):
    return json.dumps(json.loads(content) | {"format_version": 3}).encode()


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("model.json", newer, "format version 3"),
        ("model.json", lambda content: content[:200], "is damaged"),
        (
            "model.json",
            lambda content: content.replace(b'"scale"', b'"x"'),
            "is damaged",
        ),
        (
            "weights.safetensors",
            lambda content: content[:-4] + b"oops",
            "safetensors is not as it was written",
        ),
    ],
)
def test_a_newer_or_damaged_folder_is_refused(tmp_path, name, change, message):
    folder = shutil.copytree(STORED, tmp_path / "model")
    (folder / name).write_bytes(change((folder / name).read_bytes()))
    with pytest.raises(UserError, match=message):
        load_model(folder)


def test_a_full_disk_leaves_the_earlier_model_intact(model, tmp_path):
    folder = shutil.copytree(STORED, tmp_path / "model")
    before = {path.name: path.read_bytes() for path in folder.iterdir()}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        with pytest.raises(UserError, match="cannot write"):
            model.save(folder, force=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == before
