// Elements by their distance from the correctly rounded value.

import { h, svg } from "../core/dom.js";
import { count, plural } from "../core/format.js";

const WIDTH = 360;
const TOP = 20;
const BASE = 140;

export function histogram(bins) {
  const entries = Object.entries(bins);
  const step = WIDTH / entries.length;
  // Logarithmic, since the few elements that are far off matter most.
  const tallest = Math.log1p(Math.max(1, ...Object.values(bins)));
  const bar = ([distance, elements], position) => {
    const height = ((BASE - TOP) * Math.log1p(elements)) / tallest;
    const x = (position + 0.5) * step;
    return [
      svg("rect", { x: x - 0.32 * step, y: BASE - height, width: 0.64 * step, height, rx: 2 }),
      svg("text", { class: elements ? "value" : null, x, y: BASE - height - 6 }, count(elements)),
      svg("text", { x, y: BASE + 17 }, distance),
    ];
  };
  const inWords = entries.map(([distance, elements]) => `${plural(elements, "element")} at ${distance} ULP`).join("; ");
  return h(
    "figure",
    { class: "histogram" },
    svg(
      "svg",
      { viewBox: `0 0 ${WIDTH} ${BASE + 24}`, role: "img", "aria-label": `Histogram: ${inWords}` },
      entries.map(bar),
      svg("line", { x1: 0, x2: WIDTH, y1: BASE, y2: BASE }),
    ),
    h("figcaption", {}, "Elements by ULPs from the correctly rounded value, on a log scale"),
  );
}
