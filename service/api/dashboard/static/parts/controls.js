// Form fields, and buttons that call the service.

import { isOutage } from "../core/api.js";
import { whenReconnected } from "../core/connection.js";
import { h, redraw } from "../core/dom.js";
import { notice } from "./layout.js";

export function field(label, control, hint = null) {
  const hintId = `${control.id}-hint`;
  if (hint) control.setAttribute("aria-describedby", hintId);
  return h(
    "div",
    { class: "field" },
    h("label", { for: control.id }, label),
    control,
    hint && h("small", { id: hintId }, hint),
  );
}

export function input(name, value = "", attributes = {}) {
  const plain = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };
  return h("input", { id: `field-${name}`, name, value, ...plain, ...attributes });
}

/** A choice is a value, or [value, text]. */
export function options(choices, chosen) {
  return choices
    .map((choice) => (Array.isArray(choice) ? choice : [choice, choice]))
    .map(([value, text]) => h("option", { value, selected: value === chosen, "data-key": value }, text));
}

export const select = (name, choices, chosen) => h("select", { id: `field-${name}`, name }, options(choices, chosen));

export const valuesOf = (form) => Object.fromEntries(new FormData(form));

/** A row of fields that leads to the address which `linkTo` makes of their values. */
export function filters(linkTo, ...fields) {
  const onsubmit = (event) => {
    event.preventDefault();
    location.hash = linkTo(valuesOf(event.target));
  };
  return h("form", { class: "filters", role: "search", onsubmit }, fields, h("button", { id: "filter" }, "Filter"));
}

/** `outcome` shows why an action was refused. `handler` makes an event handler that ignores a second click. */
export function actions() {
  const outcome = h("div", { role: "alert" });
  const pending = new Set();
  const handler = (name, act) => async (event) => {
    event.preventDefault();
    if (pending.has(name)) return;
    pending.add(name);
    redraw(outcome);
    try {
      await act();
    } catch (error) {
      const message = notice("failed", `Could not ${name}. ${error.message}`);
      outcome.replaceChildren(message);
      if (isOutage(error)) whenReconnected().then(() => message.remove());
      outcome.scrollIntoView({ block: "nearest" });
    } finally {
      pending.delete(name);
    }
  };
  return { outcome, handler };
}

export function copyable(text) {
  const onclick = async ({ currentTarget: button }) => {
    getSelection().selectAllChildren(button.previousSibling);
    // Over plain HTTP there is no navigator.clipboard.
    const isCopied = await (navigator.clipboard?.writeText(text) ?? Promise.reject()).then(
      () => true,
      () => document.execCommand("copy"),
    );
    button.textContent = isCopied ? "Copied" : "Selected";
    setTimeout(() => (button.textContent = "Copy"), 2000);
  };
  return h("div", { class: "copyable" }, h("pre", {}, text), h("button", { onclick, "aria-live": "polite" }, "Copy"));
}
