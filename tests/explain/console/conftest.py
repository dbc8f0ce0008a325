import threading

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from fedslice.explain.console.server import open_server
from fedslice.federation.latency.sources import Data

expect.set_options(timeout=45_000)  # the first map compiles the simulator

# What a reader would see as broken: a page wider than the window, a figure that is not drawn or
# has an unnamed axis, and labels that lie on each other or outside their figure.
LAYOUT_FAULTS = """() => {
  const faults = [];
  if (document.documentElement.scrollWidth > innerWidth) faults.push("wider than the window");
  for (const figure of document.querySelectorAll(".figure")) {
    if (figure.closest("[hidden]")) continue;
    if (!figure.querySelector(".xtitle")) faults.push(`${figure.ariaLabel}: no axis title`);
    const frame = figure.getBoundingClientRect();
    const labels = [...figure.querySelectorAll("text")].filter((text) => text.textContent.trim())
      .map((text) => [text.textContent, text.getBoundingClientRect()]);
    labels.forEach(([name, a], index) => {
      if (a.left < frame.left - 1 || a.right > frame.right + 1) faults.push(`${name} is cut off`);
      for (const [other, b] of labels.slice(0, index)) {
        const across = Math.min(a.right, b.right) - Math.max(a.left, b.left);
        const down = Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top);
        if (across > 2 && down > 3) faults.push(`${figure.ariaLabel}: ${name} lies on ${other}`);
      }
    });
  }
  return faults;
}"""


MARK_CONTROLS = """(controls) => {
  const visible = controls.filter((each) => each.checkVisibility() && !each.closest(".modebar"));
  visible.forEach((control) => (control.dataset.unreached = ""));
  document.addEventListener("focusin", ({ target }) => delete target.dataset.unreached);
  return controls.length;
}"""


@pytest.fixture(scope="session")
def layout_faults():
    def find(page):
        page.wait_for_load_state()
        return page.evaluate(LAYOUT_FAULTS)

    return find


@pytest.fixture(scope="session")
def unreachable():
    """Presses Tab all through a page, and gives the controls that it never came to."""

    def walk(page):
        controls = page.locator("a[href], button, input, select, summary, .scroll")
        count = controls.evaluate_all(MARK_CONTROLS)
        for _ in range(count + 1):
            page.keyboard.press("Tab")
        return page.locator("[data-unreached]").all_inner_texts()

    return walk


@pytest.fixture(scope="session")
def tenants(train_model, tmp_path_factory):
    """A model of slices that differ, with a column of text; a maker of such rows; and its file."""

    def make(seed, rows):
        random = np.random.default_rng(seed)
        levels, bands = {"factory": 1, "stadium": 2.5, "hospital": 0.6}, {"n28": 1.6, "n258": 0.7}
        table = pd.DataFrame({"tenant": np.resize(list(levels), rows)}).assign(
            cpu_limit=random.choice([0.5, 1, 2, 4], rows),
            sessions=random.integers(5, 900, rows),
            band=random.choice(list(bands), rows),
        )
        usual = (4 + table.sessions / table.cpu_limit / 30) * table.band.map(bands)
        return table.assign(
            cpu_usage=np.minimum(table.cpu_limit, table.sessions / 400),
            delay_ms=usual * table.tenant.map(levels) * random.lognormal(0, 0.1, rows),
        )

    path = tmp_path_factory.mktemp("console") / "tenants.csv"
    make(0, 3000).to_csv(path, index=False)
    roles = {"controls": ("cpu_limit",), "load": "sessions", "slice_column": "tenant"}
    data = Data(files=(path,), target="delay_ms", **roles)
    return train_model(data, "tenants", rounds=100), make, path


@pytest.fixture(scope="module")
def serve():
    servers = []

    def start(*folders, **options):
        servers.append(open_server(folders, **options))
        threading.Thread(target=servers[-1].serve_forever).start()
        return servers[-1].url.rstrip("/")

    yield start
    for server in servers:
        server.shutdown()
