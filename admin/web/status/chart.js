// Draws a line chart of the samples. The picture stretches to any width, so its labels are HTML.

import { html, svg } from "./dom.js";
import { compact, duration } from "./format.js";

const SHORTEST_SPAN_MS = 30_000;

/** A round number that is at least `most`, and whose half is round too. @param {number} most */
function axisTop(most) {
  const magnitude = 10 ** Math.floor(Math.log10(Math.max(most, 1)));
  return magnitude * ([2, 4, 6, 8].find((step) => step * magnitude >= most) ?? 10);
}

/**
 * @param {string} title
 * @param {Record<string, string>} colours the colour of each line, by the name of its value
 * @param {Sample[]} samples
 */
export function chart(title, colours, samples) {
  const names = Object.keys(colours);
  const known = samples.filter((sample) => names[0] in sample.values);
  const now = samples[samples.length - 1].time;
  const span = Math.max(now - (known[0]?.time ?? now), SHORTEST_SPAN_MS);
  const top = axisTop(Math.max(0, ...known.flatMap(({ values }) => names.map((n) => values[n] ?? 0))));
  const x = (/** @type {Sample} */ sample) => 100 - (100 * (now - sample.time)) / span;

  const lines = (known.length ? names : []).map((name) => {
    const points = known
      .map((sample) => `${x(sample)},${100 - (100 * (sample.values[name] ?? 0)) / top}`).join(" ");
    return svg("g", { class: colours[name] },
      svg("polygon", { points: `${x(known[0])},100 ${points} 100,100` }),
      svg("polyline", { points }));
  });
  return html("section", { class: "card chart" },
    html("h2", {}, title, ...names.map((name) => html("span", { class: colours[name] }, name))),
    html("div", { class: "y-axis" }, ...[top, top / 2, 0].map((y) => html("span", {}, compact(y)))),
    svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": title },
      ...[0, 50, 100].map((y) => svg("line", { x1: 0, x2: 100, y1: y, y2: y })), ...lines),
    html("div", { class: "x-axis" }, html("span", {}, `${duration(span)} ago`), html("span", {}, "now")));
}
