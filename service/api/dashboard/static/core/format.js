// Figures as text.

export const count = (number) => number.toLocaleString("en-US");

export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** Every digit. The service sends what is not finite as a string. */
export function exact(value) {
  if (Object.is(value, -0)) return "-0";
  // Below 1e21, JavaScript pads the shortest digits that tell a number apart with zeros.
  return Number.isInteger(value) && Math.abs(value) < 1e21 ? BigInt(value).toString() : String(value);
}

export function rounded(value, digits = 3) {
  if (typeof value !== "number" || value === 0) return exact(value);
  const near = Number(value.toPrecision(digits));
  return Math.abs(near) >= 1e6 || Math.abs(near) < 1e-4 ? near.toExponential() : String(near);
}

/** Rounded down, so that 100% means all. */
export const percent = (fraction) => `${Math.floor(fraction * 10_000 + 1e-9) / 100}%`;

export const gibibytes = (bytes) => `${(bytes / 2 ** 30).toFixed(1)} GiB`;

export function duration(seconds) {
  if (seconds < 1) return `${rounded(seconds * 1000)} ms`;
  if (seconds < 60) return `${rounded(seconds, 2)} s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60
    ? `${minutes} min ${Math.floor(seconds % 60)} s`
    : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

export const moment = (iso) => new Date(iso).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

export const unique = (values) => [...new Set(values)];
