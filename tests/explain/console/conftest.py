import threading

import pytest
from playwright.sync_api import expect

from fedslice.explain.console.server import open_server

expect.set_options(timeout=60_000)  # the first map compiles the simulator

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
    return lambda page: page.evaluate(LAYOUT_FAULTS)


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
