// Builds elements and puts them on the page. A string only ever becomes text, never markup.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number>} Attributes */

/**
 * @param {Element} element
 * @param {string | Attributes} attributes a string is the class
 * @param {Child[]} children
 * @returns {Element}
 */
function fill(element, attributes, children) {
  const named = typeof attributes === "string" ? { class: attributes } : attributes;
  for (const [name, value] of Object.entries(named)) {
    if (value !== "") element.setAttribute(name, String(value));
  }
  for (const child of children) {
    if (child) element.append(child);
  }
  return element;
}

/** @typedef {(tag: string, attributes: string | Attributes, ...rest: Child[]) => Element} Maker */

/** @type {Maker} */
export const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);

/** @type {Maker} */
export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/**
 * Gives `parent` these children by changing only what differs, so that the visitor's selection,
 * focus and tooltips last through an update.
 * @param {Element} parent
 * @param {Node[]} wanted
 */
export function patch(parent, wanted) {
  const present = [...parent.childNodes];
  for (const surplus of present.slice(wanted.length)) surplus.remove();
  wanted.forEach((next, index) => {
    const node = present[index];
    if (!node) {
      parent.append(next);
    } else if (node.nodeName !== next.nodeName) {
      node.replaceWith(next);
    } else if (node.isEqualNode(next)) {
      return;
    } else if (node instanceof Element && next instanceof Element) {
      for (const name of node.getAttributeNames()) {
        if (!next.hasAttribute(name)) node.removeAttribute(name);
      }
      for (const { name, value } of next.attributes) {
        if (node.getAttribute(name) !== value) node.setAttribute(name, value);
      }
      patch(node, [...next.childNodes]);
    } else {
      node.nodeValue = next.nodeValue;
    }
  });
}
