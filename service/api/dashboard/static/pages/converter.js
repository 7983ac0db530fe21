// One number in one format: its bits, and the numbers beside it. The service does all of the rounding.

import { Refusal, get } from "../core/api.js";
import { equalsExactly, parseExactly } from "../core/decimals.js";
import { h, redraw } from "../core/dom.js";
import { FORMATS, decode, largestOf, neighbours, smallestNormalOf, toHex } from "../core/floats.js";
import { exact, rounded } from "../core/format.js";
import { links } from "../core/links.js";
import { bitFields, kindName } from "../parts/bits.js";
import { field, input, select, valuesOf } from "../parts/controls.js";
import { code, facts, heading, muted, notice, panel, table } from "../parts/layout.js";

const TYPING_PAUSE_MS = 200;
const ROUNDINGS = ["nearest_even", "toward_zero", "nearest_away", "stochastic"];
const OVERFLOWS = [
  ["", "the format's own"],
  ["true", "saturate"],
];
const PATTERN = /^0x[0-9a-f]+$/i;
const OTHER_NUMBERS = /^[+-]?(inf|infinity|nan|0x[0-9a-f.]+p[+-]?\d+)$/i;
const EXAMPLES = {
  "1/3": () => "1/3",
  "-0": () => "-0",
  "Smallest subnormal": (format) => toHex(format.mantissaBits ? 1n : 0n, format),
  "Smallest normal": (format) => toHex(smallestNormalOf(format), format),
  Largest: (format) => toHex(largestOf(format), format),
  Infinity: () => "Infinity",
  NaN: () => "NaN",
};

export function converterPage({ query, signal }) {
  const region = h("div", { class: "stack" });
  const number = input("value", query.value ?? "3.14159");
  const formats = select("to", Object.keys(FORMATS), query.to);
  const seed = field("Seed", input("seed", query.seed ?? ""), "The same seed picks the same neighbour.");
  let timer;
  let latest;
  let shownBits;

  async function update() {
    clearTimeout(timer);
    if (signal.aborted) return;
    const asked = (latest = valuesOf(form));
    seed.hidden = asked.rounding !== "stochastic";
    history.replaceState(null, "", links.converter(asked));
    const converted = await convert(asked, signal).catch((error) => error);
    if (asked !== latest || signal.aborted) return;
    shownBits = converted?.isPattern && { text: asked.value, value: exact(converted.response.values[0]) };
    redraw(region, converted instanceof Error ? refusal(converted) : conversion(converted, enter));
  }

  function enter(text) {
    number.value = text;
    update();
  }

  /** A link may name a format as the service does, by an alias such as fp16. */
  async function start() {
    try {
      if (query.to && !FORMATS[query.to]) {
        const { dtype, scales } = await get("v1/convert", { values: "1", to: query.to }, signal);
        if (scales) throw new Refusal(`${query.to} is a format of whole blocks. Choose that of its elements.`);
        formats.value = dtype;
      }
      if (query.rounding && !ROUNDINGS.includes(query.rounding))
        throw new Refusal(`The link's rounding is none of ${ROUNDINGS.join(", ")}. Choose one.`);
      await update();
    } catch (error) {
      if (!signal.aborted) redraw(region, refusal(error));
    }
  }

  // The same bits mean another number in another format, so the number is what carries over.
  formats.addEventListener("input", () => {
    if (shownBits && shownBits.text === valuesOf(form).value) number.value = shownBits.value;
  });
  const example = ([name, textFor]) =>
    h("button", { type: "button", onclick: () => enter(textFor(FORMATS[formats.value])) }, name);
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
      field("Number", number, "A decimal, a fraction, or bits such as 0x3eab."),
      field("Format", formats),
      field("Rounding", select("rounding", ROUNDINGS, query.rounding)),
      field("Overflow", select("saturate", OVERFLOWS, query.saturate)),
      seed,
    ),
    h(
      "div",
      { class: "row", role: "group", "aria-label": "Examples" },
      muted("Try"),
      Object.entries(EXAMPLES).map(example),
    ),
    // With two text fields, Enter submits only a form that has such a button.
    h("button", { type: "submit", hidden: true }),
  );
  start();
  return [heading("Converter"), form, region];
}

const refusal = (error) => notice("failed", error.message, { role: "alert" });

async function convert({ value, to, rounding, saturate, seed }, signal) {
  const text = value.trim().replaceAll("−", "-");
  if (!text) return null;
  const [isPattern, typed] = [PATTERN.test(text), parseExactly(text)];
  if (!isPattern && !typed && !OTHER_NUMBERS.test(text))
    throw new Refusal(`'${text}' is no number. Enter one, such as 0.5, 1e-3 or 1/3, or bits such as 0x3eab.`);
  const ofBits = (bits) => get("v1/convert", { bits, from: to, to }, signal);
  const values = typed?.isFraction ? exact(typed.nearest) : text;
  const options = { to, rounding, saturate, seed: rounding === "stochastic" ? seed : "" };
  const response = await (isPattern ? ofBits(text) : get("v1/convert", { values, ...options }, signal));

  const format = FORMATS[to];
  const bits = BigInt(response.hex[0]);
  const { below, above } = neighbours(bits, format);
  const places = Object.entries({ "Next above": above, "This value": bits, "Next below": below });
  const present = places.filter(([, each]) => each !== null);
  const around = await ofBits(present.map(([, each]) => toHex(each, format)).join());
  const rows = present.map(([place, each], position) => ({
    place,
    value: around.values[position],
    hex: around.hex[position],
    fields: decode(each, format),
  }));
  return { response, isPattern, typed, fields: decode(bits, format), rows };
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
      facts({ Bits: code(response.hex[0]), Kind: kindName(fields), Rounding: !isPattern && effect(converted) }),
    ),
    panel(
      "Neighbours",
      null,
      fields.kind === "nan" ? muted("A NaN has no neighbours.") : table(rows, columns, ({ place }) => place),
    ),
  ];
}

function effect({ response: { report, values }, typed, fields: { kind } }) {
  if (report.overflowed) {
    if (kind === "nan") return "The format cannot hold it, and has no infinity. So it became NaN.";
    return kind === "infinity" ? "It overflowed." : "It overflowed, and stopped at the largest value.";
  }
  if (report.underflowed || (typed?.numerator && values[0] === 0)) return "It underflowed to zero.";
  if (report.inexact) return `Off by ${rounded(report.max_abs_error)}, or ${rounded(report.max_rel_error)} of the number.`;
  // The report starts from float64, so it cannot tell what reading the number cost.
  if (typed && !equalsExactly(typed, values[0])) return "It was read as the nearest float64, whatever the mode.";
  return "None was needed.";
}
