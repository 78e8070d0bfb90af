// The columns of a table of streams, and the advice that goes with stuck and leaked ones.

import { html, note } from "./dom.js";
import { bytes, counted, duration, exact } from "./format.js";
import { oneLine, quiet, topicList } from "./list.js";
import { link } from "./route.js";

/** The end reasons that indicate a problem in a client, the network or the broker. */
export const PROBLEM_REASONS = new Set([
  "peer_timeout", "stalled", "io_error", "protocol_error", "overloaded", "worker_died", "leaked",
]);

/** @param {Stream} stream */
export const protocolOf = ({ protocol, tls }) => `${protocol}${tls ? " over TLS" : ""}`;

/** One word for how the stream is doing. @param {Stream} stream */
export function badge({ verdict, cause, reason, state }) {
  const isWarning = verdict === "stuck" || PROBLEM_REASONS.has(reason ?? "");
  const severity = verdict === "leaked" ? "bad" : isWarning ? "warn" : "";
  return html("span", { class: `badge ${severity}` }, cause ?? reason ?? state);
}

/** The command that closes the stream, if that helps. @param {Stream} stream @param {Glossary} glossary */
export const closeCommand = ({ id, cause }, { causes }) =>
  causes[cause ?? ""]?.closing_helps && html("code", { class: "command" }, `ssectl close ${id}`);

/** What a cause means and what to do. @param {string} name @param {Glossary} glossary @param {Child[]} more */
export function advice(name, { causes }, ...more) {
  const cause = causes[name];
  return cause && html("div", { id: `advice-${name}`, class: `advice ${cause.leak ? "bad" : "warn"}` },
    html("p", {}, html("b", {}, name), `: ${cause.description}.`),
    html("p", {}, cause.advice), ...more);
}

/** @param {Stream} stream @param {Glossary} glossary */
function nextStep(stream, glossary) {
  if (stream.verdict === "leaked") return `Wait for worker ${stream.worker}`;
  return closeCommand(stream, glossary) || `Check worker ${stream.worker}`;
}

/** @type {Column<Stream>[]} */
const IDENTITY = [
  { title: "Stream", style: "medium", cell: (stream) => [
    html("a", { class: "id", href: link("stream", { id: stream.id }) }, stream.id), badge(stream),
  ] },
  { title: "Subject", sort: "subject", ascends: true, cell: (stream) => [
    stream.subject === null ? quiet("anonymous") : oneLine(stream.subject),
    note(`${stream.peer} · ${protocolOf(stream)}`),
  ] },
  { title: "Topics", cell: (stream) => topicList(stream.topics) },
];

/** @type {Record<string, Column<Stream>>} */
const NUMBERS = {
  age: { title: "Age", sort: "age", style: "number", cell: (stream) => duration(stream.age_ms) },
  events: { title: "Events", sort: "events", style: "number", cell: (stream) => [
    exact(stream.events), stream.gaps > 0 && note(counted(stream.gaps, "gap")),
  ] },
  bytes: { title: "Sent", sort: "bytes", style: "number", cell: (stream) => bytes(stream.bytes) },
  behind: { title: "Behind", sort: "behind", style: "number", cell: (stream) => exact(stream.behind) },
};

export const LIVE_COLUMNS = [...IDENTITY, NUMBERS.age, NUMBERS.events, NUMBERS.bytes, NUMBERS.behind];

/** @type {Column<Stream>[]} */
export const ENDED_COLUMNS = [
  ...IDENTITY,
  { title: "Ended", style: "number", cell: (stream) => `${duration(stream.ended_ago_ms ?? 0)} ago` },
  { ...NUMBERS.age, title: "Lasted" },
  NUMBERS.events,
];

/** @param {Glossary} glossary @returns {Column<Stream>[]} */
export const troubleColumns = (glossary) => [
  ...IDENTITY,
  NUMBERS.age,
  { title: "Stuck for", style: "number",
    cell: ({ stuck_ms }) => (stuck_ms === undefined ? "–" : duration(stuck_ms)) },
  NUMBERS.behind,
  { title: "To do", style: "wide", cell: (stream) => nextStep(stream, glossary) },
];
