// The parts of the page, built from the model. Long lists come in pages, so an update costs little.

import { areaChart, meter, timeline } from "./charts.js";
import { html } from "./dom.js";
import { UNKNOWN, byteRate, count, countOf, duration, latency } from "./format.js";
import { sentence } from "./model.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {import("./model.js").Model} Model */
/** @typedef {import("./model.js").Finding} Finding */

/**
 * What the visitor has asked for.
 * @typedef {object} Choices
 * @property {string[]} words of the filter, in lower case
 * @property {Map<string, number>} pages which page of each list, from 0
 */

const ROWS_PER_PAGE = 15;
const COLUMNS_MAX = 6;

/**
 * @param {Choices} choices
 * @param {(string | null | undefined)[]} texts
 */
function matches({ words }, texts) {
  if (words.length === 0) return true;
  const text = texts.join(" ").toLowerCase();
  return words.every((word) => text.includes(word));
}

/**
 * The chosen page of a list, and a row that leads to the others if there are any.
 * @template Item
 * @param {Item[]} items
 * @param {string} id of the list
 * @param {string} noun
 * @param {Choices} choices
 * @returns {[Item[], Element | false]}
 */
function pageOf(items, id, noun, choices) {
  if (items.length <= ROWS_PER_PAGE) return [items, false];
  const last = Math.ceil(items.length / ROWS_PER_PAGE) - 1;
  const page = Math.min(choices.pages.get(id) ?? 0, last);
  const first = page * ROWS_PER_PAGE;
  const shown = items.slice(first, first + ROWS_PER_PAGE);
  const range = `${count(first + 1)}–${count(first + shown.length)}`;
  /** @type {(label: string, to: number) => Element} */
  const button = (label, to) => html("button", { "data-list": id, "data-page": to }, label);
  const pager = html(
    "td",
    { colspan: COLUMNS_MAX },
    button("Previous", page > 0 ? page - 1 : last),
    `${range} of ${countOf(items.length, noun)}`,
    button("Next", page < last ? page + 1 : 0),
  );
  return [shown, html("tr", "pager", pager)];
}

/**
 * A card with a table of one page of the items, unless there are none.
 * @template Item
 * @param {string} noun
 * @param {[kind: string, heading: string][]} columns
 * @param {Item[]} items
 * @param {(item: Item) => Element} build gives a row, or a tbody of rows
 * @param {Choices} choices
 */
function card(noun, columns, items, build, choices) {
  if (items.length === 0) return false;
  const [shown, pager] = pageOf(items, noun, noun, choices);
  const headings = columns.map(([kind, heading]) => html("th", kind, heading));
  const bodies = [...shown.map(build), pager].map((part) =>
    part && part.tagName === "TR" ? html("tbody", "", part) : part,
  );
  const head = html("thead", "", html("tr", "", ...headings));
  return html("section", `card ${noun}s`, html("table", "", head, ...bodies));
}

/**
 * A phone has no column headings, so there the style sheet shows `unit` after the figure.
 * @param {string} text
 * @param {string} unit
 */
const figure = (text, unit) =>
  html("td", { class: text === UNKNOWN ? "figure unknown" : "figure", "data-unit": unit }, text);

/** @type {(text: string | false | null | undefined) => Child} */
const badge = (text) => text && html("span", "badge", text);

/**
 * @param {Model["pools"][0]["members"][0]} server
 */
