// What changed between a baseline and a run.

import { get } from "../core/api.js";
import { h, redraw } from "../core/dom.js";
import { count, moment } from "../core/format.js";
import { links } from "../core/links.js";
import { live } from "../core/live.js";
import { gradeBadge, resultBadge, statusBadge, toneOf } from "../parts/badges.js";
import { facts, heading, muted, notice, panel, table } from "../parts/layout.js";
import { checkLink, where } from "../parts/result-table.js";
import { isUnfinished, labelList, runLink, runTrail, scope } from "../parts/run-summary.js";

const FIRST_ROWS = 20;
const MORE_ROWS = 200;
const TITLES = {
  environment_changes: "Environment changes",
  new_failures: "New failures",
  lost_coverage: "Lost coverage",
  fixed: "Fixed",
  grade_changes: "Grade changes",
  bits_changed: "Changed bits",
};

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
    const list = ([name, title]) => {
      const changes = comparison[name];
      const rows = changes.slice(0, limits[name] ?? FIRST_ROWS);
      const showMore = ({ currentTarget: button }) => {
        const section = button.closest("section");
        limits[name] = rows.length + MORE_ROWS;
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
          name === "environment_changes" ? environmentTable(rows) : changeTable(rows, comparison),
          rows.length < changes.length && h("div", {}, h("button", { onclick: showMore }, "Show more")),
        )
      );
    };
    return [summary(response), Object.entries(TITLES).map(list)];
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
      muted(`${scope(each)} · ${moment(each.created_at)}`),
      labelList(each.labels),
    );
  const totals = Object.entries(TITLES).map(([name, title]) => [title, count(comparison[name].length)]);
  return panel(
    "Verdict",
    statusBadge(comparison.status),
    notice(toneOf(comparison.status), comparison.reason ?? "No unexpected new failure, and no lost coverage."),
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
