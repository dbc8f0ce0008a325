// The server decides everything that a page shows. This asks it again when the form changes, and
// every few seconds whether a folder has, and puts the answer in place.
"use strict";

const FOLLOW_MS = 2000;
const SLOT_MS = 500;
const NO_ANSWER = "The console gave no answer. Is `fedslice serve` still running? Press Enter to try again.";

const byId = (id) => document.getElementById(id);
const form = () => document.forms[0];
const typedFields = (of) => [...(of?.querySelectorAll("[name]:not([type=file])") ?? [])];
let waiting = null;
let busy = false;
let playing = false;

// The address keeps the inputs of other pages too, so that they are there on coming back.
function formQuery() {
  const query = new URLSearchParams(location.search);
  for (const field of typedFields(form())) query.set(field.name, field.value);
  return `?${query}`;
}

// One request at a time: a dragged slider skips to its latest place, and answers keep their order.
async function ask(question) {
  waiting = question;
  if (busy) return;
  busy = true;
  while (waiting) {
    const current = waiting;
    waiting = null;
    await send(current);
  }
  busy = false;
}

async function send({ query = formQuery(), onlyIfChanged = false, setsForm = false }) {
  const upload = form()?.querySelector("[type=file]")?.files.length;
  const options = upload ? { method: "POST", body: new FormData(form()) } : {};
  const headers = onlyIfChanged ? { "Fedslice-Shown": document.body.dataset.version } : {};
  let response, html;
  try {
    response = await fetch(location.pathname + query, { ...options, headers });
    html = await response.text();
  } catch {
    return showNoAnswer();
  }
  if (response.status === 204) return;
  const answer = new DOMParser().parseFromString(html, "text/html");
  if (!answer.body.dataset.version) return showNoAnswer();
  if (onlyIfChanged && answer.body.dataset.page !== document.body.dataset.page) return location.reload();
  history.replaceState(null, "", location.pathname + query);
  show(answer, setsForm);
}

function showNoAnswer() {
  document.body.dataset.version = "";
  play(false);
  const notice = Object.assign(document.createElement("p"), { className: "notice bad", role: "alert", textContent: NO_ANSWER });
  if (byId("problem").textContent !== NO_ANSWER) byId("problem").replaceChildren(notice);
  byId("result").inert = true;
}

function show(answer, setsForm) {
  const focused = document.activeElement.id;
  document.body.dataset.version = answer.body.dataset.version;
  for (const id of ["menu", "heading", "problem"]) byId(id).replaceChildren(...answer.getElementById(id).childNodes);
  if (form() && answer.forms[0]) showForm(answer.forms[0], setsForm);
  // After a mistake the last answer stays in sight, greyed out.
  byId("result").inert = byId("problem").childElementCount > 0;
  if (byId("result").inert) play(false);
  else showResult(answer.getElementById("result"));
  byId(focused)?.focus({ preventScroll: true });
}

// The form stays as the user has it, unless a folder has changed what it offers.
function showForm(answered, setsForm) {
  const offers = (of) => [...of.querySelectorAll("[name], option, [data-values]")]
    .map((part) => part.name || part.dataset.values || part.value).join();
  if (offers(answered) !== offers(form())) form().replaceWith(answered);
  else if (setsForm && !waiting) {
    for (const field of typedFields(answered)) form().elements[field.name].value = field.value;
  }
  if (setsForm) history.replaceState(null, "", formQuery());
}

// Updating a figure is several times quicker than drawing a new one, so the old ones move over.
function showResult(result) {
  const old = [...document.querySelectorAll("#result .js-plotly-plot")];
  for (const holder of result.querySelectorAll(".figure")) {
    const index = old.findIndex((plot) => plot.ariaLabel === holder.ariaLabel);
    if (index < 0) continue;
    const [plot] = old.splice(index, 1);
    plot.dataset.figure = holder.dataset.figure;
    holder.replaceWith(plot);
  }
  old.forEach((plot) => Plotly.purge(plot));
  byId("result").replaceChildren(...result.childNodes);
  byId("result").dataset.numbers = result.dataset.numbers;
  drawVisibleFigures();
  if (!waiting) placeSliders();
}

