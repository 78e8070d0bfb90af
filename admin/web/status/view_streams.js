// The lists of live, stuck, leaked and ended streams. The broker searches, sorts and pages them.

import { load } from "./broker.js";
import { html } from "./dom.js";
import { counted, exact } from "./format.js";
import { PAGE_ROWS, cursorPager, noRows, searchBox, table, toolbar } from "./list.js";
import { changed } from "./route.js";
import { ENDED_COLUMNS, LIVE_COLUMNS, advice, troubleColumns } from "./stream_table.js";

const KINDS = /** @type {const} */ ([
  { name: "live", title: "Live", command: "streams", whenEmpty: "No stream is open." },
  { name: "stuck", title: "Stuck", command: "stuck", whenEmpty: "No stream is stuck." },
  { name: "leaked", title: "Leaked", command: "leaked", whenEmpty: "No stream is leaked." },
  { name: "ended", title: "Ended", command: "ended", whenEmpty: "No stream has ended." },
]);

/** The exact filters that links from other views set. */
const FILTERS = { subject: "Subject", topic: "Selector", reason: "Reason" };

/** @param {Route} route */
const kindOf = (route) => KINDS.find(({ name }) => name === route.query.show) ?? KINDS[0];

/** @param {Route} route @param {Summary | undefined} summary */
function controls(route, summary) {
  const kinds = KINDS.map((kind) => html("a", {
    href: changed(route, { show: kind !== KINDS[0] && kind.name, reason: null }),
    "aria-current": kind === kindOf(route),
  }, kind.title, summary && kind.name !== "ended" &&
    html("span", { class: "count" }, exact(summary.stats.streams[kind.name]))));
  const filters = Object.entries(FILTERS).map(([name, title]) => route.query[name] && html("a",
    { class: "chip", href: changed(route, { [name]: null }), title: "Remove this filter" },
    `${title} is`, html("bdi", {}, route.query[name]), "×"));
  return [toolbar(html("nav", { class: "kinds", "aria-label": "Kind of stream" }, ...kinds),
    searchBox("Search subject, topic, address or id"), ...filters)];
}

/** @param {Route} route @param {AbortSignal} signal @returns {Promise<Draw>} */
async function loadStreams(route, signal) {
  const { search, subject, topic, reason, after, sort = "age", reverse } = route.query;
  const kind = kindOf(route);
  const isEnded = kind.name === "ended";
  const { streams, next, total } = await load(kind.command, {
    search, subject, topic, after, limit: PAGE_ROWS,
    ...(isEnded ? { reason } : { sort, reverse: Boolean(reverse) }),
  }, signal);
  if (streams.length === 0) {
    const isFiltered = subject || topic || reason;
    return () => [noRows(route, isFiltered ? "No stream here matches the filter." : kind.whenEmpty)];
  }

  const isTrouble = kind.name === "stuck" || kind.name === "leaked";
  const causes = new Set(isTrouble ? streams.map((stream) => stream.cause ?? "") : []);
  const caption = total === undefined
    ? `${counted(streams.length, "stream")} on this page, newest first`
    : `${streams.length} of ${counted(total, "stream")}`;
  return ({ glossary }) => [
    ...[...causes].sort().map((cause) => advice(cause, glossary)),
    table(isEnded ? ENDED_COLUMNS : isTrouble ? troubleColumns(glossary) : LIVE_COLUMNS, streams,
      (stream) => stream.id, isEnded ? undefined : { route, sort, reverses: true }),
    cursorPager(route, next, caption),
  ];
}

/** @type {View} */
export const streamsView = { title: "Streams", controls, load: loadStreams };
