// The bearer token: asked for when the server wants one, and kept until the tab closes.

import { focusHeading, h, redraw } from "./dom.js";

const KEY = "bf16check.token";
const REFUSED = "The server refused that token.";

let asking = null;

export const currentToken = () => sessionStorage.getItem(KEY);

export function authorization(token = currentToken()) {
  // A header holds bytes, and the server compares them as UTF-8.
  return token ? { Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}` } : {};
}

function keep(token) {
  if (token) sessionStorage.setItem(KEY, token);
  else sessionStorage.removeItem(KEY);
  document.getElementById("forget-token").hidden = !token;
}

export function offerToForgetToken() {
  keep(currentToken());
  document.getElementById("forget-token").onclick = () => askForToken({ wasRefused: false });
}

/** Resolves when the server accepts one. The page is only hidden meanwhile, so a half-filled form survives. */
export function askForToken({ wasRefused }) {
  asking ??= new Promise((resolve) => {
    const page = document.getElementById("page");
    const prompt = tokenPrompt(wasRefused, (token) => {
      keep(token);
      prompt.remove();
      page.hidden = false;
      focusHeading();
      asking = null;
      resolve();
    });
    keep(null);
    page.hidden = true;
    page.before(prompt);
    prompt.querySelector("input").focus();
  });
  return asking;
}

/** Gives the reason why the token does not work, or null. */
async function problemWith(token) {
  const response = await fetch("v1/runs?limit=1", { cache: "no-store", headers: authorization(token) }).catch(
    () => null,
  );
  if (response?.status === 401) return token ? REFUSED : "Enter a token.";
  // Any other error of the service's own comes after its look at the token.
  const isAccepted = response?.ok || response?.headers.get("Content-Type")?.startsWith("application/problem+json");
  return isAccepted ? null : "The server did not respond. Try again.";
}

function tokenPrompt(wasRefused, onToken) {
  const input = h("input", { id: "token", type: "password", autocomplete: "off", "aria-describedby": "token-hint" });
  const refusal = h("p", { class: "refusal", role: "alert" }, wasRefused && REFUSED);
  const onsubmit = async (event) => {
    event.preventDefault();
    const token = input.value.trim();
    redraw(refusal);
    const problem = await problemWith(token);
    if (!input.isConnected) return; // An earlier try has been accepted meanwhile.
    if (!problem) return onToken(token);
    redraw(refusal, problem);
    input.focus();
    input.select();
  };
  return h(
    "main",
    { class: "token-prompt" },
    h(
      "form",
      { onsubmit },
      h("h1", {}, "This service needs a token"),
      h("p", { id: "token-hint" }, "The read-only one is enough to look around. It is kept until this tab closes."),
      refusal,
      h("label", { for: "token" }, "Token"),
      input,
      h("button", { class: "primary" }, "Continue"),
    ),
  );
}
