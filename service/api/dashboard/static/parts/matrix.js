// Ops by backends. A cell shows the worst grade among its checks, and leads to those that it counts.

import { h } from "../core/dom.js";
import { count, unique } from "../core/format.js";
import { NONE } from "../core/links.js";
import { GRADES, gradeBadge, sign } from "./badges.js";
import { sumCounts, tally } from "./counts.js";
import { muted } from "./layout.js";

const SIGNS_IN_WORDS =
  "A cell has the worst grade among its results. It counts and opens those that went worst: " +
  "✕ failed, ! an error, inconclusive or an unexpected pass, ✓ passed, – skipped or a known failure. " +
  "An op's name opens all of its results.";

const byName = new Intl.Collator("en", { numeric: true }).compare;

/** The cells that share the values of `names`, each group merged into one cell, in the order of those values. */
export function mergeCells(cells, names) {
  const groups = new Map();
  for (const cell of cells) {
    const key = JSON.stringify(names.map((name) => cell[name]));
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(cell);
  }
  return [...groups]
    .sort(([a], [b]) => byName(a, b))
    .map(([key, group]) => ({
      key,
      ...Object.fromEntries(names.map((name) => [name, group[0][name]])),
      grade: Object.keys(GRADES).findLast((grade) => group.some((cell) => cell.grade === grade)) ?? null,
      counts: sumCounts(group.map((cell) => cell.counts)),
    }));
}

/** `linkTo` gives the address of the results that a filter picks. */
export function matrix(cells, linkTo) {
  const columns = mergeCells(cells, ["backend", "device"]);
  const merged = new Map(mergeCells(cells, ["op", "backend", "device"]).map((cell) => [cell.key, cell]));
  const ops = unique(cells.map((cell) => cell.op)).sort();

  const header = ({ backend, device }) => h("th", { scope: "col" }, backend, " ", muted(device ?? "no device"));
  const row = (op) =>
    h(
      "tr",
      { "data-key": op },
      h("th", { scope: "row" }, h("a", { href: linkTo({ op }) }, op)),
      columns.map(({ key, backend, device }) => {
        const cell = merged.get(JSON.stringify([op, backend, device]));
        return h("td", { "data-key": key }, cell && cellLink(cell, linkTo));
      }),
    );
  const part = (someOps) =>
    h(
      "div",
      { class: "scroller" },
      h(
        "table",
        {},
        h("thead", {}, h("tr", {}, h("th", { scope: "col" }, "Op"), columns.map(header))),
        h("tbody", {}, someOps.map(row)),
      ),
    );

  // With few columns, one tall table would leave most of a wide screen empty.
  const parts = Math.min(Math.ceil(ops.length / 10), columns.length === 1 ? 3 : columns.length <= 3 ? 2 : 1);
  const height = Math.ceil(ops.length / parts);
  const slices = Array.from({ length: parts }, (_, index) => ops.slice(index * height, (index + 1) * height));
  return [h("div", { class: "matrix" }, slices.map(part)), legend()];
}

function cellLink({ op, backend, device, grade, counts }, linkTo) {
  const kinds = tally(counts);
  const [worst] = kinds;
  if (!worst) return null;
  const summary = [grade && `grade ${grade}`, ...kinds.map(({ text }) => text)].filter(Boolean).join(", ");
  return h(
    "a",
    {
      class: `cell ${grade ?? worst.tone}`,
      href: linkTo({ op, backend, device: device ?? NONE, status: worst.status }),
      title: summary,
      "aria-label": `${op} on ${backend} ${device ?? ""}: ${summary}`,
    },
    h("span", {}, grade ?? worst.status),
    h("span", { class: `worst ${worst.tone}` }, sign(worst.tone), count(worst.number)),
  );
}

function legend() {
  const item = ([grade, meaning]) => h("li", {}, gradeBadge(grade), " ", meaning);
  return h(
    "details",
    {},
    h("summary", {}, "How to read it"),
    h("ul", { class: "legend" }, Object.entries(GRADES).map(item)),
    h("p", { class: "legend" }, SIGNS_IN_WORDS),
  );
}
