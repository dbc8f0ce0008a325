// The server decides everything that a page shows. This draws its figures, switches tabs, and
// asks again when the form changes.
"use strict";

const PLOT_OPTIONS = {
  displaylogo: false,
  modeBarButtons: [["toImage", "resetScale2d"]],
  responsive: true,
};

// A hidden figure has no width yet, so it waits for its tab.
function drawVisibleFigures() {
  for (const holder of document.querySelectorAll(".figure[data-figure]")) {
    if (holder.closest("[hidden]")) continue;
    const { data, layout } = JSON.parse(holder.dataset.figure);
    delete holder.dataset.figure;
    if (layout.yaxis.scaleanchor) layout.height = Math.min(layout.height, holder.clientWidth + 90);
    holder.style.height = `${layout.height}px`;
    const isNew = !holder.data;
    Plotly.react(holder, data, layout, PLOT_OPTIONS);
    if (isNew) holder.on("plotly_click", ({ points }) => pick(holder, points[0].customdata));
  }
}

// Inside an element with data-picks="name", clicking a point puts its number in that field.
function pick(holder, value) {
  const name = holder.closest("[data-picks]")?.dataset.picks;
  if (!name || value === undefined) return;
  const box = document.forms[0].elements[name];
  box.value = value;
  box.dispatchEvent(new Event("input", { bubbles: true }));
}

document.addEventListener("click", ({ target }) => {
  if (target.role !== "tab") return;
  const tabs = [...target.parentElement.children];
  const panels = target.closest(".tabs").querySelectorAll(":scope > [role=tabpanel]");
  tabs.forEach((tab, index) => {
    tab.ariaSelected = tab === target;
    panels[index].hidden = tab !== target;
  });
  drawVisibleFigures();
  panels[tabs.indexOf(target)].querySelectorAll(".js-plotly-plot").forEach((plot) => Plotly.Plots.resize(plot));
});

// Updating a figure is several times quicker than drawing a new one, so the old ones move over.
function show(result) {
  const old = [...document.querySelectorAll("#result .js-plotly-plot")];
  for (const holder of result.querySelectorAll(".figure")) {
    const index = old.findIndex((plot) => plot.ariaLabel === holder.ariaLabel);
    if (index < 0) continue;
    const [plot] = old.splice(index, 1);
    plot.dataset.figure = holder.dataset.figure;
    holder.replaceWith(plot);
  }
  old.forEach((plot) => Plotly.purge(plot));
  document.getElementById("result").replaceChildren(...result.childNodes);
  drawVisibleFigures();
}

function keepSlaInLinks() {
  const sla = new URLSearchParams(location.search).get("sla");
  if (!sla) return;
  for (const link of document.querySelectorAll("a.sibling")) {
    link.search = new URLSearchParams({ sla });
  }
}

function connectSlider(slider) {
  const box = slider.parentElement.querySelector("input[name]");
  const values = JSON.parse(slider.dataset.values);
  const follow = () => {
    const gaps = values.map((value) => Math.abs(value - Number(box.value)));
    if (!gaps.some(Number.isNaN)) slider.value = gaps.indexOf(Math.min(...gaps));
  };
  slider.addEventListener("input", () => (box.value = values[slider.value]));
  box.addEventListener("input", follow);
  follow();
}

// One request at a time: a dragged slider skips to its latest place, and answers keep their order.
function connectForm(form) {
  const query = () => `?${new URLSearchParams(new FormData(form))}`;
  let shown = `?${new URLSearchParams(form.dataset.query)}`;
  let busy = false;
  async function refresh() {
    if (busy) return;
    busy = true;
    try {
      while (shown !== query()) {
        shown = query();
        const page = await (await fetch(shown)).text();
        show(new DOMParser().parseFromString(page, "text/html").getElementById("result"));
        history.replaceState(null, "", shown);
        keepSlaInLinks();
      }
    } catch {
      shown = null;
      const notice = Object.assign(document.createElement("p"), {
        className: "notice bad",
        textContent: "The console gave no answer. Is `fedslice serve` still running?",
      });
      document.getElementById("result").replaceChildren(notice);
    } finally {
      busy = false;
    }
  }
  form.addEventListener("input", refresh);
  form.addEventListener("submit", (event) => event.preventDefault());
  refresh(); // the user may have typed while this script loaded
}

document.querySelectorAll("input[type=range]").forEach(connectSlider);
document.querySelectorAll("form").forEach(connectForm);
keepSlaInLinks();
drawVisibleFigures();
