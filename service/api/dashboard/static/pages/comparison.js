// What changed between a baseline and a run.

import { get } from "../core/api.js";
import { h, redraw } from "../core/dom.js";
import { count, moment } from "../core/format.js";
import { links } from "../core/links.js";
import { live } from "../core/live.js";
import { gradeBadge, resultBadge, statusBadge, toneOf } from "../parts/badges.js";
import { labelList } from "../parts/labels.js";
import { facts, heading, muted, notice, panel, table, warnings } from "../parts/layout.js";
import { checkLink, where } from "../parts/result-table.js";
import { isUnfinished, runCounts, runLink, runTrail, scope, terms } from "../parts/run-summary.js";

const FIRST_ROWS = 20;
const MORE_ROWS = 200;
const ENVIRONMENT = "Environment changes";

/** The lists of changes by their titles. The rare ones are left out when they are empty. */
function listsOf(comparison) {
  const isKnown = ({ after }) => after.known_failure;
  const rare = Object.entries({
    "New known failures": comparison.new_failures.filter(isKnown),
    "New checks without a verdict": comparison.new_without_verdict,
    "Not compared": comparison.not_compared,
  });
  return [
    ["New failures", comparison.new_failures.filter((change) => !isKnown(change))],
    ["Lost coverage", comparison.lost_coverage],
    [ENVIRONMENT, comparison.environment_changes],
    ...rare.filter(([, changes]) => changes.length > 0),
    ["Fixed", comparison.fixed],
    ["Grade changes", comparison.grade_changes],
    ["Changed bits", comparison.bits_changed],
  ];
}

export function comparisonPage({ id, baseline: baselineId, signal }) {
  const limits = {};

  async function load() {
    const [run, baseline] = await Promise.all(
      [id, baselineId].map((each) => get(`v1/runs/${each}`, { results: "none" }, signal)),
    );
    return { run, baseline, comparison: await get(`v1/runs/${run.id}/compare/${baseline.id}`, {}, signal) };
  }

  function draw(response) {
    const { comparison } = response;
    const list = ([title, changes]) => {
      const rows = changes.slice(0, limits[title] ?? FIRST_ROWS);
      const showMore = ({ currentTarget: button }) => {
        const section = button.closest("section");
        limits[title] = rows.length + MORE_ROWS;
        redraw(region, draw(response));
        section.querySelectorAll("tbody tr")[rows.length].querySelector("a")?.focus();
      };
      return (
        changes.length > 0 &&
        panel(
          title,
          muted(
            rows.length < changes.length ? `${count(rows.length)} of ${count(changes.length)}` : count(rows.length),
          ),
          title === ENVIRONMENT ? environmentTable(rows) : changeTable(rows, comparison),
          rows.length < changes.length && h("div", {}, h("button", { onclick: showMore }, "Show more")),
        )
      );
    };
    return [summary(response), listsOf(comparison).map(list)];
  }

  const region = live({ signal, load, draw, again: ({ run, baseline }) => [run, baseline].some(isUnfinished) && 3000 });
  const swap = h("a", { class: "button", href: links.comparison(baselineId, id) }, "Swap the runs");
  return [heading("Comparison", { trail: runTrail(id), actions: swap }), region];
}

function summary({ run, baseline, comparison }) {
  const side = (title, each) =>
    h(
      "article",
      { class: "card" },
      h("header", {}, h("h3", {}, title, " ", runLink(each.id)), statusBadge(each.status)),
      h("div", {}, scope(each), h("small", { class: "line" }, `${terms(each)} · ${moment(each.created_at)}`)),
      runCounts(each),
      labelList(each.labels),
    );
  const totals = listsOf(comparison).map(([title, changes]) => [title, count(changes.length)]);
  return panel(
    "Verdict",
    statusBadge(comparison.status),
    notice(toneOf(comparison.status), comparison.reason ?? "No unexpected new failure, and no lost coverage."),
    warnings(comparison.warnings),
    h("div", { class: "halves" }, side("Baseline", baseline), side("Run", run)),
    facts(Object.fromEntries(totals), "figures"),
  );
}

function environmentTable(changes) {
  return table(changes, {
    What: ({ name }) => name,
    Before: ({ before }) => before ?? muted("none"),
    After: ({ after }) => after ?? muted("none"),
  });
}

function changeTable(changes, { run, baseline, by_host: showsHost }) {
  const side = (id, result) =>
    result
      ? h(
          "a",
          { class: "row side", href: links.result(id, result.index) },
          resultBadge(result),
          gradeBadge(result.grade),
        )
      : muted("not run");
  return table(changes, {
    Check: ({ check, before, after }) =>
      checkLink(check, after ? links.result(run, after.index) : links.result(baseline, before.index)),
    Backend: (change) => where(change, showsHost),
    Before: ({ before }) => side(baseline, before),
    After: ({ after }) => side(run, after),
  });
}
