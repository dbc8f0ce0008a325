import json
import re
import sys

import numpy as np
import pytest
import safetensors.numpy

from fedslice.explain.latency.report.writing import write_report
from fedslice.explain.latency.summaries import summarise
from fedslice.federation.latency import joining
from fedslice.federation.latency.joining import open_federation
from fedslice.federation.latency.model.rows import Rows
from fedslice.federation.latency.runtime.federation import Federation
from fedslice.federation.latency.runtime.manager import SliceManagers
from fedslice.federation.latency.settings import Settings
from fedslice.federation.latency.sources import Data
from fedslice.federation.latency.synthetic import synthetic_amf
from fedslice.federation.latency.tasks import Reply, SliceData
from fedslice.federation.latency.training import train

# The largest and the smallest of their columns, ordinary values, and one that many rows repeat.
PLANTED = {
    "cpu_usage": [3.87654321, 0.00123457, 0.71828183],
    "ram_usage": [7_654_321_987.0, 612_345_678.0],
    "n": [987.654321],
    "mean": [98_765_432.0, 3_141_593.0],
}
SECRETS = np.array([*np.concatenate(list(PLANTED.values())), 98.765432, 3.141593])


@pytest.fixture
def data(tmp_path):
    frames = [
        synthetic_amf(rows, seed).astype({"n": float})
        for seed, rows in enumerate([400, 400, 400, 1])
    ]
    for column, values in PLANTED.items():
        frames[0].loc[: 3 * len(values) - 1, column] = np.tile(values, 3)
        frames[3].loc[0, column] = values[-1]
    frames[1].loc[:200, "cpu_usage"] = PLANTED["cpu_usage"][-1]
    files = tuple(tmp_path / f"slice-{index}.csv" for index in range(len(frames)))
    for frame, file in zip(frames, files, strict=True):
        frame.to_csv(file, index=False)
    return Data(files, preset="amf")


def numbers_in(value):
    """Every number in a message, however deeply it is wrapped, and those written in its text."""
    if isinstance(value, str):
        return np.array(re.findall(r"\d+\.?\d*(?:e[+-]?\d\d?)?", value), float)
    if isinstance(value, np.ndarray | np.number | float | int):
        return np.ravel(value).astype(float)
    if value is None:
        return np.empty(0)
    if isinstance(value, dict):
        value = [*value.keys(), *value.values()]
    elif not isinstance(value, list | tuple):
        value = [vars(value)]
    return np.concatenate([[], *map(numbers_in, value)])


def secrets_in(value):
    numbers = numbers_in(value)
    single = SECRETS.astype(np.float32).astype(float)
    near = [np.isclose(numbers, secret, rtol=1e-9, atol=0).any() for secret in SECRETS]
    return SECRETS[near | np.isin(single, numbers)].tolist()


def test_planted_values_are_in_no_message_no_model_folder_and_no_report(
    data, tmp_path, monkeypatch
):
    before_masking, answer, survey = [], SliceManagers.answer, joining.survey

    def overheard(work):
        return lambda *given: before_masking.append(work(*given)) or before_masking[-1]

    monkeypatch.setattr(joining, "survey", overheard(survey))
    monkeypatch.setattr(
        SliceManagers,
        "answer",
        lambda self, tasks, *rest: answer(self, {n: overheard(t) for n, t in tasks.items()}, *rest),
    )
    with open_federation(data, in_process=True) as (federation, schema):
        model = train(federation, schema, Settings(rounds=10))
        model = summarise(model, federation)
        assert len(before_masking) > 100
        assert secrets_in(before_masking) == []

        federation.run(lambda own: Reply(open=own.training))  # the search can find a real leak
        assert len(secrets_in(before_masking[-4:])) >= 8

    model.save(tmp_path / "model")
    report = write_report(tmp_path / "model", tmp_path / "report")
    assert secrets_in(safetensors.numpy.load_file(tmp_path / "model/weights.safetensors")) == []
    for file in (*(tmp_path / "model").rglob("*.json"), report.json):
        assert secrets_in(json.loads(file.read_text())) == []
    assert secrets_in(report.html.read_text()) == []


def test_masks_change_what_is_sent_and_not_the_model(data, train_here):
    masked, plain = (train_here(data, rounds=10, secure=secure) for secure in (True, False))
    np.testing.assert_array_equal(masked.regressor.weights, plain.regressor.weights)
    assert masked.errors == plain.errors
    assert (masked.training.secure, plain.training.secure) == (True, False)
    assert not train_here(data, rounds=1, strategy="median").training.secure


def test_what_a_slice_sends_is_masked_by_default(monkeypatch):
    sent = []
    monkeypatch.setattr(
        "fedslice.federation.latency.runtime.manager.add_words",
        lambda words: sent.extend(words) or sum(words),
    )
    slices = [SliceData(name, Rows(np.zeros((1, 1)), np.zeros(1))) for name in "abc"]
    outcome = Federation.in_process(slices).run(lambda own: Reply({"zeros": np.zeros(100)}))
    assert not outcome.totals["zeros"].any()
    assert np.shape(sent) == (3, 100)
    assert np.all(sent)


def test_the_orchestrators_process_opens_no_slices_file(ray_running, data):
    opened, watched = [], [*data.files, *map(str, data.files)]
    sys.addaudithook(
        lambda event, given: event == "open" and given[0] in watched and opened.append(given[0])
    )
    with open_federation(data) as (federation, schema):
        train(federation, schema, Settings(rounds=2))
    assert opened == []
    with open_federation(data, in_process=True):
        assert opened
