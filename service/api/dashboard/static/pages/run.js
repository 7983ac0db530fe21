// One run. It never loads all of the results, of which there can be hundreds of thousands.

import { download, get, send } from "../core/api.js";
import { h, redraw } from "../core/dom.js";
import { unique } from "../core/format.js";
import { NONE, links } from "../core/links.js";
import { live } from "../core/live.js";
import { gradeBadge } from "../parts/badges.js";
import { actions } from "../parts/controls.js";
import { countList } from "../parts/counts.js";
import { environmentPanel, postedPanel, requestPanel } from "../parts/environment.js";
import { heading, muted, panel, retitle, table, warnings } from "../parts/layout.js";
import { matrix, mergeCells } from "../parts/matrix.js";
import { modulesPanel } from "../parts/modules.js";
import { resultTable, where } from "../parts/result-table.js";
import { isUnfinished, runSummary } from "../parts/run-summary.js";
import { twinsPanel } from "../parts/twins.js";

const PROBLEMS_SHOWN = 5;
const REPORTS = [
  { name: "JUnit", output: "junit", suffix: "xml" },
  { name: "Markdown", output: "markdown", suffix: "md" },
  { name: "JSON", output: "json", suffix: "json" },
];

export function runPage({ id: askedId, query, signal }) {
  const { outcome, handler } = actions();
  let id = askedId;
  let host = query.host;
  let shown;

  function chooseHost(name) {
    host = name;
    history.replaceState(null, "", links.run(id, { host }));
    redraw(region, draw(shown));
  }

  // The run comes first: once it is seen to be finished, the rest is complete too.
  async function load() {
    const run = await get(`v1/runs/${id}`, { results: "none" }, signal);
    if (run.id !== id && !signal.aborted) {
      id = run.id; // `latest` must not turn into another run while it is being read.
      history.replaceState(null, "", links.run(id, { host }));
      retitle(`Run ${id}`);
    }
    const [{ cells }, problems] = await Promise.all([
      get(`v1/runs/${id}/matrix`, {}, signal),
      get(`v1/runs/${id}/results`, { problems: true, order: "worst_first", limit: PROBLEMS_SHOWN }, signal),
    ]);
    const isAudit = cells.some(({ backend }) => backend === "audit");
    const modules = isAudit ? (await get(`v1/runs/${id}/modules`, {}, signal)).cells : [];
    shown = { run, cells, problems, modules };
    return shown;
  }

  function draw({ run, cells, problems, modules }) {
    const hasHosts = run.environment.hosts.length > 1;
    const toResults = (filter) => links.results(id, filter);
    return [
      h(
        "section",
        { class: "panel", "aria-label": "Summary" },
        runSummary(run),
        warnings(run.warnings),
        toolbar(run, handler),
      ),
      twinsPanel(run.twins, toResults),
      problems.results.length > 0 &&
        panel(
          "Problems",
          problems.next && h("a", { href: toResults({ status: "problems" }) }, "All problems"),
          resultTable(id, problems.results, hasHosts),
        ),
      modules.length > 0 && modulesPanel(modules, toResults),
      hasHosts && hostsPanel(run, cells),
      cells.length > 0 && matrixPanel(id, cells, host, chooseHost),
      h(
        "div",
        { class: "halves" },
        run.posted ? postedPanel(run) : requestPanel(run.request),
        environmentPanel(run.environment, run.posted ? "Library" : "Backend"),
      ),
    ];
  }

  const region = live({ signal, load, draw, again: ({ run }) => isUnfinished(run) && 1000 });
  return [heading(`Run ${id}`, { trail: [["Runs", links.runs()]] }), outcome, region];
}

function toolbar(run, handler) {
  const cancel = handler("cancel the run", () => send("POST", `v1/runs/${run.id}/cancel`));
  const report = ({ name, output, suffix }) => {
    const save = () => download(`v1/runs/${run.id}`, { output }, `bf16check-${run.id}.${suffix}`);
    return h(
      "button",
      { onclick: handler(`download the ${name} report`, save), "aria-label": `Download ${name}` },
      name,
    );
  };
  return h(
    "div",
    { class: "row spread toolbar" },
    h(
      "div",
      { class: "row" },
      isUnfinished(run) && h("button", { onclick: cancel }, "Cancel run"),
      h("a", { class: "button", href: links.baselines(run.id) }, "Compare with…"),
      !run.posted && h("a", { class: "button", href: links.newRun({ like: run.id }) }, "Run again…"),
    ),
    h("div", { class: "row" }, h("span", { class: "muted caption" }, "Download"), REPORTS.map(report)),
  );
}

function hostsPanel({ id, environment }, cells) {
  // A host that was offline has no cells, and must not vanish from the table.
  const silent = environment.hosts.filter(({ name }) => !cells.some((cell) => cell.host === name));
  const places = [
    ...silent.map(({ name }) => ({ key: name, host: name })),
    ...mergeCells(cells, ["host", "backend", "device"]),
  ];
  const columns = {
    Host: ({ host }) => h("a", { href: links.results(id, { host }) }, host),
    Backend: (place) => where(place, false),
    "Worst grade": ({ grade }) => gradeBadge(grade),
    Results: ({ host, backend, device, counts }) =>
      counts
        ? countList(counts, (status) => links.results(id, { host, backend, device: device ?? NONE, status }))
        : muted("no results"),
  };
  return panel(
    "By host",
    null,
    table(places, columns, ({ key }) => key),
  );
}

function matrixPanel(id, cells, host, chooseHost) {
  const hosts = unique(cells.map((cell) => cell.host)).sort();
  const choice = (name) =>
    h(
      "button",
      { "data-key": name, onclick: () => chooseHost(name), "aria-pressed": `${name === host}` },
      name ?? "All hosts",
    );
  return panel(
    "Ops by backend",
    h("a", { href: links.results(id, { host }) }, "All results"),
    hosts.length > 1 &&
      h("div", { class: "row", role: "group", "aria-label": "Host" }, [undefined, ...hosts].map(choice)),
    matrix(
      cells.filter((cell) => !host || cell.host === host),
      (filter) => links.results(id, { ...filter, host }),
    ),
  );
}
