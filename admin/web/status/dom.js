// Builds elements, and brings the page up to date with them. Topics and subjects come from users,
// so text only ever becomes a text node or an attribute's value, and is never parsed as markup.

/** Control characters, line separators, and the characters that change the direction of text. */
const UNPRINTABLE = /[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu;

/** Writes them as ssectl does, so that one name cannot pose as another. @param {string} text */
const escaped = (text) => text.replace(UNPRINTABLE, (character) => {
  const code = character.charCodeAt(0);
  const digits = code.toString(16);
  return code < 0x80 ? `\\x${digits.padStart(2, "0")}` : `\\u${digits.padStart(4, "0")}`;
});

/** @param {Child[]} children */
const nodes = (children) => children
  .filter((child) => child !== false && child != null && child !== "")
  .map((child) => (child instanceof Node ? child : document.createTextNode(escaped(String(child)))));

/** @param {Element} element @param {Attributes} attributes @param {Child[]} children */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value != null) element.setAttribute(name, String(value));
  }
  element.append(...nodes(children));
  return element;
}

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Returns an element of index.html. @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {Child[]} children */
export const note = (...children) => html("small", {}, ...children);

/** @param {Node} node */
const keyOf = (node) => `${node.nodeName} ${node instanceof Element ? node.id : ""}`;

/** @param {Node} node @param {Node} wanted */
function updateNode(node, wanted) {
  if (!(node instanceof Element && wanted instanceof Element)) {
    if (node.nodeValue !== wanted.nodeValue) node.nodeValue = wanted.nodeValue;
    return;
  }
  // It is the user who opens and closes a <details>.
  for (const name of node.getAttributeNames()) {
    if (name !== "open" && !wanted.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  updateChildren(node, [...wanted.childNodes]);
}

/** @param {Element} parent @param {Node[]} wanted */
function updateChildren(parent, wanted) {
  const unused = new Set(parent.childNodes);
  const children = wanted.map((child) => {
    const existing = [...unused].find((node) => keyOf(node) === keyOf(child));
    if (!existing) return child;
    unused.delete(existing);
    updateNode(existing, child);
    return existing;
  });
  for (const node of unused) node.remove();

  // Moving a node would take away its focus and its selection, so the others move around it.
  const inUse = [document.activeElement, getSelection()?.anchorNode ?? null];
  const fixed = children.find((child) => inUse.some((node) => child.contains(node)));
  let next = parent.firstChild;
  for (const child of children) {
    if (child === next || child === fixed) next = child.nextSibling;
    else parent.insertBefore(child, next);
  }
}

/**
 * Makes `parent` hold `children`, but keeps each node that it already has, matched by tag and id.
 * The focus, the selected text and a half-typed search therefore survive an update.
 * @param {Element} parent @param {Child[]} children
 */
export const update = (parent, ...children) => updateChildren(parent, nodes(children));
