// Keeps the page current by fetching it again, and sends actions without leaving it.

import { drawCharts } from "./charts.js";

const EVERY_MS = 2000;
const main = document.getElementById("main");
const liveButton = document.getElementById("live");
const toast = document.getElementById("toast");
let paused = false;
let latest = 0;
let toastTimer;

// Changes only what differs, so focus, selections, typed text, open details and charts all stay.
function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  if (old.hasAttribute("data-chart")) return;
  // An element with an id is never reused for another, or a click could land on the wrong job.
  const key = (node) => (node.nodeType === Node.ELEMENT_NODE && node.getAttribute("id")) || "";
  const keyed = new Map([...old.children].filter(key).map((node) => [key(node), node]));
  const others = [...old.childNodes].filter((node) => !key(node));
  const wanted = [...fresh.childNodes].map((node) => {
    const match = key(node) ? keyed.get(key(node)) : others.shift();
    if (match?.nodeName !== node.nodeName) return node;
    morph(match, node);
    return match;
  });
  for (const node of [...old.childNodes]) if (!wanted.includes(node)) node.remove();
  wanted.forEach((node, at) => {
    if (old.childNodes[at] !== node) old.insertBefore(node, old.childNodes[at] ?? null);
  });
}

function showState(colour, text) {
  liveButton.className = colour;
  liveButton.textContent = text;
}

async function refresh() {
  const turn = ++latest;
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(10000) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (turn !== latest) return;
    const focused = document.activeElement;
    morph(main, page.getElementById("main"));
    if (focused !== document.activeElement) (focused.isConnected ? focused : main).focus({ preventScroll: true });
    document.title = page.title;
    drawCharts();
    if (!paused) showState("green", "Updating");
  } catch {
    showState("red", "Disconnected");
  }
}

function say(text) {
  toast.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (toast.textContent = ""), 5000);
}

async function act(event) {
  const form = event.target;
  if (!("done" in form.dataset)) return;
  event.preventDefault();
  const { done, ask } = form.dataset;
  if (ask && !confirm(ask)) return;
  try {
    const body = new URLSearchParams(new FormData(form));
    const { changed, error } = await (await fetch("/api/actions", { method: "POST", body })).json();
    if (error) say(error);
    else if (changed === null) say("It goes on in the background.");
    else if (changed === 0) say("Nothing changed: it had already moved on.");
    else say(changed > 1 ? `${done}: ${changed.toLocaleString("en")} jobs.` : `${done}.`);
  } catch {
    say("The dashboard did not answer.");
  }
  await refresh();
}

async function keepCurrent() {
  if (!paused && !document.hidden) await refresh();
  setTimeout(keepCurrent, EVERY_MS);
}

drawCharts();
if (liveButton) {
  document.addEventListener("submit", act);
  document.addEventListener("visibilitychange", () => paused || document.hidden || refresh());
  liveButton.addEventListener("click", () => {
    paused = !paused;
    if (paused) showState("grey", "Not updating");
    else refresh();
  });
  setTimeout(keepCurrent, EVERY_MS);
}
