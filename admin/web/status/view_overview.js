// The first view: the main figures, their charts, the streams that need attention, and the workers.

import { brokerNow, load } from "./broker.js";
import { chart } from "./chart.js";
import { byId, html, note, svg } from "./dom.js";
import { bytes, counted, duration, exact, rounded } from "./format.js";
import { empty, table } from "./list.js";
import { link } from "./route.js";
import { PROBLEM_REASONS, advice, troubleColumns } from "./stream_table.js";

const SHOWN_STREAMS = 5;
const COUNTED_REFUSALS = 100;
const RECENT_MS = 60_000;

/**
 * @param {string} id @param {string} title @param {string} figure @param {string} detail
 * @param {string} href @param {string} severity
 */
const tile = (id, title, figure, detail, href, severity = "") =>
  html("a", { id, href, class: `card tile ${severity}` }, title, html("b", {}, figure), note(detail));

/** @param {Summary} summary @param {Refusal[]} refusals */
function tiles({ stats: { streams, events, history, connections }, samples }, refusals) {
  const { values } = samples[samples.length - 1];
  const rate = (/** @type {string} */ name) => (values[name] === undefined ? "–" : rounded(values[name]));
  const refused = refusals.filter(({ time_ms }) => brokerNow() - time_ms < RECENT_MS).length;
  const onlyLeaks = streams.leaked > 0 && streams.stuck === 0;
  return html("div", { class: "tiles" },
    tile("live", "Live streams", exact(streams.live), `on ${counted(connections, "connection")}`,
      link("streams")),
    tile("stuck", "Stuck streams", exact(streams.stuck), `and ${exact(streams.leaked)} leaked`,
      link("streams", { show: onlyLeaks ? "leaked" : "stuck" }),
      streams.leaked ? "bad" : streams.stuck ? "warn" : ""),
    tile("refused", "Refused requests", `${refused}${refused === COUNTED_REFUSALS ? "+" : ""}`,
      "in the last minute", link("refusals"), refused === COUNTED_REFUSALS ? "warn" : ""),
    tile("published", "Published a second", rate("published"), `${rounded(events.published)} in all`,
      link("publishers")),
    tile("delivered", "Delivered a second", rate("delivered"),
      `${rounded(events.delivered)} in all, ${counted(events.gaps, "gap")}`,
      link("streams", { sort: "events" })),
    tile("history", "History", bytes(history.bytes), history.events
      ? `${rounded(history.events)} events in ${duration(history.oldest_age_ms)}` : "no events",
    link("topics", { sort: "bytes" })));
}

/** @param {"stuck" | "leaked"} kind @param {string} title @param {StreamPage} page @param {Summary} summary */
function trouble(kind, title, { streams, total = 0 }, { stats, glossary }) {
  return streams.length > 0 && html("section", { id: `${kind}-streams`, class: "card" },
    html("h2", {}, title, html("a", { href: link("streams", { show: kind }) },
      total > streams.length ? `Show all ${exact(total)}` : "Open the list")),
    ...Object.keys(stats.streams[`${kind}_by_cause`]).map((cause) => advice(cause, glossary)),
    table(troubleColumns(glossary), streams, (stream) => stream.id));
}

/** @param {Counts} counts */
function states(counts) {
  const template = /** @type {HTMLTemplateElement} */ (byId("state-diagram"));
  const diagram = document.importNode(template.content, true);
  for (const box of diagram.querySelectorAll("[data-state]")) {
    const state = box.getAttribute("data-state") ?? "";
    box.classList.toggle("occupied", counts[state] > 0);
    box.append(svg("rect", { width: 90, height: 48, rx: 8 }),
      svg("text", { x: 45, y: 18 }, state),
      svg("text", { x: 45, y: 38, class: "count" }, exact(counts[state])));
  }
  return html("section", { class: "card" }, html("h2", {}, "States"), diagram);
}

/** @param {Summary} summary */
function endReasons({ stats: { streams }, glossary }) {
  const reasons = Object.entries(streams.by_reason).sort((a, b) => b[1] - a[1]);
  const rows = reasons.map(([reason, count]) => html("a",
    { id: `reason-${reason}`, href: link("streams", { show: "ended", reason }), title: glossary.reasons[reason] },
    html("span", {}, reason),
    svg("svg", { class: PROBLEM_REASONS.has(reason) ? "amber" : "blue", "aria-hidden": true },
      svg("rect", { width: `${Math.max((100 * count) / reasons[0][1], 2)}%`, height: "100%", rx: 3 })),
    html("span", {}, exact(count))));
  return html("section", { id: "reasons", class: "card" },
    html("h2", {}, "Why streams ended", rows.length > 0 && note(`${exact(streams.completed)} since the start`)),
    rows.length ? html("div", { class: "bars" }, ...rows) : empty("No stream has ended."));
}

/** @param {WorkerRow} worker */
const workerCells = (worker) => [
  [worker.pid, worker.retiring && note(" retiring")],
  [exact(worker.streams)],
  [worker.stalled
    ? html("span", { class: "badge bad" }, `stalled ${duration(worker.loop_age_ms)}`)
    : `${rounded(worker.loop_lag_us / 1000)} ms`],
  [exact(worker.restarts)],
];

/** @param {Stats} stats */
function processes({ workers, audit, redis }) {
  return html("section", { id: "workers", class: "card" },
    html("h2", {}, "Workers"),
    html("table", {},
      html("thead", {}, html("tr", {}, ...["Process", "Streams", "Loop lag", "Restarts"]
        .map((title) => html("th", { scope: "col" }, title)))),
      html("tbody", {}, ...workers.map((worker) =>
        html("tr", {}, ...workerCells(worker).map((cell) => html("td", {}, ...cell)))))),
    html("p", {}, note(`The last audit was ${duration(audit.age_ms)} ago.`,
      audit.kernel !== "ok" && " It cannot ask the kernel, so it misses closed sockets.")),
    redis && html("p", {}, note(redis.connected
      ? `Redis is connected. This node is ${counted(redis.lag_events, "event")} behind.`
      : `Redis is not connected. This node was last up to date ${duration(redis.lag_ms)} ago.`)));
}

/** @type {View} */
export const overviewView = {
  title: "Overview",
  async load(_, signal) {
    const [stuck, leaked, refused] = await Promise.all([
      load("stuck", { sort: "behind", limit: SHOWN_STREAMS }, signal),
      load("leaked", { sort: "age", limit: SHOWN_STREAMS }, signal),
      load("refused", { limit: COUNTED_REFUSALS }, signal),
    ]);
    return (summary) => [
      tiles(summary, refused.requests),
      html("div", { class: "thirds" },
        chart("Streams", { live: "blue", stuck: "amber" }, summary.samples),
        chart("Events a second", { delivered: "blue", published: "teal" }, summary.samples),
        chart("Streams a second", { opened: "blue", ended: "teal" }, summary.samples)),
      trouble("leaked", "Leaked streams", leaked, summary),
      trouble("stuck", "Stuck streams", stuck, summary),
      html("div", { class: "thirds" },
        states(summary.stats.streams.by_state), endReasons(summary), processes(summary.stats)),
    ];
  },
};
