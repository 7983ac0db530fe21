// Parts of a page that load, and stay up to date.

import { loading, notice } from "../parts/layout.js";
import { Refusal } from "./api.js";
import { whenReconnected } from "./connection.js";
import { h, redraw } from "./dom.js";
import { pause } from "./time.js";

const AFTER_A_FAULT_MS = 5000;

/**
 * Gives each response of `load` to `show`, until `signal` aborts. `again` says how many milliseconds to wait for the
 * next one, or false.
 */
export async function poll({ signal, load, show, fail, again = () => false }) {
  while (!signal.aborted) {
    const start = performance.now();
    let wait;
    try {
      const response = await load();
      if (signal.aborted) return;
      show(response);
      wait = again(response);
    } catch (error) {
      if (signal.aborted) return;
      fail(error);
      if (!(error instanceof Refusal)) throw error;
      if (error.status < 500 && error.status !== 429) {
        await whenReconnected(); // A proxy may have refused, and a restarted server may answer otherwise.
        continue;
      }
      wait = AFTER_A_FAULT_MS;
    }
    if (!wait) return;
    // A slow response is asked for less often.
    await pause(Math.min(Math.max(wait, 2 * (performance.now() - start)), 5 * wait));
  }
}

/** An element that shows what `draw` makes of each response. */
export function live({ draw, placeholder = loading(), ...polling }) {
  const region = h("div", { class: "stack" }, placeholder);
  poll({
    ...polling,
    show: (response) => redraw(region, draw(response)),
    fail: (error) => redraw(region, notice("failed", error.message, { role: "alert" })),
  });
  return region;
}
