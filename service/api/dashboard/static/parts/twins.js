// Devices that owe the same bits, and the one that gives others.

import { h } from "../core/dom.js";
import { plural } from "../core/format.js";
import { badge } from "./badges.js";
import { muted, panel, prose } from "./layout.js";

const OPEN_UP_TO = 12;

const placeName = ({ host, device }) => `${host}/${device}`;

/** `linkTo` gives the address of the results that a filter picks. */
export function twinsPanel(groups, linkTo) {
  if (!groups.length) return null;
  return panel(
    "Twins",
    muted("Devices of one model and the same libraries owe the same bits"),
    groups.map((group) => twins(group, linkTo)),
  );
}

function verdict({ odd, disagreement, compared }) {
  if (odd.length) return badge("failed", "odd one out");
  if (disagreement) return badge("warning", "they disagree");
  return compared ? badge("passed", "same bits") : badge("neutral", "not compared");
}

function twins(group, linkTo) {
  const { backend, model, devices, compared, odd, disagreement } = group;
  const checkList = (title, checks) => {
    const item = (check) => h("li", {}, h("a", { href: linkTo({ check, backend }) }, check));
    return (
      checks.length > 0 &&
      h(
        "details",
        { open: checks.length <= OPEN_UP_TO },
        h("summary", {}, `${title} ${plural(checks.length, "check")}`),
        h("ul", { class: "names" }, checks.map(item)),
      )
    );
  };
  const oddDevice = ({ host, device, message, differs, unrepeatable }) =>
    h(
      "div",
      { class: "notice failed stack tight" },
      h("strong", {}, placeName({ host, device })),
      h("p", {}, prose(message)),
      checkList("Differs from the majority on", differs),
      checkList("Does not repeat its own bits on", unrepeatable),
    );
  return h(
    "article",
    { class: "stack tight" },
    h(
      "div",
      { class: "row" },
      verdict(group),
      h("h3", {}, `${model} with ${backend}`),
      muted(`${plural(compared, "check")} compared`),
    ),
    h("small", {}, devices.map(placeName).join(", ")),
    odd.map(oddDevice),
    disagreement &&
      h(
        "div",
        { class: "notice warning stack tight" },
        h("p", {}, prose(disagreement.message)),
        checkList("They differ on", disagreement.checks),
      ),
  );
}