function serverRow(server) {
  const changes = server.history.map((each) => `${each.state} ${duration(each.age_seconds)} ago`);
  const since = server.state === "up" ? "" : ` for ${server.age}`;
  const limit = server.max_connections > 0 ? ` / ${count(server.max_connections)}` : "";
  return html(
    "tr",
    `server ${server.tone}`,
    html(
      "td",
      "name",
      html("b", "", server.label),
      server.label !== server.address && html("span", "muted", server.address),
      badge(server.role === "active" ? "active" : server.backup && "backup"),
      badge(server.removed && "removed"),
    ),
    html(
      "td",
      "state",
      html("span", `pill ${server.stateTone}`, server.state + since),
      html(
        "span",
        "notes",
        server.news && html("span", `news ${server.tone}`, server.news),
        server.last_check && html("span", "muted", server.last_check),
      ),
    ),
    html("td", "history", timeline(server.slots, changes.join("\n"))),
    figure(count(server.active) + limit, "open"),
    figure(latency(server.replyTime), "to reply"),
    figure(byteRate(server.byteRate), ""),
  );
}

/**
 * @param {Model["pools"][0]} pool
 * @param {Choices} choices
 */
function poolBody(pool, choices) {
  const [servers, pager] = pageOf(pool.members, `pool ${pool.name}`, "server", choices);
  const up = `${count(pool.servers_up)} of ${count(pool.servers)} up`;
  const heading = html(
    "tr",
    "pool",
    html("th", "name", html("b", "", pool.name), badge(pool.failover && "failover")),
    html(
      "td",
      "state",
      html("span", pool.tone === "good" ? "muted" : `news ${pool.tone}`, up),
      pool.queued > 0 && html("span", "news warn", `${countOf(pool.queued, "client")} waiting`),
    ),
    html("td", "history", timeline(pool.slots, "The pool as a whole")),
    figure(count(pool.active), "open"),
    figure("", ""),
    figure(byteRate(pool.byteRate), ""),
  );
  return html("tbody", "", heading, ...servers.map(serverRow), pager);
}

/** @type {(model: Model, choices: Choices) => Element | false} */
function poolsCard(model, choices) {
  const matching = model.pools
    .map((pool) => ({
      ...pool,
      members: pool.members.filter(({ label, address, state, role, complaint }) =>
        matches(choices, [`${pool.name}/${label}`, address, state, role, complaint]),
      ),
    }))
    .filter((pool) => pool.members.length > 0 || matches(choices, [pool.name]));
  return card(
    "pool",
    [
      ["name", "Pools and servers"],
      ["state", "State"],
      ["history", `Last ${duration(model.span)}`],
      ["figure", "Open"],
      ["figure", "Reply"],
      ["figure", "Traffic"],
    ],
    matching,
    (pool) => poolBody(pool, choices),
    choices,
  );
}

/** @param {Model["listeners"][0]} listener */
function listenerRow(listener) {
  const { addresses, cutReason, points } = listener;
  const others = addresses.length > 2 ? ` and ${count(addresses.length - 2)} more` : "";
  const cuts = `${count(listener.cutRate)}/s cut: ${cutReason?.replaceAll("_", " ")}`;
  return html(
    "tr",
    "listener",
    html("td", "name", html("b", "", listener.name), badge(addresses.length === 0 && "removed")),
    html(
      "td",
      "state",
      html("span", "muted", addresses.slice(0, 2).join(", ") + others),
      cutReason && html("span", listener.tone === "bad" ? "news bad" : "muted", cuts),
    ),
    html("td", "history", areaChart(points, points[0]?.age, byteRate)),
    figure(count(listener.active), "open"),
    figure(count(listener.acceptRate), "new/s"),
    figure(byteRate(listener.byteRate), ""),
  );
}

/** @type {(model: Model, choices: Choices) => Element | false} */
function listenersCard(model, choices) {
  const matching = model.listeners.filter((each) =>
    matches(choices, [each.name, ...each.addresses]),
  );
  return card(
    "listener",
    [
      ["name", "Listeners"],
      ["state", "Address"],
      ["history", "Live traffic"],
      ["figure", "Open"],
      ["figure", "New/s"],
      ["figure", "Traffic"],
    ],
    matching,
    listenerRow,
    choices,
  );
}

