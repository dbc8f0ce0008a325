import itertools
import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from sklearn.metrics import r2_score

from fedslice.explain.latency.explainer import Explainer
from fedslice.explain.latency.summaries import summarise
from fedslice.explain.latency.words import formula
from fedslice.federation.latency.joining import open_federation
from fedslice.federation.latency.settings import Settings
from fedslice.federation.latency.sources import Data
from fedslice.federation.latency.synthetic import write_synthetic_amf
from fedslice.federation.latency.tasks import Reply, SliceData
from fedslice.federation.latency.training import train

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@dataclass(frozen=True)
class Trained:
    folder: Path
    explainer: Explainer
    slices: list[SliceData]

    @property
    def model(self):
        return self.explainer.model

    @property
    def findings(self):
        return self.explainer.findings

    def rows(self, part="training"):
        return np.concatenate([getattr(data, part).features for data in self.slices])


@pytest.fixture(scope="session")
def train_model(tmp_path_factory):
    """Trains and summarises as `latency train` does, with the slices in this process."""

    def run(data, name="model", **settings):
        folder = tmp_path_factory.mktemp("explain") / name
        with open_federation(data, in_process=True) as (federation, schema):
            model = train(federation, schema, Settings(**settings))
            summarise(model, federation).save(folder)
            slices = federation.run(lambda data: Reply(open=data)).open
        return Trained(folder, Explainer.load(folder), list(slices.values()))

    return run


@pytest.fixture(scope="session")
def black_box():
    """Makes any function from (rows, features) to (rows,) a `Separable` model."""

    def embed(features):
        return features[:, :, None] * np.eye(features.shape[1])

    return lambda function: SimpleNamespace(embed=embed, head=function)


@pytest.fixture(scope="session")
def synthetic_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("explain") / "synthetic.csv"
    write_synthetic_amf(path)
    return path


@pytest.fixture(scope="session")
def synthetic(train_model, synthetic_file):
    data = Data(files=(synthetic_file,), preset="amf", slices=4, split="load")
    return train_model(data, "synthetic")


@dataclass(frozen=True)
class Hostile:
    """Names that a page or a spreadsheet would run, if it were let."""

    script = "<script>window.hacked=1</script>"
    image = '"><img src=x onerror=window.hacked=1>'
    link = '<a href="/x">%{x}</a>'
    formula = "=HYPERLINK(1)"


@pytest.fixture(scope="session")
def hostile(train_model, tmp_path_factory):
    """A model with one control, whose columns and slices have hostile names, and its file."""
    names, random = Hostile(), np.random.default_rng(0)
    limit, load = random.integers(1, 5, 900), 10 * random.integers(1, 11, 900)
    columns = {names.script: limit, names.formula: load, names.link: random.random(900)}
    frame = pd.DataFrame(columns | {names.image: load / limit * random.lognormal(0, 0.05, 900)})
    frame["tenant"] = random.choice([names.script, names.formula, names.link], 900)
    path = tmp_path_factory.mktemp("explain") / "hostile.csv"
    frame.to_csv(path, index=False)
    data = Data(
        files=(path,),
        target=names.image,
        features=tuple(columns),
        controls=(names.script,),
        load=names.formula,
        slice_column="tenant",
    )
    return train_model(data, names.image, rounds=200), names, path


@pytest.fixture(scope="session")
def browser():
    chromium = os.environ.get("FEDSLICE_CHROMIUM") or shutil.which("chromium")
    if chromium is None:
        pytest.skip("no chromium on PATH, and FEDSLICE_CHROMIUM does not name one")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)


@pytest.fixture(scope="session")
def spare_tabs(browser):
    """Blank tabs that tests have handed back. Opening one costs four times what a page does."""
    return []


@pytest.fixture
def visit(browser, spare_tabs):
    """Opens an address. The test fails on a script error or a request to anywhere else."""
    problems, opened = [], []

    def refuse(route):
        problems.append(route.request.url)
        route.abort()

    def failed(error):
        problems.append(error)

    def blocked(message):
        if "Content Security Policy" in message.text:
            problems.append(message.text)

    def open_page(url, width=1400):
        home = url if url.startswith("file:") else "/".join(url.split("/")[:3]) + "/"
        opened.append(page := spare_tabs.pop() if spare_tabs else browser.new_page())
        page.set_default_timeout(90_000)
        page.set_viewport_size({"width": width, "height": 900})
        page.route(lambda address: not address.startswith(home), refuse)
        page.on("pageerror", failed)
        page.on("console", blocked)
        page.goto(url)
        return page

    yield open_page
    for page in reversed(opened):
        page.remove_listener("pageerror", failed)
        page.remove_listener("console", blocked)
        page.goto("about:blank")
        page.unroute_all()
        page.context.clear_permissions()
        spare_tabs.append(page)
    assert not problems


@pytest.fixture(scope="session")
def check_rules():
    """Recomputes a rule table from its printed formulas, with pandas, on the test rows."""

    def check(trained):
        frame = pd.DataFrame(trained.rows("test"), columns=trained.model.schema.feature_names)
        table = trained.findings.rules
        columns = [frame.eval(formula(term)).to_numpy() for term in table.terms]
        fitted = table.intercept + np.array([t.coefficient for t in table.terms]) @ columns
        fidelity = r2_score(trained.model.predict(frame.to_numpy()), fitted)
        assert fidelity >= 0.95
        assert table.fidelity == pytest.approx(fidelity, abs=0.015)

        rules = [pair for pair in zip(table.terms, columns, strict=True) if pair[0].type == "rule"]
        assert 0 < len(rules) <= 20
        for term, covered in rules:
            assert term.support == pytest.approx(covered.mean(), abs=0.04)
        for (_, first), (_, second) in itertools.combinations(rules, 2):
            assert (first & second).sum() <= 0.85 * (first | second).sum()
            assert (first == second).any()

    return check
