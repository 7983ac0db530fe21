// How many results of each kind there are.

import { h, svg } from "../core/dom.js";
import { count, plural } from "../core/format.js";
import { sign } from "./badges.js";

const worded = (word) => (number) => `${count(number)} ${word}`;

// The worst first. `status` is the filter that lists exactly these, and `query` is how the service is asked for them.
const KINDS = [
  {
    name: "failed",
    tone: "failed",
    status: "failed",
    query: { status: "failed", known_failure: false },
    text: worded("failed"),
  },
  { name: "error", tone: "warning", status: "error", text: (number) => plural(number, "error") },
  { name: "inconclusive", tone: "warning", status: "inconclusive", text: worded("inconclusive") },
  {
    name: "unexpected_passes",
    tone: "warning",
    status: "unexpected pass",
    query: { status: "passed", known_failure: true },
    text: (number) => `${count(number)} unexpected ${number === 1 ? "pass" : "passes"}`,
  },
  {
    name: "known_failures",
    tone: "neutral",
    status: "known failure",
    query: { status: "failed", known_failure: true },
    text: (number) => plural(number, "known failure"),
  },
  { name: "passed", tone: "passed", status: "passed", text: worded("passed") },
  { name: "skipped", tone: "neutral", status: "skipped", text: worded("skipped") },
];

export const STATUS_FILTERS = KINDS.map(({ status }) => status);

export const statusQuery = (status) => KINDS.find((kind) => kind.status === status)?.query ?? { status };

export function tally(counts) {
  const present = KINDS.filter(({ name }) => counts[name] > 0);
  return present.map((kind) => ({ ...kind, number: counts[kind.name], text: kind.text(counts[kind.name]) }));
}

export function sumCounts(all) {
  return Object.fromEntries(KINDS.map(({ name }) => [name, all.reduce((sum, counts) => sum + counts[name], 0)]));
}

/** With `linkTo`, each count leads to the address that it gives for the status. */
export function countList(counts, linkTo = null) {
  const item = ({ name, tone, status, text }) =>
    h("li", { class: tone, "data-key": name }, sign(tone), linkTo ? h("a", { href: linkTo(status) }, text) : text);
  return h("ul", { class: "counts" }, tally(counts).map(item));
}

export function progressBar({ counts, progress: { done, total } }) {
  let start = 0;
  const disjoint = tally(counts).filter(({ name }) => name !== "unexpected_passes");
  const segments = disjoint.map(({ tone, number }) => {
    const width = (100 * number) / (total || done || 1);
    start += width;
    return svg("rect", { class: tone, x: `${start - width}%`, width: `${width}%`, height: "100%" });
  });
  const values = total ? { "aria-valuenow": done, "aria-valuemax": total } : {};
  return svg("svg", { class: "bar", role: "progressbar", "aria-label": "Progress", ...values }, segments);
}

/** Whether the run has every result that it was asked for. */
export const isComplete = ({ progress, posted }) => progress.done === progress.total && (posted?.is_complete ?? true);

export function progressText(run) {
  const { done, total } = run.progress;
  if (total === null) return "Not started";
  if (done !== total) return `${count(done)} of ${plural(total, "result")}`;
  return plural(total, "result") + (isComplete(run) ? "" : ", and others missing");
}
