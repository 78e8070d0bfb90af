// The broker's rule for matching selectors: a name, `prefix/*` or `*`.

/** True if every topic that `inner` selects is selected by `outer`. `inner` may be a topic. */
export function covers(outer: string, inner: string): boolean {
  const isWildcard = outer === "*" || outer.endsWith("/*");
  return isWildcard ? inner.startsWith(outer.slice(0, -1)) : outer === inner;
}

export function anyCovers(selectors: Iterable<string>, inner: string): boolean {
  return [...selectors].some(outer => covers(outer, inner));
}

/** Selectors for the topics that both lists select. */
export function intersect(first: string[], second: string[]): string[] {
  return [...new Set([
    ...first.filter(selector => anyCovers(second, selector)),
    ...second.filter(selector => anyCovers(first, selector)),
  ])];
}