/** @param {Model["certificates"][0]} certificate */
function certificateRow({ label, names, file, key_type, tone, expires_at, expires_in_seconds }) {
  const left = expires_in_seconds > 0 ? `in ${duration(expires_in_seconds)}` : "expired";
  return html(
    "tr",
    { class: "certificate", title: [file, ...names].join("\n") },
    html(
      "td",
      "name",
      html("b", "", label),
      names.length > 1 && html("span", "muted", `and ${count(names.length - 1)} more`),
      badge(key_type),
    ),
    html(
      "td",
      "expiry",
      html("span", "muted date", new Date(expires_at * 1000).toISOString().slice(0, 10)),
      html("span", `pill ${tone}`, left),
    ),
  );
}

/** @type {(model: Model, choices: Choices) => Element | false} */
function certificatesCard(model, choices) {
  const matching = model.certificates.filter((each) =>
    matches(choices, [each.file, ...each.names]),
  );
  return card(
    "certificate",
    [
      ["name", "Certificates"],
      ["expiry", "Expiry"],
    ],
    matching,
    certificateRow,
    choices,
  );
}

/** @param {Model["workers"][0]} worker */
function workerRow({ name, busy, tone, active, lag_seconds }) {
  return html(
    "tr",
    "worker",
    html("td", "name", html("b", "", name)),
    html(
      "td",
      "load",
      meter(busy || 0, tone),
      Number.isNaN(busy) ? UNKNOWN : `${Math.round(busy * 100)}%`,
    ),
    figure(count(active), "open"),
    figure(latency(lag_seconds), "lag"),
  );
}

/** @type {(model: Model, choices: Choices) => Element | false} */
function workersCard(model, choices) {
  const matching = model.workers.filter((worker) => matches(choices, [worker.name]));
  return card(
    "worker",
    [
      ["name", "Workers"],
      ["load", "Busy"],
      ["figure", "Open"],
      ["figure", "Lag"],
    ],
    matching,
    workerRow,
    choices,
  );
}

/** @param {Model} model */
function tiles(model) {
  /** @type {(title: string, series: Model["open"], format: typeof count) => Element} */
  const tile = (title, { value, points }, format) =>
    html(
      "div",
      "card tile",
      html("h3", "", title),
      html("p", "", format(value)),
      areaChart(points, model.span, format),
    );
  const perSecond = (/** @type {number} */ rate) => count(rate) + (Number.isNaN(rate) ? "" : "/s");
  return html(
    "div",
    "tiles",
    tile("Open connections", model.open, count),
    tile("New connections", model.accepted, perSecond),
    tile("Traffic", model.bytes, byteRate),
    tile("Cut or rejected", model.cut, perSecond),
  );
}

/**
 * @param {Model} model
 * @param {Choices} choices
 */
export function details(model, choices) {
  const cards = [poolsCard, listenersCard, certificatesCard, workersCard].flatMap(
    (build) => build(model, choices) || [],
  );
  if (cards.length === 0) cards.push(html("p", "card empty", "Nothing matches the filter."));
  return choices.words.length > 0 ? cards : [tiles(model), ...cards];
}

/**
 * @param {Finding[]} findings the first is the headline
 * @param {string} note
 */
export function summary([first, ...others], note) {
  return html(
    "section",
    `card summary ${first.tone}`,
    html("h2", { "aria-live": "polite" }, first.text),
    html("p", "muted", note),
    html("ul", "", ...others.map(({ tone, text }) => html("li", tone, text))),
  );
}

/** @param {Model} model */
export function overview({ stats: { why }, pools, listeners }) {
  const up = pools.reduce((sum, pool) => sum + pool.servers_up, 0);
  const all = pools.reduce((sum, pool) => sum + pool.servers, 0);
  const parts = [
    `${count(up)} of ${countOf(all, "server")} up`,
    countOf(listeners.length, "listener"),
  ];
  if (why?.verdict === "healthy") parts.push(sentence(why));
  return parts.join(" · ");
}
