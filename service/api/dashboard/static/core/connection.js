// The banner that says when the server does not respond.

import { h, redraw } from "./dom.js";
import { pause } from "./time.js";

const HEARTBEAT_MS = 10_000;
const RETRY_MS = 1500;

let isReachable = true;
let reconnection = Promise.withResolvers();

/** Resolves the next time that the server comes back from being away. */
export const whenReconnected = () => reconnection.promise;

export async function checkConnection() {
  const response = await fetch("healthz", { cache: "no-store", signal: AbortSignal.timeout(HEARTBEAT_MS) }).catch(
    () => null,
  );
  if (response?.ok && !isReachable) {
    reconnection.resolve();
    reconnection = Promise.withResolvers();
  }
  isReachable = Boolean(response?.ok);
  redraw(
    document.getElementById("connection"),
    !isReachable &&
      h("p", {}, h("strong", {}, "The server does not respond."), " This page may be stale. Trying again…"),
  );
}

export async function watchConnection() {
  for (let waited = 0; ; waited += RETRY_MS) {
    await pause(RETRY_MS);
    if (isReachable && waited < HEARTBEAT_MS) continue;
    waited = 0;
    await checkConnection();
  }
}
