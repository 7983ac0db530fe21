// The form that starts a run. With `?like=ID` it starts out as that run's request.

import { Refusal, get, send } from "../core/api.js";
import { h } from "../core/dom.js";
import { unique } from "../core/format.js";
import { links } from "../core/links.js";
import { live } from "../core/live.js";
import { actions, field, input, select, valuesOf } from "../parts/controls.js";
import { labelText, onOneLine, readLabels } from "../parts/labels.js";
import { heading, muted } from "../parts/layout.js";

const DEFAULTS = { suite: "smoke", require: "staged", backends: [], labels: {} };
const SUITES = [["", "none"], "smoke", "standard", "full", "huge"];

export function newRunPage({ query: { like }, signal }) {
  async function earlier() {
    if (!/^[\w-]+$/.test(like)) throw new Refusal(`The history has no run '${like}'.`, 404);
    const { request, posted } = await get(`v1/runs/${like}`, { results: "none" }, signal);
    if (posted) {
      throw new Refusal(`This server cannot run those checks again: ${posted.source} posted their results.`, 422);
    }
    return request;
  }

  return [
    heading("Start a run", { trail: [["Runs", links.runs()]] }),
    live({ signal, load: () => (like ? earlier() : DEFAULTS), draw: (request) => runForm(request, signal) }),
  ];
}

function runForm(request, signal) {
  const { outcome, handler } = actions();
  // The same request keeps its key, so trying again after a lost response cannot start a second run.
  const keys = new Map();
  const onsubmit = handler("start the run", async () => {
    const body = requestOf(form, request.labels);
    const text = JSON.stringify(body);
    if (!keys.has(text)) keys.set(text, crypto.getRandomValues(new Uint32Array(4)).join("-"));
    const run = await send("POST", "v1/runs", body, { "Idempotency-Key": keys.get(text) }).catch((error) => {
      error.message = inTheFormsWords(error.message, form);
      throw error;
    });
    if (!signal.aborted) location.hash = links.run(run.id);
  });

  const text = (name, placeholder) => input(name, [request[name] ?? []].flat().join(", "), { placeholder });
  const choice = (name, choices) => select(name, choices, request[name]);
  const allowance = (name) => select(name, [["", "fail the run"], ["true", "allowed"]], request[name] ? "true" : "");
  const labels = Object.entries(request.labels).map(labelText).map(onOneLine);
  const form = h(
    "form",
    { class: "panel run-form", onsubmit },
    h(
      "div",
      { class: "fields" },
      field("Suite", choice("suite", SUITES), "Up to full, each holds the one before."),
      field("Or these checks", text("select", "softmax.*, gelu.basic"), "Globs, with commas between."),
      field("Or search for", text("search_seconds"), "Seconds. It draws cases of all ops, or of those above."),
      field("Required grade", choice("require", ["exact", "single", "staged", "loose"])),
      field("Dtype", choice("dtype", [["", "all"], "bfloat16", "float16", "float32"])),
      field("Direction", choice("direction", [["", "both"], "forward", "grad"])),
    ),
    backendChoices(request.default_backends ? [] : request.backends, signal),
    field(
      "Labels",
      h("textarea", { id: "field-labels", name: "labels", rows: 2, spellcheck: "false" }, labels.join("\n")),
      "One name=value on each line, to find the run by.",
    ),
    h(
      "details",
      // An earlier run's options are never carried over unseen.
      { open: request !== DEFAULTS },
      h("summary", {}, "More options"),
      h(
        "div",
        { class: "fields" },
        field("Leave out", text("exclude"), "Globs of checks."),
        field("Known failures", text("known_failures"), "Globs, such as torch:softmax.*"),
        field("Known faults of libraries", allowance("allow_known_faults")),
        field("Failures at edge values", allowance("allow_edge_failures"), "Infinity, NaN and extreme values."),
        field("Hosts", text("hosts", "all"), "Globs of host names."),
        field("Devices", text("devices", "all"), "Such as cpu, cuda:0"),
        field("Seed", text("seed", "0")),
        field("Repeats", text("repeat", "1"), "Runs of each kernel."),
        field("Subnormals", choice("subnormals", ["either", "preserve"])),
        field("Rounding", choice("rounding", ["nearest_even", "toward_zero"])),
        field("fp8 accumulator", choice("accumulator", ["float32", "promoted", "short"])),
      ),
    ),
    outcome,
    h("div", {}, h("button", { class: "primary" }, "Start")),
  );
  keepExclusive(form.elements.suite, [form.elements.select, form.elements.search_seconds]);
  return form;
}

/** A run has a suite or else a selection, and the form shows only the one that counts. */
function keepExclusive(suite, selection) {
  let lastSuite = suite.value || DEFAULTS.suite;
  let lastSelection = selection.map((control) => control.value);
  suite.onchange = () => {
    lastSuite = suite.value || lastSuite;
    selection.forEach((control, position) => (control.value = suite.value ? "" : lastSelection[position]));
  };
  for (const control of selection) {
    control.oninput = () => {
      lastSelection = selection.map((each) => each.value);
      suite.value = lastSelection.some((text) => text.trim()) ? "" : lastSuite;
    };
  }
}

/** The service names a field as `select` or as Field 'select.0', and the form by its label. */
function inTheFormsWords(message, form) {
  return message.replace(/`(\w+)`|^Field '(\w+)[^']*'/g, (words, quoted, field) => {
    const label = form.elements.namedItem(quoted ?? field)?.labels?.[0];
    return label ? `“${label.textContent}”` : words;
  });
}

function backendChoices(chosen, signal) {
  const box = (name, isAvailable) =>
    h(
      "label",
      { class: "check", "data-key": name },
      h("input", {
        type: "checkbox",
        name: "backends",
        value: name,
        checked: chosen.includes(name),
        disabled: !isAvailable && !chosen.includes(name),
      }),
      isAvailable ? name : muted(`${name} (unavailable)`),
    );
  const draw = ({ hosts }) => {
    const backends = hosts.filter((host) => host.online).flatMap((host) => host.backends);
    const available = backends.filter((backend) => backend.available).map(({ name }) => name);
    const names = unique([...available, ...chosen, ...backends.map(({ name }) => name)]);
    return h(
      "div",
      { class: "row" },
      names.map((name) => box(name, available.includes(name))),
    );
  };
  // The chosen ones are there from the start, so that a quick submit does not lose them.
  const placeholder = h(
    "div",
    { class: "row" },
    chosen.map((name) => box(name, true)),
    muted("Asking the backends…"),
  );
  return h(
    "fieldset",
    {},
    h("legend", {}, "Backends"),
    live({ signal, placeholder, load: () => get("v1/hosts", {}, signal), draw }),
    h("small", {}, "With none ticked, the server's default runs."),
  );
}

// The service reads lists with commas and numbers from text, and names what it cannot read.
function requestOf(form, earlierLabels) {
  const { labels, ...values } = valuesOf(form);
  const given = Object.entries(values).map(([name, value]) => [name, value.trim()]);
  const request = Object.fromEntries(given.filter(([, value]) => value));
  if (!(request.suite || request.select || request.search_seconds)) throw new Error("Choose a suite or some checks.");
  return {
    ...request,
    backends: new FormData(form).getAll("backends"),
    labels: readLabels(labels, earlierLabels),
  };
}
