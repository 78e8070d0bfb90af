// The list of topics. The broker searches and sorts it. In the order of names it also pages it; in
// any other order it gives the largest MAX_ROWS at once, and the browser pages those.

import { load } from "./broker.js";
import { html, note } from "./dom.js";
import { bytes, counted, exact, rounded } from "./format.js";
import {
  MAX_ROWS, PAGE_ROWS, cursorPager, empty, noRows, oneLine, pageOf, searchBox, table, toolbar,
} from "./list.js";
import { changed, link } from "./route.js";

const SHOWN_PREFIXES = 5;

/** @type {Column<Topic>[]} */
const COLUMNS = [
  { title: "Topic", sort: "name", ascends: true, cell: ({ topic, finished }) => [
    oneLine(topic, link("streams", { topic })), finished && note("finished"),
  ] },
  { title: "Subscribers", sort: "subscribers", style: "number medium", cell: (row) => exact(row.subscribers) },
  { title: "Events/s", sort: "rate", style: "number medium", cell: (row) => rounded(row.rate) },
  { title: "Retained", sort: "events", style: "number medium", cell: (row) => exact(row.events) },
  { title: "Size", sort: "bytes", style: "number", cell: (row) => bytes(row.bytes) },
];

/** A flood over many topics shows here, though none of them is busy.
 * @param {Route} route @param {Prefix[]} prefixes */
const busiestPrefixes = (route, prefixes) => prefixes.length > 0 &&
  html("div", { class: "chips" }, note("Busiest prefixes"),
    ...prefixes.slice(0, SHOWN_PREFIXES).map(({ prefix, rate, bytes_rate }) =>
      html("a", { class: "chip", href: changed(route, { search: prefix }) },
        html("bdi", {}, prefix || "(no prefix)"), note(`${rounded(rate)}/s, ${bytes(bytes_rate)}/s`))));

/** @param {Route} route @param {AbortSignal} signal @returns {Promise<Draw>} */
async function loadTopics(route, signal) {
  const { search, after, sort = "name" } = route.query;
  const isByName = sort === "name";
  const { topics, prefixes, next } = await load("topics",
    isByName ? { search, after, limit: PAGE_ROWS } : { search, sort, limit: MAX_ROWS }, signal);
  if (topics.length === 0 && !isByName) {
    return () => [empty(`No topic ${search ? "that matches " : ""}has a figure in this column. `,
      html("a", { href: changed(route, { sort: null }) }, "Sort by name"))];
  }
  if (topics.length === 0) return () => [noRows(route, "No topic has events or subscribers.")];
  return () => {
    const { rows, pager } = isByName
      ? { rows: topics, pager: cursorPager(route, next, `${counted(topics.length, "topic")} on this page`) }
      : pageOf(route, topics);
    return [
      busiestPrefixes(route, prefixes),
      table(COLUMNS, rows, (row) => row.topic, { route, sort, reverses: false }),
      pager,
    ];
  };
}

/** @type {View} */
export const topicsView = {
  title: "Topics", controls: () => [toolbar(searchBox("Search topics"))], load: loadTopics,
};
