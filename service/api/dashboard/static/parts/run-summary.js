// A run in a few lines.

import { h } from "../core/dom.js";
import { duration, moment } from "../core/format.js";
import { links } from "../core/links.js";
import { statusBadge, toneOf } from "./badges.js";
import { countList, isComplete, progressBar, progressText } from "./counts.js";
import { labelList } from "./labels.js";
import { muted, notice } from "./layout.js";

export const isUnfinished = (run) => run.status === "queued" || run.status === "running";

export const runLink = (id) => h("a", { class: "mono", href: links.run(id) }, id);

export const runTrail = (id) => [
  ["Runs", links.runs()],
  [id, links.run(id)],
];

const some = (names) => names.slice(0, 4).join(", ") + (names.length > 4 ? ` and ${names.length - 4} more` : "");

export function scope({ posted, request: { suite, select, backends, search_seconds: searchSeconds } }) {
  if (posted) return `Posted by ${posted.source}`;
  if (searchSeconds) return `search of ${select.length ? some(select) : "all ops"} on ${some(backends)}`;
  return `${select.length ? some(select) : suite} on ${some(backends)}`;
}

/** What a run was asked besides its `scope`. */
export function terms({ posted, request: { exclude, dtype, direction, require, seed } }) {
  const selection = [exclude.length > 0 && `without ${some(exclude)}`, dtype ?? "all dtypes", direction];
  return [...(posted ? [] : selection), `grade ${require}`, `seed ${seed}`].filter(Boolean).join(" · ");
}

const linkedCounts = (run) => countList(run.counts, (status) => links.results(run.id, { status }));

/** A run's counts, and how far it got unless it is complete. */
export function runCounts(run) {
  return [
    !isComplete(run) && h("div", { class: "progress" }, progressBar(run), h("small", {}, progressText(run))),
    linkedCounts(run),
  ];
}

export function runSummary(run) {
  const seconds = run.started_at && run.finished_at && (new Date(run.finished_at) - new Date(run.started_at)) / 1000;
  const details = [progressText(run), moment(run.created_at), seconds && `took ${duration(seconds)}`];
  return [
    h(
      "div",
      { class: "row spread" },
      h(
        "div",
        { class: "row" },
        h("span", { role: "status" }, statusBadge(run.status)),
        h("strong", {}, scope(run)),
        muted(terms(run)),
      ),
      muted(details.filter(Boolean).join(" · ")),
    ),
    progressBar(run),
    h("div", { class: "row spread" }, linkedCounts(run), labelList(run.labels)),
    run.reason && notice(isUnfinished(run) ? "warning" : toneOf(run.status), run.reason),
  ];
}
