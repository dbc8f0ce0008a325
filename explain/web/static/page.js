// What the reports and the console share: drawing figures, and switching tabs.
"use strict";

// A finger on a figure must scroll the page, and a small screen has no room for a toolbar.
const HAS_MOUSE = matchMedia("(pointer: fine) and (min-width: 801px)").matches;
const PLOT_OPTIONS = {
  displaylogo: false,
  displayModeBar: HAS_MOUSE && "hover",
  modeBarButtons: [["toImage"]],
  responsive: true,
};

// A hidden figure has no width yet, so it waits for its tab.
function drawVisibleFigures() {
  for (const holder of document.querySelectorAll(".figure[data-figure]")) {
    if (holder.closest("[hidden]")) continue;
    const { data, layout } = JSON.parse(holder.dataset.figure);
    delete holder.dataset.figure;
    holder.style.height = `${layout.height}px`;
    Plotly.react(holder, data, { ...layout, dragmode: HAS_MOUSE && "zoom" }, PLOT_OPTIONS);
  }
}

function openTab(chosen) {
  const tabs = [...chosen.parentElement.children];
  const panels = chosen.closest(".tabs").querySelectorAll(":scope > [role=tabpanel]");
  tabs.forEach((tab, index) => {
    tab.ariaSelected = tab === chosen;
    panels[index].hidden = tab !== chosen;
  });
  drawVisibleFigures();
  panels[tabs.indexOf(chosen)].querySelectorAll(".js-plotly-plot").forEach((plot) => Plotly.Plots.resize(plot));
}

document.addEventListener("click", ({ target }) => {
  if (target.role === "tab") openTab(target);
});

document.addEventListener("keydown", ({ target, key }) => {
  if (target.role !== "tab") return;
  const neighbour = { ArrowLeft: target.previousElementSibling, ArrowRight: target.nextElementSibling }[key];
  neighbour?.focus();
  neighbour?.click();
});

drawVisibleFigures();
