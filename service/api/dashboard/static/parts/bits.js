// The sign, exponent and mantissa of a decoded pattern.

import { h } from "../core/dom.js";

export function kindName({ kind, mantissa, isLargest, isIeee }) {
  if (kind !== "nan") return isLargest ? "normal, the largest finite" : kind;
  if (!isIeee) return "NaN";
  return mantissa[0] === "1" ? "quiet NaN" : "signalling NaN";
}

export function bitFields({ sign, exponent, mantissa, stored, bias, power, kind, isIeee }) {
  const fraction = parseInt(mantissa, 2) / 2 ** mantissa.length;
  const scale = ["× 2", h("sup", {}, power)];
  const meanings = {
    normal: [[scale, ` (${stored} − ${bias})`], `× ${1 + fraction}`],
    subnormal: [[scale, " (subnormal)"], `× ${fraction}`],
    zero: ["all zeros", "zero"],
    infinity: ["all ones", "zero: infinity"],
    nan: isIeee ? ["all ones", "not zero: NaN"] : ["kept for NaN", "NaN"],
  }[kind];
  const group = (name, digits, meaning) =>
    digits !== "" &&
    h(
      "div",
      { class: name.toLowerCase() + "-bits", role: "group", "aria-label": name },
      h("small", {}, name),
      h(
        "div",
        { class: "digits mono" },
        [...digits].map((digit) => h("span", {}, digit)),
      ),
      h("small", {}, meaning),
    );
  return h(
    "div",
    { class: "bits" },
    group("Sign", sign, sign === "1" ? "−" : "+"),
    group("Exponent", exponent, meanings[0]),
    group("Mantissa", mantissa, meanings[1]),
  );
}
