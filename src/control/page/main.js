// Polls /stats, and keeps the page up to date.

import { patch } from "./dom.js";
import { duration } from "./format.js";
import { buildModel } from "./model.js";
import { details, overview, summary } from "./view.js";

/** @typedef {import("./model.js").Stats} Stats */

// In milliseconds. A large reply is asked for less often, to spare both ends.
const INTERVAL_MIN = 1000;
const INTERVAL_MAX = 10_000;
const BYTES_PER_MILLISECOND = 250;
const REPLY_TIMEOUT = 3000;
const BODY_TIMEOUT = 30_000;

// One failure may be no more than an upgrade, which cuts the requests that are under way.
const FAILURES_UNTIL_GONE = 2;

/** @type {import("./model.js").Model | undefined} */
let model;
let answeredAt = 0;
let failures = 0;

/** @type {import("./view.js").Choices} */
const choices = { words: [], pages: new Map() };

const byId = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
const filter = /** @type {HTMLInputElement} */ (byId("filter"));

function render() {
  const isGone = failures >= FAILURES_UNTIL_GONE;
  document.body.classList.toggle("gone", isGone);
  if (isGone) {
    const age = duration((Date.now() - answeredAt) / 1000);
    const note = `${model ? `The figures below are ${age} old. ` : ""}This page keeps trying.`;
    const text = "Connection lost: the daemon is not responding";
    patch(byId("summary"), [summary([{ tone: "bad", text }], note)]);
  } else if (model) {
    patch(byId("summary"), [summary(model.findings, overview(model))]);
  }
  document.title = `${document.querySelector("h2")?.textContent ?? "Connecting"} · culvert`;
  if (!model) return;
  const { version, uptime_seconds } = model.stats;
  const identity = `${location.host} · ${version} · up ${duration(uptime_seconds)}`;
  patch(byId("identity"), [new Text(identity)]);
  patch(byId("details"), details(model, choices));
}

/** @returns {Promise<{stats: Stats, size: number} | undefined>} */
async function fetchStats() {
  const request = new AbortController();
  let timer = setTimeout(() => request.abort(), REPLY_TIMEOUT);
  try {
    const reply = await fetch("stats", { signal: request.signal });
    clearTimeout(timer);
    timer = setTimeout(() => request.abort(), BODY_TIMEOUT);
    const text = await reply.text();
    return reply.ok ? { stats: JSON.parse(text), size: text.length } : undefined;
  } catch {
    return undefined;
  } finally {
    clearTimeout(timer);
  }
}

/** @param {Stats} stats */
function take(stats) {
  // After an upgrade, these scripts may not fit the new daemon's replies.
  if (model && stats.version !== model.stats.version) location.reload();
  // The daemon shares one reply for a while, and its uptime goes back only with a restart.
  const elapsed = stats.uptime_seconds - (model?.stats.uptime_seconds ?? Infinity);
  const follows = elapsed > 0 && failures < FAILURES_UNTIL_GONE;
  if (elapsed !== 0) model = buildModel(stats, follows ? model : undefined);
  answeredAt = Date.now();
  failures = 0;
}

async function poll() {
  const hasRates = model !== undefined;
  const reply = await fetchStats();
  const interval = reply && hasRates ? reply.size / BYTES_PER_MILLISECOND : 0;
  // A hidden tab gets no animation frame, so it asks for nothing until it is shown again.
  setTimeout(
    () => requestAnimationFrame(poll),
    Math.min(Math.max(interval, INTERVAL_MIN), INTERVAL_MAX),
  );
  if (reply) take(reply.stats);
  else failures++;
  render();
}

filter.addEventListener("input", () => {
  choices.words = filter.value.toLowerCase().match(/\S+/g) ?? [];
  choices.pages.clear();
  render();
});

byId("details").addEventListener("click", ({ target }) => {
  if (!(target instanceof HTMLElement) || !target.dataset.list) return;
  choices.pages.set(target.dataset.list, Number(target.dataset.page));
  render();
});

poll();
