// The parts of every list: the search box, the table with its sorting links, and the paging links.

import { html, note } from "./dom.js";
import { exact } from "./format.js";
import { changed } from "./route.js";

export const PAGE_ROWS = 50;
/** The most rows that admin.http gives in one reply. */
export const MAX_ROWS = 1000;
const SHOWN_TOPICS = 2;

/** A user's text, which may have any length and writing direction, cut to one line.
 * @param {string} text @param {string} [href] */
export const oneLine = (text, href) =>
  html(href ? "a" : "span", { class: "one-line", title: text, href }, html("bdi", {}, text));

/** @param {string} text */
export const quiet = (text) => html("span", { class: "quiet" }, text);

/** @param {string} name */
export const topicChip = (name) => html("bdi", { class: "topic", title: name }, name);

/** @param {string[]} topics */
export function topicList(topics) {
  const more = topics.slice(SHOWN_TOPICS);
  return [
    ...topics.slice(0, SHOWN_TOPICS).map(topicChip),
    more.length > 0 && html("details", {},
      html("summary", {}, `and ${more.length} more`), ...more.map(topicChip)),
  ];
}

/** main.js fills the box from the route, and follows what is typed. @param {string} label */
export const searchBox = (label) => html("input", {
  id: "search", type: "search", placeholder: label, "aria-label": label, "aria-keyshortcuts": "/",
  maxlength: 256, autocomplete: "off", autocapitalize: "off", spellcheck: "false",
});

/** @param {Child[]} children */
export const toolbar = (...children) => html("div", { id: "toolbar" }, ...children);

/** @param {Child[]} children */
export const empty = (...children) => html("p", { class: "empty" }, ...children);

/**
 * How a table is sorted. Without `reverses`, each column has only one direction.
 * @typedef {{route: Route, sort: string, reverses: boolean}} Sorting
 */

/** @template Row @param {Column<Row>} column @param {Sorting} [sorting] */
function heading({ title, style, sort, ascends = false }, sorting) {
  if (!sort || !sorting) return html("th", { scope: "col", class: style }, title);
  const isSorted = sorting.sort === sort;
  const isReversed = sorting.reverses && Boolean(sorting.route.query.reverse);
  const direction = ascends === isReversed ? "descending" : "ascending";
  const reverse = isSorted && sorting.reverses && !isReversed && 1;
  return html("th",
    { scope: "col", class: `${style ?? ""} sortable`, "aria-sort": isSorted && direction },
    html("a", { href: changed(sorting.route, { sort, reverse }) }, title));
}

/**
 * On a narrow screen each row becomes a block, in which `data-title` labels the cells.
 * @template Row
 * @param {Column<Row>[]} columns @param {Row[]} rows
 * @param {(row: Row) => string} keyOf identifies a row from one update to the next
 * @param {Sorting} [sorting]
 */
export function table(columns, rows, keyOf, sorting) {
  const cells = (/** @type {Row} */ row) => columns.map(({ title, style, cell }) =>
    html("td", { class: style, "data-title": title }, html("div", {}, ...[cell(row)].flat())));
  return html("table", { class: "list" },
    html("thead", {}, html("tr", {}, ...columns.map((column) => heading(column, sorting)))),
    html("tbody", {}, ...rows.map((row) => html("tr", { id: `row-${keyOf(row)}` }, ...cells(row)))));
}

/** @param {string} caption @param {Record<string, string | false>} links false if there is no such page */
function pager(caption, links) {
  const buttons = Object.entries(links).map(([name, href]) => html("a",
    { id: `page-${name.toLowerCase()}`, class: "button", href, "aria-disabled": !href }, name));
  return html("nav", { id: "pager", "aria-label": "Pages" },
    note(caption), ...(Object.values(links).some(Boolean) ? buttons : []));
}

/** The link to the page before, for each page that was reached with Next. A cursor leads only
 * forwards. @type {Map<string, string>} */
const previousPages = new Map();
const REMEMBERED_PAGES = 1000;

/** For a list that the broker pages. @param {Route} route @param {string | null} next @param {string} caption */
export function cursorPager(route, next, caption) {
  const here = changed(route, { after: route.query.after });
  const nextPage = next !== null && changed(route, { after: next });
  if (nextPage) previousPages.set(nextPage, here);
  if (previousPages.size > REMEMBERED_PAGES) previousPages.delete([...previousPages.keys()][0]);
  return pager(caption, {
    First: Boolean(route.query.after) && changed(route, {}),
    Previous: previousPages.get(here) ?? false,
    Next: nextPage,
  });
}

/** For a list that the browser holds whole. @template Row @param {Route} route @param {Row[]} all */
export function pageOf(route, all) {
  const last = Math.max(Math.ceil(all.length / PAGE_ROWS), 1);
  const page = Math.min(Math.max(parseInt(route.query.page ?? "") || 1, 1), last);
  const start = (page - 1) * PAGE_ROWS;
  const rows = all.slice(start, start + PAGE_ROWS);
  return {
    rows,
    pager: pager(`${start + 1}–${start + rows.length} of ${exact(all.length)}`, {
      First: page > 1 && changed(route, {}),
      Previous: page > 1 && changed(route, { page: page - 1 }),
      Next: page < last && changed(route, { page: page + 1 }),
    }),
  };
}

/** What a list says when it has no rows. @param {Route} route @param {string} whenEmpty */
export function noRows(route, whenEmpty) {
  const { after, search } = route.query;
  const offer = (/** @type {string} */ text, /** @type {Attributes} */ changes) =>
    html("a", { href: changed(route, changes) }, text);
  if (after) return empty("This page has no rows any more. ", offer("Go to the first page", {}));
  if (!search) return empty(whenEmpty);
  return empty("Nothing matches “", html("bdi", {}, search), "”. ",
    offer("Clear the search", { search: null }));
}

/**
 * Searches, sorts and pages a list of at most MAX_ROWS rows in the browser.
 * @template Row
 * @param {Route} route @param {Row[]} all
 * @param {object} list
 * @param {Column<Row>[]} list.columns
 * @param {string} list.sort the order to start with
 * @param {(row: Row) => unknown[]} list.searched the values to search in
 * @param {(row: Row) => string} list.keyOf
 * @param {string} list.whenEmpty
 */
export function shortList(route, all, { columns, sort, searched, keyOf, whenEmpty }) {
  const search = route.query.search?.toLowerCase() ?? "";
  const found = all.filter((row) => searched(row).join("\n").toLowerCase().includes(search));
  if (found.length === 0) return [noRows(route, whenEmpty)];

  const column = [route.query.sort, sort]
    .map((name) => columns.find((each) => each.sort && each.sort === name)).find(Boolean);
  const value = column?.value ?? (() => 0);
  const sign = Boolean(column?.ascends) === Boolean(route.query.reverse) ? -1 : 1;
  found.sort((a, b) => sign * (Number(value(a) > value(b)) - Number(value(a) < value(b))));
  const page = pageOf(route, found);
  return [
    table(columns, page.rows, keyOf, { route, sort: column?.sort ?? sort, reverses: true }),
    page.pager,
  ];
}