// Only the server knows what `4Gi` or `20 s` is in a field's unit.
function placeSliders() {
  const numbers = JSON.parse(byId("result").dataset.numbers);
  for (const slider of document.querySelectorAll("input[type=range]")) {
    const box = slider.parentElement.querySelector("[name]");
    if (!(box.name in numbers)) continue;
    const gaps = JSON.parse(slider.dataset.values).map((value) => Math.abs(value - numbers[box.name]));
    slider.value = gaps.indexOf(Math.min(...gaps));
    slider.ariaValueText = box.value;
  }
}

function play(on) {
  const button = byId("play");
  if (!button || on === Boolean(playing)) return;
  button.textContent = on ? "Pause" : "Play";
  byId("result").ariaLive = on ? "off" : "polite";
  clearInterval(playing);
  playing = on && setInterval(() => busy || nextSlot(), SLOT_MS);
}

function nextSlot() {
  const { slot } = JSON.parse(byId("result").dataset.numbers);
  if (slot >= Number(byId("play").dataset.last)) return play(false);
  form().elements.slot.value = slot + 1;
  ask({});
}

function pickNearestDevice(map, { clientX, clientY }) {
  const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(map.getScreenCTM().inverse());
  const distance = ([, east, down]) => Math.hypot(east - x, down - y);
  const devices = JSON.parse(map.dataset.devices);
  if (!devices.length) return;
  [form().elements.device.value] = devices.reduce((a, b) => (distance(b) < distance(a) ? b : a));
  play(false);
  ask({});
}

async function copyText(button) {
  const source = byId(button.dataset.copies);
  getSelection().selectAllChildren(source);
  // Browsers give the clipboard only to pages on localhost or behind HTTPS.
  await navigator.clipboard?.writeText(source.textContent);
  button.textContent = navigator.clipboard ? "Copied" : "Now press Ctrl-C";
}

document.addEventListener("input", ({ target }) => {
  if (target.type === "range") target.parentElement.querySelector("[name]").value = JSON.parse(target.dataset.values)[target.value];
  if (target.tagName === "INPUT") play(false);
  ask({});
});

document.addEventListener("submit", (event) => {
  event.preventDefault();
  ask({});
});

document.addEventListener("click", (event) => {
  const { target } = event;
  const link = target.closest("a.ask");
  if (link && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    play(false);
    ask({ query: link.search, setsForm: true });
  } else if (target.id === "play") {
    if (!playing && form().elements.slot.value === target.dataset.last) {
      form().elements.slot.value = 0;
      ask({});
    }
    play(!playing);
  } else if (target.dataset.copies) copyText(target);
  else if (target.closest("svg[data-devices]")) pickNearestDevice(target.closest("svg"), event);
});

// A file may be dropped anywhere on a page that takes one.
for (const type of ["dragover", "drop"]) {
  document.addEventListener(type, (event) => {
    const box = form()?.querySelector("[type=file]");
    if (!box || !event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    if (type === "dragover") return;
    box.files = event.dataTransfer.files;
    ask({});
  });
}

setInterval(() => {
  const uploaded = form()?.querySelector("[type=file]")?.files.length;
  if (!busy && !document.hidden && !uploaded) ask({ query: location.search, onlyIfChanged: true });
}, FOLLOW_MS);

placeSliders();
const isAsServed = (field) => field.value === (field.defaultValue ?? (field.querySelector("[selected]") ?? field).value);
if (!typedFields(form()).every(isAsServed)) ask({}); // the user typed while this script loaded
else if (!location.search && !matchMedia("(prefers-reduced-motion: reduce)").matches) play(!byId("problem").childElementCount);
