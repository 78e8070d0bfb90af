// What the page shows is all in the fragment of its address, such as #streams?search=ada&sort=age.
// Every link can therefore be shared, and the browser's Back button works.

/** @returns {Route} */
export function currentRoute() {
  const [view, ...query] = location.hash.slice(1).split("?");
  const parameters = [...new URLSearchParams(query.join("?"))].filter(([, value]) => value);
  return { view: view || "overview", query: Object.fromEntries(parameters) };
}

/** Leaves out the parameters without a value. @param {string} view @param {Attributes} query */
export function link(view, query = {}) {
  const parameters = new URLSearchParams();
  for (const [name, value] of Object.entries(query)) {
    if (value) parameters.set(name, String(value));
  }
  return `#${view}${parameters.size ? "?" : ""}${parameters}`;
}

/**
 * A link to the same list with some parameters changed. It leads to the first page, unless
 * `changes` names another.
 * @param {Route} route @param {Attributes} changes
 */
export const changed = ({ view, query }, changes) =>
  link(view, { ...query, after: null, page: null, ...changes });
