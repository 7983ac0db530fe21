// Statuses and grades. Each is told by a word, and a status by a sign too; colour only repeats them.

import { h } from "../core/dom.js";

const SIGNS = { passed: "✓", failed: "✕", warning: "!", busy: "◔", neutral: "–" };
const TONES = {
  passed: "passed",
  failed: "failed",
  error: "warning",
  inconclusive: "warning",
  running: "busy",
};

export const GRADES = {
  exact: "Every element is correctly rounded.",
  single: "As if computed in float32 and rounded once.",
  staged: "As if intermediates were rounded too, with sums in float32.",
  loose: "As if sums were kept in the case's dtype.",
  wrong: "It meets none of the other grades.",
};

export const toneOf = (status) => TONES[status] ?? "neutral";

export const sign = (tone) => h("span", { class: "sign", "aria-hidden": "true" }, SIGNS[tone]);

export const badge = (tone, text) => h("span", { class: `badge ${tone}` }, sign(tone), text);

export const statusBadge = (status) => badge(toneOf(status), status);

export function resultBadge({ status, known_failure: isKnown }) {
  if (isKnown && status === "failed") return badge("neutral", "known failure");
  if (isKnown && status === "passed") return badge("warning", "unexpected pass");
  return statusBadge(status);
}

export const AT_EDGES = "It fails only at infinity, NaN, subnormals or the ends of the range.";

export const gradeBadge = (grade) => grade && h("span", { class: `grade ${grade}`, title: GRADES[grade] }, grade);
