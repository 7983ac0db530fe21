// The first screen: how the latest run went, and what each machine has.

import { get, send } from "../core/api.js";
import { h, redraw } from "../core/dom.js";
import { moment, plural } from "../core/format.js";
import { links } from "../core/links.js";
import { live, poll } from "../core/live.js";
import { badge } from "../parts/badges.js";
import { actions } from "../parts/controls.js";
import { deviceCards } from "../parts/devices.js";
import { heading, loading, muted, notice, panel, prose, table, warnings } from "../parts/layout.js";
import { isUnfinished, runLink, runSummary } from "../parts/run-summary.js";

const STATE_TONES = { online: "passed", offline: "failed", refused: "failed", unknown: "warning" };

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
      const { hosts, replaced_worker: replaced } = responses.hosts;
      responses.hosts.hosts = hosts.filter((host) => host.name !== name || host.role === "server");
      if (replaced?.name === name) responses.hosts.replaced_worker = null;
      show();
    });

  function show() {
    const { devices: here, hosts: fleet } = responses;
    const known = fleet?.hosts ?? (here ? [{ name: here.host, role: "server", online: true, state: "online" }] : []);
    const hosts = known.map((host) => (host.role === "server" ? { ...host, ...here } : host));
    const failure = failures.hosts ?? failures.devices;
    redraw(
      region,
      failure && notice("failed", failure),
      fleet?.reason && notice("warning", fleet.reason),
      hosts.length > 1 && muted(fleetSummary(hosts)),
      fleet?.replaced_worker && replacedWorker(fleet.replaced_worker, forget(fleet.replaced_worker)),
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

function fleetSummary(hosts) {
  const named = (state, words) => {
    const names = hosts.filter((host) => host.state === state).map((host) => host.name);
    return names.length ? ` ${words}: ${names.join(", ")}.` : "";
  };
  const online = `${plural(hosts.length, "host")}, ${hosts.filter((host) => host.online).length} online.`;
  return online + named("offline", "Offline") + named("refused", "Refused") + named("unknown", "State unknown");
}

const lastSeen = (host) => (host.last_seen ? `Last seen ${moment(host.last_seen)}.` : "Last seen at an unknown time.");

const forgetButton = (host, onclick) => host.state === "offline" && h("button", { onclick }, "Forget this host");

function replacedWorker(worker, onForget) {
  const text = `The worker ${worker.name} is not online, so the server of the same name runs its checks.`;
  return h(
    "div",
    { class: "notice warning row spread" },
    h("p", {}, `${text} ${worker.reason} ${lastSeen(worker)}`),
    forgetButton(worker, onForget),
  );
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
      badge(STATE_TONES[host.state], host.state),
      forgetButton(host, onForget),
    ),
    host.reason && notice(STATE_TONES[host.state], `${host.reason} ${lastSeen(host)}`),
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
