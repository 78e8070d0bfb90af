// The list of the latest refused requests.

import { load } from "./broker.js";
import { html, note } from "./dom.js";
import { clockTime, exact, fullTime } from "./format.js";
import { MAX_ROWS, oneLine, quiet, searchBox, shortList, toolbar, topicList } from "./list.js";
import { changed } from "./route.js";

/** A failed TLS handshake has no status. @param {Refusal} refusal */
const answerOf = ({ status, code }) => (status ? `${status} ${code}` : code);

/** @param {Refusal} refusal */
function client({ subject, claimed_subject: claimed, peer }) {
  const name = subject ?? claimed;
  return [
    name === null ? quiet("anonymous") : oneLine(name),
    note(peer, subject === null && claimed !== null && " · subject not verified"),
  ];
}

/** @type {Column<Refusal>[]} */
const COLUMNS = [
  { title: "Time", sort: "time", style: "narrow", value: (row) => row.time_ms,
    cell: ({ time_ms }) => html("span", { title: fullTime(time_ms) }, clockTime(time_ms)) },
  { title: "Answer", sort: "answer", ascends: true, style: "widest", value: answerOf, cell: (row) => [
    html("span", { class: "badge warn" }, answerOf(row)), html("bdi", { class: "message" }, row.message),
  ] },
  { title: "Subject", sort: "subject", ascends: true,
    value: (row) => row.subject ?? row.claimed_subject ?? "", cell: client },
  { title: "Request", cell: ({ method, path, topics }) => [
    path ? oneLine(method ? `${method} ${path}` : path) : quiet("no request was read"), ...topicList(topics),
  ] },
];

/** @param {Route} route @param {Refusal[]} requests */
function countsByAnswer(route, requests) {
  /** @type {Map<string, number>} */
  const counts = new Map();
  for (const answer of requests.map(answerOf)) counts.set(answer, (counts.get(answer) ?? 0) + 1);
  return counts.size > 0 && html("div", { class: "chips" }, note(`The last ${exact(requests.length)}`),
    ...[...counts].sort((a, b) => b[1] - a[1]).map(([answer, count]) =>
      html("a", { class: "chip", href: changed(route, { search: answer }) }, answer, note(exact(count)))));
}

/** @type {View} */
export const refusalsView = {
  title: "Refusals",
  controls: () => [toolbar(searchBox("Search refusals"))],
  async load(route, signal) {
    const { requests } = await load("refused", { limit: MAX_ROWS }, signal);
    return () => [
      countsByAnswer(route, requests),
      ...shortList(route, requests, {
        columns: COLUMNS,
        sort: "time",
        searched: (row) => [
          answerOf(row), row.message, row.peer, row.subject, row.claimed_subject, row.path, ...row.topics,
        ],
        keyOf: ({ time_ms, peer }) => `${time_ms} ${peer}`,
        whenEmpty: "No request has been refused.",
      }),
    ];
  },
};
