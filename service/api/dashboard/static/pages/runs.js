// The history. It is also where the baseline of a comparison is chosen.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { moment } from "../core/format.js";
import { links } from "../core/links.js";
import { live } from "../core/live.js";
import { statusBadge } from "../parts/badges.js";
import { field, filters, input, select } from "../parts/controls.js";
import { labelList, onOneLine, withLineBreaks } from "../parts/labels.js";
import { currentCursor, heading, muted, pager, table } from "../parts/layout.js";
import { isUnfinished, runCounts, runLink, runTrail, scope, terms } from "../parts/run-summary.js";

const PAGE_SIZE = 25;
const STATUSES = [["", "any"], "queued", "running", "passed", "failed", "error", "cancelled"];

export function runsPage({ query, signal }) {
  return [
    heading("Runs", { actions: h("a", { class: "button primary", href: links.newRun() }, "Start a run") }),
    ...runList(query, signal, links.runs),
  ];
}

export function baselinePage({ id, query, signal }) {
  const choose = (run) =>
    run.id === id ? muted("This run") : h("a", { class: "button", href: links.comparison(id, run.id) }, "Compare");
  return [
    heading("Choose a baseline", { trail: runTrail(id) }),
    ...runList(query, signal, (filter) => links.baselines(id, filter), choose),
  ];
}

function runList({ status, label, cursor }, signal, linkTo, choose = null) {
  const nothing = status || label || cursor ? "No run matches." : "Nothing has run yet.";
  const wanted = { status, label_text: label?.trim(), cursor: currentCursor(cursor), limit: PAGE_SIZE };
  const linkToLabel = (filter) => linkTo({ status, ...filter });
  return [
    filters(
      (filter) => linkTo({ ...filter, label: withLineBreaks(filter.label) }),
      field("Status", select("status", STATUSES, status)),
      field("Label", input("label", onOneLine(label ?? ""), { placeholder: "name=value, or either" })),
    ),
    live({
      signal,
      load: () => get("v1/runs", wanted, signal),
      draw: ({ runs, next }) => [
        h("div", { class: "panel" }, runs.length ? runTable(runs, linkToLabel, choose) : muted(nothing)),
        pager(cursor, next, (page) => linkTo({ status, label, cursor: page })),
      ],
      again: ({ runs }) => (runs.some(isUnfinished) ? 1000 : 4000),
    }),
  ];
}

function runTable(runs, linkToLabel, choose) {
  const columns = {
    Run: (run) => [
      h("div", { class: "whole" }, runLink(run.id)),
      h("small", { class: "whole" }, moment(run.created_at)),
    ],
    Status: (run) => statusBadge(run.status),
    Checks: (run) => [scope(run), h("small", { class: "line" }, terms(run)), labelList(run.labels, linkToLabel)],
    Results: runCounts,
    Baseline: choose,
  };
  return table(runs, columns, (run) => run.id);
}
