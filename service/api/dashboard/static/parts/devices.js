// The cards of a machine: one for each device, one for CUDA and one for cuDNN.

import { h, svg } from "../core/dom.js";
import { count, gibibytes } from "../core/format.js";
import { badge } from "./badges.js";
import { code, facts, prose } from "./layout.js";

const isCpu = (device) => device.id === "cpu";
const isGpu = (device) => device.id.startsWith("cuda:");

export function deviceCards({ devices, cuda, cudnn }) {
  const cpuLast = [...devices.filter((device) => !isCpu(device)), ...devices.filter(isCpu)];
  return h("div", { class: "cards" }, cpuLast.map(deviceCard), cudaCard(cuda), cudnnCard(cudnn));
}

function card(key, title, aside, ...content) {
  return h(
    "article",
    { class: "card", "data-key": key, "aria-label": key },
    h("header", {}, h("h3", {}, title), aside),
    content,
  );
}

const why = (reason) => reason && h("p", { class: "muted small" }, prose(reason));

const support = (format, level) => badge(level === "native" ? "passed" : "neutral", `${format} ${level}`);

function deviceCard(device) {
  return card(
    device.id,
    device.name,
    code(device.id),
    h("div", { class: "row" }, support("bf16", device.bf16), support("fp16", device.fp16)),
    isGpu(device) ? gpuFacts(device) : plainFacts(device),
  );
}

function plainFacts(device) {
  return facts({
    Memory: device.memory_total && gibibytes(device.memory_total),
    Features: device.features.join(", ") || "None found",
  });
}

function gauge(text, fraction) {
  const filled = svg("rect", { class: "busy", width: `${100 * fraction}%`, height: "100%" });
  return [text, svg("svg", { class: "bar thin", "aria-hidden": "true" }, filled)];
}

function gpuFacts(gpu) {
  const { memory_used: used, memory_total: total, utilization, temperature, ecc_errors: errors } = gpu;
  const hasUse = used !== null && total;
  return [
    facts({
      Memory: hasUse ? gauge(`${gibibytes(used)} of ${gibibytes(total)}`, used / total) : total && gibibytes(total),
      Utilization: utilization !== null && gauge(`${utilization}%`, utilization / 100),
      Temperature: temperature !== null && `${temperature} °C`,
      "ECC errors": errors > 0 ? badge("failed", `${count(errors)} uncorrected`) : errors,
      Capability: `${gpu.compute_capability}, ${gpu.multiprocessors} SMs`,
      "PCI bus": gpu.pci_bus_id,
    }),
    h("p", { class: "muted small mono" }, gpu.uuid),
  ];
}

function cudaCard(cuda) {
  return card(
    "CUDA",
    "CUDA",
    cuda.reason ? badge("neutral", "no GPU") : badge("passed", "ready"),
    facts({ Driver: cuda.driver_release, "Supports up to": cuda.driver_version, Runtime: cuda.runtime_version }),
    why(cuda.runtime_note),
    why(cuda.reason),
  );
}

function cudnnCard(cudnn) {
  const isFound = cudnn.version !== null;
  return card(
    "cuDNN",
    "cuDNN",
    cudnn.usable ? badge("passed", "usable") : badge("neutral", isFound ? "not usable" : "not found"),
    isFound && facts({ Version: cudnn.version_string, bfloat16: cudnn.bf16 ? "Yes" : "No" }),
    why(cudnn.reason),
    cudnn.path && h("p", { class: "muted small mono" }, cudnn.path),
  );
}
