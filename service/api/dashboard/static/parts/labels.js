// A run's labels.

import { h } from "../core/dom.js";
import { links } from "../core/links.js";

const LINE_BREAK_SIGN = "↵";

export const labelText = ([name, value]) => (value ? `${name}=${value}` : name);

/** For a field in which a label has one line. `withLineBreaks` undoes it. */
export const onOneLine = (text) => text.replace(/\r\n?|\n/g, LINE_BREAK_SIGN);

export const withLineBreaks = (text) => text.replaceAll(LINE_BREAK_SIGN, "\n");

/** `linkTo` gives the address of the runs that a filter picks. The style cuts a long label short. */
export function labelList(labels, linkTo = links.runs) {
  const item = (label) => h("li", {}, h("a", { href: linkTo({ label }), title: label }, label));
  return h("ul", { class: "labels", "aria-label": "Labels" }, Object.entries(labels).map(labelText).map(item));
}

/** Takes lines of name=value. A line that shows one of the `earlier` labels gives exactly that label. */
export function readLabels(text, earlier) {
  const unchanged = new Map(Object.entries(earlier).map((label) => [onOneLine(labelText(label)), label]));
  const read = (line) => {
    const [name, ...value] = withLineBreaks(line).split("=");
    return unchanged.get(line) ?? [name.trim(), value.join("=").trim()];
  };
  const labels = text.split("\n").filter((line) => line.trim());
  const byName = Object.fromEntries(labels.map(read));
  if (Object.keys(byName).length < labels.length) throw new Error("Two labels have the same name.");
  return byName;
}
