// Calls to the service. Paths are relative, so the dashboard also works below a proxy's path.

import { checkConnection } from "./connection.js";
import { withQuery } from "./links.js";
import { pause } from "./time.js";
import { askForToken, authorization, currentToken } from "./token.js";

const RETRY_MS = 1500;

export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

class NoResponse extends Error {
  message = "The server did not respond.";
}

/** `entered` resolves when there is another token to try. */
class TokenRefusal extends Refusal {
  constructor(entered) {
    super("The server asked for a token first. Try again.", 401);
    this.entered = entered;
  }
}

/** Whether the server's being away or stopping explains the error. */
export const isOutage = (error) => error instanceof NoResponse || error.status >= 500;

/** Waits for as long as the server is away, or wants a token. No other call is repeated unasked. */
export async function get(path, query = {}, signal = undefined) {
  for (;;) {
    try {
      return await parse(await call(withQuery(path, query), { signal }));
    } catch (error) {
      if (error instanceof TokenRefusal) await error.entered;
      else if (error instanceof NoResponse) await pause(RETRY_MS);
      else throw error;
    }
  }
}

export async function send(method, path, body = undefined, headers = {}) {
  const type = body && { "Content-Type": "application/json" };
  return parse(await call(path, { method, body: JSON.stringify(body), headers: { ...type, ...headers } }));
}

/** A plain link would not carry the token. */
export async function download(path, query, fileName) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await call(withQuery(path, query), {}));
  link.download = fileName;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

async function call(url, options) {
  const token = currentToken();
  let response, body;
  try {
    response = await fetch(url, { ...options, cache: "no-store", headers: { ...options.headers, ...authorization() } });
    body = await response.blob();
  } catch {
    options.signal?.throwIfAborted();
  }
  if (body && response.ok) return body;
  const isProblem = body?.type.startsWith("application/problem+json");
  // An error in another format may be a proxy's word for a server that is away.
  if (!isProblem) checkConnection();
  if (!body || (response.status >= 500 && !isProblem)) throw new NoResponse();
  if (response.status === 401) {
    throw new TokenRefusal(token === currentToken() && askForToken({ wasRefused: Boolean(token) }));
  }
  throw new Refusal(
    isProblem ? (await parse(body)).detail : `The response was HTTP ${response.status}.`,
    response.status,
  );
}

async function parse(body) {
  // A seed has 63 bits, which a number would round.
  const keepSeed = (key, value, context) => (key === "seed" && value >= 2 ** 53 ? (context?.source ?? value) : value);
  return body.size ? JSON.parse(await body.text(), keepSeed) : null;
}
