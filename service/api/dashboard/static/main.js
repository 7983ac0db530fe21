// Shows the page that the address names.

import { watchConnection } from "./core/connection.js";
import { focusHeading, h } from "./core/dom.js";
import { currentAddress, links } from "./core/links.js";
import { offerToForgetToken } from "./core/token.js";
import { comparisonPage } from "./pages/comparison.js";
import { converterPage } from "./pages/converter.js";
import { machinesPage } from "./pages/machines.js";
import { newRunPage } from "./pages/new-run.js";
import { resultPage } from "./pages/result.js";
import { resultsPage } from "./pages/results.js";
import { runPage } from "./pages/run.js";
import { baselinePage, runsPage } from "./pages/runs.js";
import { heading } from "./parts/layout.js";

// A page takes the named groups, `query`, and a `signal` that aborts when it is left.
const ROUTES = [
  [/^\/$/, machinesPage],
  [/^\/runs$/, runsPage],
  [/^\/runs\/new$/, newRunPage],
  [/^\/runs\/(?<id>[\w-]+)$/, runPage],
  [/^\/runs\/(?<id>[\w-]+)\/results$/, resultsPage],
  [/^\/runs\/(?<id>[\w-]+)\/results\/(?<index>\d+)$/, resultPage],
  [/^\/runs\/(?<id>[\w-]+)\/compare$/, baselinePage],
  [/^\/runs\/(?<id>[\w-]+)\/compare\/(?<baseline>[\w-]+)$/, comparisonPage],
  [/^\/convert$/, converterPage],
  [/^/, () => [heading("No such page"), h("p", {}, h("a", { href: links.machines() }, "Go to the start"))]],
];

let visit;

function showPage() {
  visit?.abort();
  visit = new AbortController();
  const { path, query } = currentAddress();
  const [pattern, page] = ROUTES.find(([each]) => each.test(path));
  const content = page({ ...pattern.exec(path).groups, query, signal: visit.signal });
  document.getElementById("page").replaceChildren(...content);
  for (const link of document.querySelectorAll(".top nav a")) {
    link.ariaCurrent = link.hash === `#/${path.split("/")[1]}` ? "page" : null;
  }
}

window.onhashchange = () => {
  // A filter's control is on the next page too, and keeps the focus.
  const { id } = document.activeElement;
  showPage();
  scrollTo(0, 0);
  const control = id && document.querySelector(`#page #${id}`);
  if (control) control.focus();
  else focusHeading();
};

document.getElementById("skip").onclick = (event) => {
  event.preventDefault(); // The fragment belongs to the router.
  focusHeading();
};

offerToForgetToken();
watchConnection();
showPage();
