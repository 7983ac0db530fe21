// What a run was asked for, and what it ran on.

import { h } from "../core/dom.js";
import { facts, panel } from "./layout.js";

export function requestPanel(request) {
  const list = (values) => values.length > 0 && values.join(", ");
  const values = {
    Suite: request.suite,
    Search: request.search_seconds && `${request.search_seconds} s on each device`,
    Checks: list(request.select),
    "Left out": list(request.exclude),
    Dtype: request.dtype,
    Direction: request.direction,
    Backends: list(request.backends),
    Devices: list(request.devices),
    Hosts: list(request.hosts),
    "Known failures": list(request.known_failures),
    "Required grade": request.require,
    Subnormals: request.subnormals,
    Rounding: request.rounding,
    Seed: request.seed,
    Repeats: request.repeat,
  };
  return panel("Request", null, facts(values));
}

export function environmentPanel({ hosts }) {
  const host = (each) =>
    hosts.length === 1 ? hostFacts(each) : h("details", {}, h("summary", {}, each.name), hostFacts(each));
  return hosts.length > 0 && panel("Environment", null, hosts.map(host));
}

function hostFacts({ name, version, python, threads, devices, cuda, cudnn, libraries, plugins = [] }) {
  const library = ([backend, release]) => [`Backend ${backend}`, release ?? "Not available"];
  const plugin = (each) => [
    `Plugin ${each.name} (${each.kind})`,
    `${each.package} ${each.version}, ${each.error ? "not loaded" : `source ${each.source}`}`,
  ];
  return facts({
    Host: name,
    ...Object.fromEntries(devices.map((device) => [device.id, `${device.name}, bf16 ${device.bf16}`])),
    "NVIDIA driver": cuda.driver_release,
    "CUDA of the driver": cuda.driver_version,
    "CUDA runtime": cuda.runtime_version,
    cuDNN: cudnn.version_string,
    ...Object.fromEntries(Object.entries(libraries).map(library)),
    ...Object.fromEntries(plugins.map(plugin)),
    bf16check: version,
    Python: python,
    Threads: threads,
  });
}
