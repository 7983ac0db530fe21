// The pieces that every page is made of.

import { h, redraw } from "../core/dom.js";

/** `trail` holds the pages above this one, as [text, address]. */
export function heading(title, { trail = [], actions = [] } = {}) {
  document.title = `${title} · bf16check`;
  const crumbs = trail.map(([text, href]) => h("a", { href }, text));
  return h(
    "header",
    { class: "page-heading" },
    trail.length > 0 && h("nav", { class: "trail", "aria-label": "Breadcrumbs" }, crumbs),
    h("h1", { tabindex: -1 }, title),
    h("div", { class: "row" }, actions),
  );
}

export function retitle(title) {
  document.title = `${title} · bf16check`;
  redraw(document.querySelector("#page h1"), title);
}

export function panel(title, aside, ...content) {
  return h(
    "section",
    { class: "panel", "data-key": title, "aria-label": title },
    h("header", {}, h("h2", {}, title), aside),
    content,
  );
}

export const loading = (text = "Loading…") => h("p", { class: "muted" }, text);

export const muted = (...content) => h("span", { class: "muted" }, content);

export const code = (text) => h("code", {}, text);

/** A sentence of the service's, in which backticks mark names. */
export const prose = (text) => text.split(/`([^`]+)`/).map((part, position) => (position % 2 ? code(part) : part));

export const notice = (tone, text, attributes = {}) => h("p", { class: `notice ${tone}`, ...attributes }, prose(text));

export const warnings = (texts) =>
  h(
    "div",
    { class: "stack tight" },
    texts.map((text) => notice("warning", `Warning: ${text}`)),
  );

/** Names and values. A value that is null or false is left out. */
export function facts(values, layout = "") {
  const given = Object.entries(values).filter(([, value]) => (value ?? false) !== false);
  return h(
    "dl",
    { class: `facts ${layout}` },
    given.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))),
  );
}

/** `columns` maps each heading to a function of the row. On a narrow screen a row becomes a block of its own. */
export function table(rows, columns, keyOf = () => null) {
  const shown = Object.entries(columns).filter(([, cell]) => cell);
  const line = (row) => shown.map(([name, cell]) => h("td", { "data-name": name }, h("div", {}, cell(row))));
  return h(
    "div",
    { class: "scroller" },
    h(
      "table",
      { class: "list" },
      h(
        "thead",
        {},
        h(
          "tr",
          {},
          shown.map(([name]) => h("th", { scope: "col" }, name)),
        ),
      ),
      h(
        "tbody",
        {},
        rows.map((row) => h("tr", { "data-key": keyOf(row) }, line(row))),
      ),
    ),
  );
}

// A page's address holds the cursors of all pages up to it, with dots between, so that there is a way back.
const cursorsIn = (trail) => trail?.split(".").filter(Boolean) ?? [];

export const currentCursor = (trail) => cursorsIn(trail).at(-1);

/** `linkTo` gives the address of the page that a trail of cursors leads to. */
export function pager(trail, next, linkTo) {
  const cursors = cursorsIn(trail);
  if (!cursors.length && !next) return null;
  const link = (text, path) => h("a", { class: "button", href: linkTo(path.join(".")) }, text);
  return h(
    "nav",
    { class: "row", "aria-label": "Pages" },
    cursors.length > 1 && link("First page", []),
    cursors.length > 0 && link("Previous page", cursors.slice(0, -1)),
    muted(`Page ${cursors.length + 1}`),
    next && link("Next page", [...cursors, next]),
  );
}
