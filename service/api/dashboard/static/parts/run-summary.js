// A run in a few lines.

import { h } from "../core/dom.js";
import { duration, moment } from "../core/format.js";
import { links } from "../core/links.js";
import { statusBadge, toneOf } from "./badges.js";
import { countList, progressBar, progressText } from "./counts.js";
import { muted, notice } from "./layout.js";

export const isUnfinished = (run) => run.status === "queued" || run.status === "running";

export const runLink = (id) => h("a", { class: "mono", href: links.run(id) }, id);

export const runTrail = (id) => [
  ["Runs", links.runs()],
  [id, links.run(id)],
];

export function scope({ posted, request: { suite, select, backends, search_seconds: searchSeconds } }) {
  if (posted) return `Posted by ${posted.source}`;
  const some = (names) => names.slice(0, 4).join(", ") + (names.length > 4 ? ` and ${names.length - 4} more` : "");
  if (searchSeconds) return `search of ${select.length ? some(select) : "all ops"} on ${some(backends)}`;
  return `${select.length ? some(select) : suite} on ${some(backends)}`;
}

export function labelList(labels) {
  const item = ([name, value]) => {
    const label = value ? `${name}=${value}` : name;
    return h("li", {}, h("a", { href: links.runs({ label }) }, label));
  };
  return h("ul", { class: "labels", "aria-label": "Labels" }, Object.entries(labels).map(item));
}

export function runSummary(run) {
  const seconds = run.started_at && run.finished_at && (new Date(run.finished_at) - new Date(run.started_at)) / 1000;
  const details = [progressText(run.progress), moment(run.created_at), seconds && `took ${duration(seconds)}`];
  return [
    h(
      "div",
      { class: "row" },
      h("span", { role: "status" }, statusBadge(run.status)),
      h("strong", {}, scope(run)),
      muted(details.filter(Boolean).join(" · ")),
    ),
    progressBar(run),
    h(
      "div",
      { class: "row spread" },
      countList(run.counts, (status) => links.results(run.id, { status })),
      labelList(run.labels),
    ),
    run.reason && notice(toneOf(run.status), run.reason),
  ];
}
