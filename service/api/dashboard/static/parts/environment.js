// What a run was asked for, and what it ran on.

import { h } from "../core/dom.js";
import { facts, muted, panel } from "./layout.js";

const list = (values) => values.length > 0 && values.join(", ");

export function requestPanel(request) {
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
    "Known faults of libraries": request.allow_known_faults && "allowed",
    "Failures at edge values": request.allow_edge_failures && "allowed",
    "Required grade": request.require,
    Subnormals: request.subnormals,
    Rounding: request.rounding,
    "fp8 accumulator": request.accumulator,
    Seed: request.seed,
    Repeats: request.repeat,
  };
  return panel("Request", null, facts(values));
}

export function postedPanel({ posted, request }) {
  const values = {
    Source: posted.source,
    Backends: list(request.backends),
    "Known failures": list(request.known_failures),
    Seed: request.seed,
  };
  return panel("Posted results", muted("Stored as the caller reported them"), facts(values));
}

/** `libraryWord` says what the names of the hosts' `libraries` are. */
export function environmentPanel({ hosts }, libraryWord) {
  const host = (each) => {
    const shown = hostFacts(each, libraryWord);
    return hosts.length === 1 ? shown : h("details", {}, h("summary", {}, each.name), shown);
  };
  return hosts.length > 0 && panel("Environment", null, hosts.map(host));
}

function hostFacts({ name, version, python, threads, devices, cuda, cudnn, libraries, plugins = [] }, libraryWord) {
  const library = ([key, release]) => [`${libraryWord} ${key}`, release ?? "Not available"];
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
    // The host of a posted run may leave these empty.
    bf16check: version || null,
    Python: python || null,
    Threads: threads || null,
  });
}
