// Builds elements, and redraws them in place. A string only ever becomes a text node.

const HANDLERS = ["onclick", "onchange", "oninput", "onsubmit"];

export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

const isAbsent = (value) => value === null || value === undefined || value === false;

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (HANDLERS.includes(name)) element[name] = value;
    else if (!isAbsent(value)) element.setAttribute(name, value === true ? "" : value);
  }
  for (const node of toNodes(children)) element.append(node);
  return element;
}

// An absent child keeps its place as empty text, so that its siblings keep their positions in a redraw.
function toNodes(children) {
  return children
    .flat(Infinity)
    .map((child) => (child instanceof Node ? child : new Text(isAbsent(child) ? "" : child)));
}

/**
 * Makes `region` show `children`, and keeps each node that can stay: so focus, selection and scrolling survive.
 * A node is matched by its `data-key`, or else by its position.
 */
export function redraw(region, ...children) {
  const focused = document.activeElement;
  patchChildren(region, toNodes(children));
  if (focused === document.activeElement) return;
  // A link may have moved to another parent, as a cell does when a growing matrix is split anew.
  const heir = focused.isConnected ? focused : [...region.querySelectorAll("a")].find((a) => a.href === focused.href);
  if (heir) heir.focus({ preventScroll: true });
  else focusHeading();
}

function patchChildren(parent, wanted) {
  const identity = (node, position) => `${node.nodeName} ${node.dataset?.key ?? `#${position}`}`;
  const unclaimed = new Map([...parent.childNodes].map((node, position) => [identity(node, position), node]));
  const nodes = wanted.map((node, position) => {
    const current = unclaimed.get(identity(node, position));
    unclaimed.delete(identity(node, position));
    return current ? patch(current, node) : node;
  });
  const kept = new Set(nodes);
  for (const node of [...parent.childNodes]) if (!kept.has(node)) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function patch(current, wanted) {
  if (current instanceof Text) {
    if (current.data !== wanted.data) current.data = wanted.data;
    return current;
  }
  for (const name of new Set([...current.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    // Whether a <details> is open is the reader's choice.
    if (name === "open" || value === current.getAttribute(name)) continue;
    if (value === null) current.removeAttribute(name);
    else current.setAttribute(name, value);
  }
  for (const name of HANDLERS) current[name] = wanted[name];
  patchChildren(current, [...wanted.childNodes]);
  return current;
}

export function focusHeading() {
  document.querySelector("#page h1")?.focus({ preventScroll: true });
}
