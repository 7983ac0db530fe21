// The first screen: how the latest run went, and what each machine has.

import { get, send } from "../core/api.js";
import { h, redraw } from "../core/dom.js";
import { plural } from "../core/format.js";
import { links } from "../core/links.js";
import { live, poll } from "../core/live.js";
import { badge } from "../parts/badges.js";
import { actions } from "../parts/controls.js";
import { deviceCards } from "../parts/devices.js";
import { heading, loading, muted, notice, panel, prose, table, warnings } from "../parts/layout.js";
import { isUnfinished, runLink, runSummary } from "../parts/run-summary.js";

export function machinesPage({ signal }) {
  return [
    heading("Machines", { actions: h("a", { class: "button primary", href: links.newRun() }, "Start a run") }),
    live({
      signal,
      load: async () => (await get("v1/runs", { limit: 1 }, signal)).runs[0],
      draw: latestRun,
      again: (run) => (run && isUnfinished(run) ? 1000 : 5000),
    }),
    ...hostList(signal),
  ];
}

function latestRun(run) {
  if (!run) return panel("Latest run", null, h("p", { class: "muted" }, "Nothing has run yet."));
  return panel("Latest run", runLink(run.id), runSummary(run), warnings(run.warnings));
}

// The hosts' first response waits for the frameworks to load, so this machine's devices are asked for apart.
function hostList(signal) {
  const region = h("div", { class: "stack" }, loading());
  const { outcome, handler } = actions();
  const responses = {};
  const failures = {};

  const forget = ({ name }) =>
    handler(`forget ${name}`, async () => {
      await send("DELETE", `v1/hosts/${encodeURIComponent(name)}`);
      responses.hosts.hosts = responses.hosts.hosts.filter((host) => host.name !== name);
      show();
    });

  function show() {
    const { devices: here, hosts: fleet } = responses;
    const known = fleet?.hosts ?? (here ? [{ name: here.host, role: "server", online: true }] : []);
    const hosts = known.map((host) => (host.role === "server" ? { ...host, ...here } : host));
    const failure = failures.hosts ?? failures.devices;
    redraw(
      region,
      failure && notice("failed", failure),
      fleet?.reason && notice("warning", fleet.reason),
      hosts.length > 1 &&
        muted(`${plural(hosts.length, "host")}, ${hosts.filter((host) => host.online).length} online`),
      hosts.map((host) => hostPanel(host, hosts.length === 1, forget(host))),
    );
  }

  for (const [name, wait] of Object.entries({ devices: 2000, hosts: 4000 })) {
    const keep = (response, failure) => {
      [responses[name], failures[name]] = [response, failure];
      show();
    };
    poll({
      signal,
      load: () => get(`v1/${name}`, {}, signal),
      show: (response) => keep(response, null),
      fail: (error) => keep(responses[name], error.message),
      again: () => wait,
    });
  }
  return [outcome, region];
}

function hostPanel(host, isAlone, onForget) {
  const plugins = host.plugins ?? [];
  const software =
    host.version && `bf16check ${host.version} · Python ${host.python} · ${plural(host.threads, "thread")}`;
  return panel(
    host.name,
    h(
      "div",
      { class: "row" },
      muted([host.role, software].filter(Boolean).join(" · ")),
      host.online ? badge("passed", "online") : badge("failed", "offline"),
      !host.online && host.role === "worker" && h("button", { onclick: onForget }, "Forget this host"),
    ),
    host.reason && notice("failed", host.reason),
    plugins.filter((plugin) => plugin.error).map(pluginFailure),
    !host.online && muted("As last seen, without live figures:"),
    deviceCards(host.online ? host : { ...host, devices: host.devices.map(withoutLiveFigures) }),
    host.backends ? backendList(host.backends, isAlone) : loading("Asking the backends…"),
    plugins.length > 0 && pluginList(plugins, isAlone),
  );
}

function pluginFailure(plugin) {
  const subject = `The ${plugin.kind} plugin '${plugin.name}' of ${plugin.package} ${plugin.version}`;
  return notice("failed", `${subject} failed to load: ${plugin.error}`);
}

function pluginList(plugins, isOpen) {
  const loaded = plugins.filter((plugin) => !plugin.error);
  return h(
    "details",
    { open: isOpen },
    h("summary", {}, "Plugins ", muted(`${loaded.length} of ${plugins.length} loaded`)),
    table(plugins, {
      Plugin: (plugin) => [h("strong", { class: "whole" }, plugin.name), " ", muted(plugin.kind)],
      State: (plugin) => (plugin.error ? badge("failed", "failed") : badge("passed", "loaded")),
      Package: (plugin) => [`${plugin.package} ${plugin.version}`, plugin.source].filter(Boolean).join(" · source "),
    }),
  );
}

function withoutLiveFigures(device) {
  return { ...device, memory_used: null, utilization: null, temperature: null, ecc_errors: null };
}

function backendList(backends, isOpen) {
  const available = backends.filter((backend) => backend.available);
  const abilities = ({ version, devices, ops }) => [version, devices.join(", "), plural(ops.length, "op")];
  return h(
    "details",
    { open: isOpen },
    h("summary", {}, "Backends ", muted(`${available.length} of ${backends.length} available`)),
    table([...available, ...backends.filter((backend) => !backend.available)], {
      Backend: (backend) => h("strong", { class: "whole" }, backend.name),
      State: (backend) => (backend.available ? badge("passed", "available") : badge("neutral", "unavailable")),
      Details: (backend) =>
        backend.available ? abilities(backend).filter(Boolean).join(" · ") : muted(prose(backend.reason ?? "")),
    }),
  );
}
