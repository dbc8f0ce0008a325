import threading

import pytest

from fedslice.explain.console.server import open_server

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


@pytest.fixture(scope="session")
def layout_faults():
    return lambda page: page.evaluate(LAYOUT_FAULTS)


@pytest.fixture(scope="module")
def serve():
    servers = []

    def start(*folders):
        servers.append(open_server(folders))
        threading.Thread(target=servers[-1].serve_forever).start()
        return f"http://127.0.0.1:{servers[-1].port}"

    yield start
    for server in servers:
        server.shutdown()
