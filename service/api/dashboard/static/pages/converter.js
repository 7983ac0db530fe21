// One number in one format: its bits, and the numbers beside it. The service does all of the rounding.

import { Refusal, get } from "../core/api.js";
import { h, redraw } from "../core/dom.js";
import { FORMATS, decode, infinityOf, neighbours, smallestNormalOf, toHex } from "../core/floats.js";
import { exact, rounded } from "../core/format.js";
import { links } from "../core/links.js";
import { bitFields, kindName } from "../parts/bits.js";
import { field, input, select, valuesOf } from "../parts/controls.js";
import { code, facts, heading, muted, notice, panel, table, warnings } from "../parts/layout.js";

const TYPING_PAUSE_MS = 200;
const ROUNDINGS = ["nearest_even", "toward_zero", "nearest_away"];
const EXAMPLES = {
  "1/3": () => String(1 / 3),
  "-0": () => "-0",
  "Smallest subnormal": (format) => toHex(1n, format),
  "Smallest normal": (format) => toHex(smallestNormalOf(format), format),
  Largest: (format) => toHex(infinityOf(format) - 1n, format),
  Infinity: () => "Infinity",
  NaN: () => "NaN",
};

export function converterPage({ query, signal }) {
  const region = h("div", { class: "stack" });
  const number = input("value", query.value ?? "3.14159");
  let timer;
  let latest;

  async function update() {
    clearTimeout(timer);
    if (signal.aborted) return;
    const asked = (latest = valuesOf(form));
    history.replaceState(null, "", links.converter(asked));
    const content = await convert(asked, signal).then(
      (response) => conversion(response, enter),
      (error) => notice("failed", error.message, { role: "alert" }),
    );
    if (asked === latest && !signal.aborted) redraw(region, content);
  }

  function enter(text) {
    number.value = text;
    update();
  }

  const example = ([name, textFor]) =>
    h("button", { type: "button", onclick: () => enter(textFor(FORMATS[valuesOf(form).to])) }, name);
  const oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(update, TYPING_PAUSE_MS);
  };
  const onsubmit = (event) => {
    event.preventDefault();
    update();
  };
  const form = h(
    "form",
    { class: "panel", oninput, onsubmit },
    h(
      "div",
      { class: "fields" },
      field("Number", number, "A decimal, or bits such as 0x3eab."),
      field("Format", select("to", Object.keys(FORMATS), query.to)),
      field("Rounding", select("rounding", ROUNDINGS, query.rounding)),
    ),
    h(
      "div",
      { class: "row", role: "group", "aria-label": "Examples" },
      muted("Try"),
      Object.entries(EXAMPLES).map(example),
    ),
  );
  update();
  return [heading("Converter"), form, region];
}

async function convert({ value, to, rounding }, signal) {
  const text = value.trim();
  if (!text) return null;
  const isPattern = /^0x/i.test(text);
  const ofBits = (bits) => get("v1/convert", { bits, from: to, to }, signal);
  const response = await (isPattern ? ofBits(text) : get("v1/convert", { values: text, to, rounding }, signal));
  if (response.hex.length !== 1) throw new Refusal("Enter one number, with a point as its decimal mark.");

  const format = FORMATS[to];
  const bits = BigInt(response.hex[0]);
  const { below, above } = neighbours(bits, format);
  const places = Object.entries({ "Next above": above, "This value": bits, "Next below": below });
  const present = places.filter(([, each]) => each !== null);
  const { values, hex } = await ofBits(present.map(([, each]) => toHex(each, format)).join());
  const rows = present.map(([place, each], position) => ({
    place,
    value: values[position],
    hex: hex[position],
    fields: decode(each, format),
  }));
  return { response, isPattern, fields: decode(bits, format), rows };
}

function conversion(converted, enter) {
  if (!converted) return muted("Enter a number.");
  const { response, isPattern, fields, rows } = converted;
  const [value] = response.values;
  const distance = (other) =>
    Number.isFinite(other) && Number.isFinite(value) && other !== value && code(exact(Math.abs(other - value)));
  const columns = {
    Place: ({ place }) => place,
    Value: (row) => h("span", { class: "mono" }, exact(row.value)),
    Bits: ({ hex }) => h("button", { class: "link mono", onclick: () => enter(hex) }, hex),
    Kind: (row) => kindName(row.fields),
    Distance: (row) => distance(row.value),
  };
  return [
    panel(
      `In ${response.dtype}`,
      null,
      h("output", { class: "converted mono" }, exact(value)),
      bitFields(fields),
      facts({ Bits: code(response.hex[0]), Kind: kindName(fields), Rounding: !isPattern && effect(response, fields) }),
      warnings(response.warnings),
    ),
    panel(
      "Neighbours",
      null,
      fields.kind === "nan" ? muted("A NaN has no neighbours.") : table(rows, columns, ({ place }) => place),
    ),
  ];
}

function effect({ dtype, report }, { kind }) {
  // The report starts from float64, so it cannot tell what reading a decimal cost.
  if (dtype === "float64") return "A decimal is read as the nearest float64, whatever the mode.";
  if (report.overflowed)
    return kind === "infinity" ? "It overflowed." : "It overflowed, and stopped at the largest value.";
  if (report.underflowed) return "It underflowed to zero.";
  if (!report.inexact) return "None was needed.";
  return `Off by ${rounded(report.max_abs_error)}, or ${rounded(report.max_rel_error)} of the number.`;
}
