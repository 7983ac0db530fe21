// An audit's results by module. Each op leads to its calls in that module.

import { h } from "../core/dom.js";
import { NONE } from "../core/links.js";
import { gradeBadge, sign } from "./badges.js";
import { countList, tally } from "./counts.js";
import { muted, panel, table } from "./layout.js";
import { mergeCells } from "./matrix.js";

const MOST_SHOWN = 200;

const problemsIn = ({ counts }) => counts.failed + counts.error;

/** `linkTo` gives the address of the results that a filter picks. */
export function modulesPanel(cells, linkTo) {
  const modules = mergeCells(cells, ["module"]).sort((a, b) => Math.sign(problemsIn(b)) - Math.sign(problemsIn(a)));
  const linkToCalls = (module, filter) => linkTo({ backend: "audit", module: module ?? NONE, ...filter });
  const opLink = ({ module, op, counts }) => {
    const [worst] = tally(counts);
    const link = h("a", { href: linkToCalls(module, { op }), title: worst.text }, op);
    return h("li", { class: worst.tone, "data-key": op }, sign(worst.tone), link);
  };
  const columns = {
    Module: ({ module }) => module ?? muted("no module"),
    Ops: ({ module }) => h("ul", { class: "counts" }, cells.filter((cell) => cell.module === module).map(opLink)),
    "Worst grade": ({ grade }) => gradeBadge(grade),
    Calls: ({ module, counts }) => countList(counts, (status) => linkToCalls(module, { status })),
  };
  return panel(
    "By module",
    modules.length > MOST_SHOWN && muted(`The first ${MOST_SHOWN} of ${modules.length}, those with problems first`),
    table(modules.slice(0, MOST_SHOWN), columns, ({ key }) => key),
  );
}
