// Figures as people read them. NaN is one that is not known yet.

export const UNKNOWN = "–";
const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} value */
export function count(value) {
  if (Number.isNaN(value)) return UNKNOWN;
  if (value > 0 && value < 0.95) return Math.max(value, 0.1).toFixed(1);
  return (value < 100_000 ? WHOLE : COMPACT).format(value);
}

/**
 * @param {number} value
 * @param {string} noun in the singular
 */
export function countOf(value, noun) {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/** @param {number} value in bytes per second */
export function byteRate(value) {
  if (Number.isNaN(value)) return UNKNOWN;
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  let unit = 0;
  for (; value >= 999.5 && unit < units.length - 1; unit++) value /= 1024;
  return `${value.toFixed(unit > 0 && value < 9.95 ? 1 : 0)} ${units[unit]}/s`;
}

/** @param {number} seconds a delay, which may be far under a second */
export function latency(seconds) {
  if (Number.isNaN(seconds)) return UNKNOWN;
  if (seconds >= 0.9995) return `${seconds.toFixed(1)} s`;
  return `${(seconds * 1000).toFixed(seconds < 0.00995 ? 1 : 0)} ms`;
}

/** @param {number} seconds an age, or a time to come */
export function duration(seconds) {
  if (seconds < 90) return `${Math.floor(seconds)} s`;
  if (seconds < 90 * 60) return `${Math.round(seconds / 60)} min`;
  if (seconds < 48 * 3600) return `${Math.round(seconds / 3600)} h`;
  return `${count(Math.round(seconds / 86400))} days`;
}

/** @param {string[]} names the first few are named, and the rest counted */
export function list(names) {
  const shown =
    names.length > 3 ? [...names.slice(0, 2), `${count(names.length - 2)} more`] : names;
  return new Intl.ListFormat("en-GB").format(shown);
}
