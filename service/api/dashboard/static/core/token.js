// The bearer token: asked for when the server wants one, and kept until the tab closes.

import { focusHeading, h } from "./dom.js";

const KEY = "bf16check.token";

let asking = null;

export const currentToken = () => sessionStorage.getItem(KEY);

export function authorization() {
  const token = currentToken();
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

/** Resolves when one has been entered. The page is only hidden meanwhile, so a half-filled form survives. */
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

function tokenPrompt(wasRefused, onToken) {
  const input = h("input", { id: "token", type: "password", autocomplete: "off", "aria-describedby": "token-hint" });
  const onsubmit = (event) => {
    event.preventDefault();
    onToken(input.value.trim());
  };
  return h(
    "main",
    { class: "token-prompt" },
    h(
      "form",
      { onsubmit },
      h("h1", {}, "This service needs a token"),
      h("p", { id: "token-hint" }, "The read-only one is enough to look around. It is kept until this tab closes."),
      wasRefused && h("p", { class: "refusal", role: "alert" }, "The server refused that token."),
      h("label", { for: "token" }, "Token"),
      input,
      h("button", { class: "primary" }, "Continue"),
    ),
  );
}
