// Writes numbers, sizes and times for people.

export const exact = new Intl.NumberFormat("en").format;
export const compact =
  new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;

/** @param {number} value */
export function rounded(value) {
  if (value > 0 && value < 0.05) return "<0.1";
  return value >= 10_000 ? compact(value) : exact(Number(value.toFixed(value < 10 ? 1 : 0)));
}

/** @param {number} count @param {string} noun */
export const counted = (count, noun) => `${exact(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @type {[number, string][]} */
const TIME_UNITS = [[86_400_000, "d"], [3_600_000, "h"], [60_000, "min"], [1000, "s"]];

/** Uses the largest unit of which there are at least two. @param {number} ms */
export function duration(ms) {
  const [size, unit] = TIME_UNITS.find(([length]) => ms >= 2 * length) ?? [1000, "s"];
  return ms < 1000 ? "<1 s" : `${Math.floor(ms / size)} ${unit}`;
}

/** @param {number} count */
export function bytes(count) {
  const power = Math.min(Math.floor(Math.log2(Math.max(count, 1)) / 10), 4);
  return `${rounded(count / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** The time of day in the browser's zone, with the date unless it is today. @param {number} ms */
export function clockTime(ms) {
  const date = new Date(ms);
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString("en-GB", { dateStyle: isToday ? undefined : "medium", timeStyle: "medium" });
}

/** With the date and the zone, for comparing with logs. @param {number} ms */
export const fullTime = (ms) =>
  new Date(ms).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "long" });
