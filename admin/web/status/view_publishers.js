// The list of the busiest publishers.

import { load } from "./broker.js";
import { bytes, rounded } from "./format.js";
import { MAX_ROWS, oneLine, quiet, searchBox, shortList, toolbar } from "./list.js";

/** @type {Column<Publisher>[]} */
const COLUMNS = [
  { title: "Subject", sort: "subject", ascends: true, value: (row) => row.subject ?? "",
    cell: ({ subject }) => (subject === null ? quiet("no token") : oneLine(subject)) },
  { title: "Address", sort: "peer", ascends: true, value: (row) => row.peer,
    cell: (row) => row.peer },
  { title: "Events/s", sort: "rate", style: "number medium", value: (row) => row.rate,
    cell: (row) => rounded(row.rate) },
  { title: "Bytes/s", sort: "bytes", style: "number medium", value: (row) => row.bytes_rate,
    cell: (row) => bytes(row.bytes_rate) },
];

/** @type {View} */
export const publishersView = {
  title: "Publishers",
  controls: () => [toolbar(searchBox("Search subject or address"))],
  async load(route, signal) {
    const { publishers } = await load("publishers", { limit: MAX_ROWS }, signal);
    return () => shortList(route, publishers, {
      columns: COLUMNS,
      sort: "rate",
      searched: ({ subject, peer }) => [subject, peer],
      keyOf: ({ subject, peer }) => `${peer} ${subject}`,
      whenEmpty: "Nobody has published to this node in the last few seconds.",
    });
  },
};
