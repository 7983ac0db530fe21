// A run's results, filtered and a page at a time.

import { get } from "../core/api.js";
import { h, redraw } from "../core/dom.js";
import { unique } from "../core/format.js";
import { links } from "../core/links.js";
import { live } from "../core/live.js";
import { field, filters, input, options, select } from "../parts/controls.js";
import { heading, muted, pager } from "../parts/layout.js";
import { resultTable } from "../parts/result-table.js";
import { isUnfinished, runTrail } from "../parts/run-summary.js";

const PAGE_SIZE = 50;
const ANY = ["", "any"];
const STATUSES = [ANY, ["problems", "any problem"], "failed", "error", "inconclusive", "passed", "skipped"];
const PLACES = { op: "Op", backend: "Backend", device: "Device", host: "Host" };

export function resultsPage({ id, query: { status, check, module, cursor, ...rest }, signal }) {
  const place = Object.fromEntries(Object.keys(PLACES).map((name) => [name, rest[name]]));
  const choices = (name, cells) => [
    ANY,
    ...unique([place[name], ...cells.map((cell) => cell[name])].filter(Boolean)).sort(),
  ];
  const selects = Object.keys(PLACES).map((name) => select(name, choices(name, []), place[name]));

  async function offerChoices() {
    const { cells } = await get(`v1/runs/${id}/matrix`, {}, signal);
    for (const control of selects) {
      const { name, value } = control;
      redraw(control, options(choices(name, cells), value));
      control.value = value;
    }
  }
  offerChoices().catch(() => {}); // The list below says what went wrong.

  async function load() {
    const run = await get(`v1/runs/${id}`, { results: "none" }, signal);
    const kind = status === "problems" ? { problems: true } : { status };
    const wanted = { ...place, ...kind, check, module, cursor, limit: PAGE_SIZE };
    return { run, ...(await get(`v1/runs/${run.id}/results`, wanted, signal)) };
  }

  const draw = ({ run, results, next }) => [
    h(
      "div",
      { class: "panel" },
      results.length ? resultTable(run.id, results, run.environment.hosts.length > 1) : muted("No result matches."),
    ),
    pager(cursor, next, (page) => links.results(run.id, { ...place, status, check, module, cursor: page })),
  ];

  return [
    heading("Results", { trail: runTrail(id) }),
    filters(
      (filter) => links.results(id, filter),
      field("Status", select("status", STATUSES, status)),
      selects.map((control) => field(PLACES[control.name], control)),
      field("Check", input("check", check, { placeholder: "its whole name" })),
      module && field("Module", input("module", module)),
    ),
    live({ signal, load, draw, again: ({ run }) => isUnfinished(run) && 2000 }),
  ];
}
