// A run's results, the worst first, filtered and a page at a time.

import { get } from "../core/api.js";
import { h, redraw } from "../core/dom.js";
import { unique } from "../core/format.js";
import { NONE, links } from "../core/links.js";
import { live } from "../core/live.js";
import { field, filters, input, options, select } from "../parts/controls.js";
import { STATUS_FILTERS, statusQuery } from "../parts/counts.js";
import { currentCursor, heading, muted, pager } from "../parts/layout.js";
import { resultTable } from "../parts/result-table.js";
import { isUnfinished, runTrail } from "../parts/run-summary.js";

const PAGE_SIZE = 50;
const ANY = ["", "any"];
const STATUSES = [ANY, ["problems", "any problem"], ...STATUS_FILTERS];
const PLACES = { op: "Op", backend: "Backend", device: "Device", host: "Host" };

const orNone = (name, value) => (value === NONE ? { [name]: null, [`no_${name}`]: true } : { [name]: value });

export function resultsPage({ id, query: { status, check, module, cursor, ...rest }, signal }) {
  const place = Object.fromEntries(Object.keys(PLACES).map((name) => [name, rest[name]]));
  const choices = (name, cells) => [
    ANY,
    ...unique([place[name], ...cells.map((cell) => cell[name] ?? NONE)].filter(Boolean)).sort(),
  ];
  const selects = Object.keys(PLACES).map((name) => select(name, choices(name, []), place[name]));

  function offerChoices(cells) {
    for (const control of selects) {
      const { name, value } = control;
      redraw(control, options(choices(name, cells), value));
      if (control.value !== value) control.value = value;
    }
  }

  const wanted = {
    ...place,
    ...(status === "problems" ? { problems: true } : statusQuery(status)),
    ...orNone("device", place.device),
    ...orNone("module", module),
    select: check?.trim(),
    order: "worst_first",
    cursor: currentCursor(cursor),
    limit: PAGE_SIZE,
  };

  async function load() {
    const run = await get(`v1/runs/${id}`, { results: "none" }, signal);
    const [page] = await Promise.all([
      get(`v1/runs/${run.id}/results`, wanted, signal),
      get(`v1/runs/${run.id}/matrix`, {}, signal).then(({ cells }) => offerChoices(cells)),
    ]);
    return { run, ...page };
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
      field("Check", input("check", check, { placeholder: "softmax.*" })),
      module && field("Module", input("module", module)),
    ),
    live({ signal, load, draw, again: ({ run }) => isUnfinished(run) && 2000 }),
  ];
}
