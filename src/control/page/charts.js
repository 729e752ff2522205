// The page's graphics. Each stretches to the size that the style sheet gives it.

import { svg } from "./dom.js";
import { duration } from "./format.js";

/** @typedef {import("./model.js").Tone} Tone */
/** @typedef {import("./model.js").Point} Point */

/**
 * @param {string} kind
 * @param {number} width in the units of `shapes`, whose height is 1
 * @param {Element[]} shapes
 */
function drawing(kind, width, shapes) {
  const viewBox = `0 0 ${width} 1`;
  return svg("svg", { class: kind, viewBox, preserveAspectRatio: "none", role: "img" }, ...shapes);
}

/**
 * Values over time, from zero at the bottom to their peak at the top.
 * @param {Point[]} points the oldest first
 * @param {number} span the seconds from the left edge to now
 * @param {(value: number) => string} format
 */
export function areaChart(points, span, format) {
  if (points.length < 2) return drawing("area", 1, []);
  const peak = Math.max(...points.map((point) => point.value));
  const xs = points.map((point) => Math.max(1 - point.age / span, 0).toFixed(3));
  const line = points.map((point, i) => `${xs[i]},${(1 - point.value / (peak || 1)).toFixed(3)}`);
  return drawing("area", 1, [
    svg("title", "", `The last ${duration(span)}; the peak is ${format(peak)}`),
    svg("polygon", { points: `${xs[0]},1 ${line.join(" ")} 1,1` }),
    svg("polyline", { points: line.join(" ") }),
  ]);
}

/**
 * One tick for each slot of time.
 * @param {Tone[]} slots the oldest first
 * @param {string} description
 */
export function timeline(slots, description) {
  const runs = [];
  for (let start = 0, end = 0; start < slots.length; start = end) {
    while (slots[end] === slots[start]) end++;
    runs.push(svg("rect", { class: slots[start], x: start, width: end - start, height: 1 }));
  }
  return drawing("timeline", slots.length, [svg("title", "", description), ...runs]);
}

/**
 * @param {number} share from 0 to 1
 * @param {Tone} tone
 */
export function meter(share, tone) {
  return drawing(`meter ${tone}`, 1, [svg("rect", { width: share.toFixed(3), height: 1 })]);
}
