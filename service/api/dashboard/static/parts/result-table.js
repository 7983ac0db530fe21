// Results, one on each row.

import { h } from "../core/dom.js";
import { count } from "../core/format.js";
import { links } from "../core/links.js";
import { AT_EDGES, gradeBadge, resultBadge } from "./badges.js";
import { muted, prose, table } from "./layout.js";

const LONGEST_UNBROKEN = 60;

/** The catalogue's names stay on one line. A posted one can be far longer. */
export const checkLink = (name, href) =>
  h("a", { class: name.length <= LONGEST_UNBROKEN && "check-name", href }, name);

export function where({ backend, host, device }, showsHost) {
  return [h("span", { class: "whole" }, backend, " ", muted(device)), showsHost && h("small", { class: "line" }, host)];
}

/** A column with the sum of one field over a result's outputs, or false if that is 0 in every row. */
function elementsColumn(results, field) {
  const total = ({ outputs }) => outputs.reduce((sum, output) => sum + (output[field] ?? 0), 0);
  return results.some(total) && ((result) => total(result) > 0 && count(total(result)));
}

function failsOn({ status, edge_only: isEdgeOnly }) {
  return status === "failed" && (isEdgeOnly ? h("span", { title: AT_EDGES }, "edge values") : "ordinary values");
}

// Results that an earlier release stored have no `known_faults`.
const knownFaults = ({ known_faults: faults = [] }) => faults.map(({ id }) => id).join(", ");

export function resultTable(runId, results, showsHost) {
  const cause = ({ findings, reason }) =>
    findings.find((finding) => finding.fails)?.message ?? reason ?? findings[0]?.message;
  const columns = {
    Check: (result) => checkLink(result.check, links.result(runId, result.index)),
    Backend: (result) => where(result, showsHost),
    Status: resultBadge,
    "Fails on": results.some((result) => result.edge_only) && failsOn,
    "Known fault": results.some(knownFaults) && knownFaults,
    Grade: (result) => gradeBadge(result.grade),
    "Not judged": elementsColumn(results, "unjudged"),
    Unproven: elementsColumn(results, "unproven"),
    Cause: results.some(cause) && ((result) => cause(result) && muted(prose(cause(result)))),
  };
  return table(results, columns, (result) => result.index);
}
