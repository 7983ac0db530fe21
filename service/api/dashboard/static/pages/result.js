// One result: what is wrong, how far off it is, and how to see it again.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { count, duration, exact, percent, rounded } from "../core/format.js";
import { links } from "../core/links.js";
import { live } from "../core/live.js";
import { AT_EDGES, GRADES, badge, gradeBadge, resultBadge, toneOf } from "../parts/badges.js";
import { copyable } from "../parts/controls.js";
import { histogram } from "../parts/histogram.js";
import { code, facts, heading, muted, notice, panel, prose, retitle, table, warnings } from "../parts/layout.js";
import { runTrail } from "../parts/run-summary.js";

export function resultPage({ id, index, signal }) {
  async function load() {
    const run = await get(`v1/runs/${id}`, { results: "none" }, signal);
    const result = await get(`v1/runs/${run.id}/results/${index}`, {}, signal);
    if (run.posted) return { result, check: null }; // Its names are the caller's own.
    // The history may be older than the catalogue of checks.
    const name = result.search ? result.search.trigger?.case : result.check;
    const check = name ? await get(`v1/checks/${encodeURIComponent(name)}`, {}, signal).catch(() => null) : null;
    return { result, check };
  }

  function draw({ result, check }) {
    retitle(result.check);
    return [
      summary(result, check),
      result.search && searchPanel(result.search),
      result.known_faults?.length > 0 && panel("Known faults", null, result.known_faults.map(knownFault)),
      result.findings.length > 0 && panel("Findings", null, result.findings.map(finding)),
      result.outputs.map(outputPanel),
      result.reproduce && panel("Reproduce", null, copyable(result.reproduce)),
      details(result, check),
    ];
  }

  return [
    heading(`Result ${index}`, { trail: [...runTrail(id), ["Results", links.results(id)]] }),
    live({ signal, load, draw }),
  ];
}

function summary(result, check) {
  const place = [result.device, result.host].filter(Boolean).join(" of ");
  return h(
    "section",
    { class: "panel", "aria-label": "Summary" },
    h(
      "div",
      { class: "row" },
      resultBadge(result),
      h("strong", {}, `${result.backend} on ${place}`),
      check && muted(prose(check.description)),
    ),
    result.reason && notice(toneOf(result.status), result.reason),
    result.place && h("p", {}, `In ${placeInModel(result.place)}.`),
    result.edge_only && h("p", {}, AT_EDGES),
    result.grade &&
      h(
        "p",
        {},
        "Grade ",
        gradeBadge(result.grade),
        ` where ${result.require} is required. `,
        muted(GRADES[result.grade]),
      ),
    warnings(result.warnings),
  );
}

const placeInModel = ({ module, phase, source }) => [module ?? "no module", phase, source].filter(Boolean).join(", ");

const knownFault = ({ id, title, versions, workaround }) =>
  facts({ [id]: prose(title), "Seen in": versions.join(", "), Workaround: prose(workaround) });

function searchPanel({ seed, seconds, cases, trigger }) {
  const drawn = Object.entries(cases).map(([status, number]) => `${count(number)} ${status}`);
  const values = {
    Trigger: trigger && `It ${trigger.summary}.`,
    "Smallest case": trigger && code(trigger.case),
    "Cases drawn": drawn.join(", "),
    "Time of the drawing": duration(seconds),
    "Seed of the drawing": seed,
  };
  return panel("Search", null, facts(values));
}

// Results that an earlier release stored have a `kind` and no `cause`.
function finding({ kind, cause = kind, output, message, fails }) {
  const title = (cause[0].toUpperCase() + cause.slice(1)).replaceAll("_", " ").replace("Nan ", "NaN ");
  return h(
    "article",
    { class: "stack tight" },
    h(
      "div",
      { class: "row" },
      h("h3", {}, `${title} in ${output}`),
      fails ? badge("failed", "fails the check") : badge("neutral", "allowed"),
    ),
    h("p", {}, prose(message)),
  );
}

function outputPanel(output) {
  const figures = facts({
    Elements: count(output.elements),
    "Outside the interval": count(output.outside),
    "Not judged": output.unjudged > 0 && count(output.unjudged),
    Unproven:
      output.unproven > 0 && [count(output.unproven), " ", muted("far from the reference, in a very wide interval")],
    "Correctly rounded": percent(output.correctly_rounded),
    "Largest error": `${rounded(output.max_ulp, 4)} ULP`,
    "SHA-256": code(output.sha256),
  });
  return panel(
    `Output ${output.name}`,
    gradeBadge(output.grade),
    h("div", { class: "halves" }, histogram(output.ulp_histogram), figures),
    output.worst.length > 0 && [h("h3", {}, "Worst elements"), worstElements(output.worst)],
  );
}

function worstElements(elements) {
  const number = (text) => h("span", { class: "mono" }, text);
  return table(elements, {
    Index: ({ index }) => number(`[${index.join(", ")}]`),
    Got: ({ got }) => number(exact(got)),
    Bits: ({ got_hex: hex }) => number(hex),
    Reference: ({ expected }) => number(exact(expected)),
    Interval: ({ low, high, interval }) => [number(`${exact(low)} to ${exact(high)}`), " ", muted(interval)],
  });
}

const inputShapes = (check) => Object.entries(check?.inputs ?? {}).map(([name, { shape }]) => [name, shape]);

function details(result, check) {
  // Results that an earlier release stored lack these three, and the catalogue of checks stands in.
  const direction = result.direction ?? check?.direction;
  const attrs = result.attrs ?? check?.attrs ?? {};
  const shapes = result.shapes ? Object.entries(result.shapes) : inputShapes(check);
  const slot = ([name, shape]) => {
    const dtype = (check?.inputs[name] ?? check?.outputs[name])?.dtype;
    return h("div", {}, `${name}: `, dtype && `${dtype} `, `[${shape.join(", ")}]`);
  };
  const values = {
    Op: result.op,
    Dtype: result.dtype,
    Direction: direction,
    Attributes: Object.keys(attrs).length > 0 && code(JSON.stringify(attrs)),
    Shapes: shapes.length > 0 && shapes.map(slot),
    "SHA-256 of the inputs": result.inputs_sha256 && code(result.inputs_sha256),
    Seed: result.seed,
    Implementation: result.implementation,
    "Time of the kernel": result.kernel_seconds !== null && duration(result.kernel_seconds),
    "Time of the check": result.seconds > 0 && duration(result.seconds),
  };
  return panel("Details", null, facts(values));
}
