// What a bit pattern means. Patterns are BigInts, since float64's do not fit a number.

export const FORMATS = {
  bfloat16: { exponentBits: 8, mantissaBits: 7 },
  float16: { exponentBits: 5, mantissaBits: 10 },
  float32: { exponentBits: 8, mantissaBits: 23 },
  float64: { exponentBits: 11, mantissaBits: 52 },
};

const widthOf = (format) => 1 + format.exponentBits + format.mantissaBits;
const signBitOf = (format) => 1n << BigInt(widthOf(format) - 1);

export const infinityOf = (format) => ((1n << BigInt(format.exponentBits)) - 1n) << BigInt(format.mantissaBits);
export const smallestNormalOf = (format) => 1n << BigInt(format.mantissaBits);
export const toHex = (bits, format) => `0x${bits.toString(16).padStart(widthOf(format) / 4, "0")}`;

export function decode(bits, format) {
  const digits = bits.toString(2).padStart(widthOf(format), "0");
  const exponent = digits.slice(1, 1 + format.exponentBits);
  const mantissa = digits.slice(1 + format.exponentBits);
  const bias = 2 ** (format.exponentBits - 1) - 1;
  const stored = parseInt(exponent, 2);
  // A subnormal has the power of the smallest normal number, without its leading 1.
  return {
    sign: digits[0],
    exponent,
    mantissa,
    stored,
    bias,
    power: Math.max(stored, 1) - bias,
    kind: kindOf(exponent, mantissa),
  };
}

function kindOf(exponent, mantissa) {
  if (!exponent.includes("1")) return mantissa.includes("1") ? "subnormal" : "zero";
  if (!exponent.includes("0")) return mantissa.includes("1") ? "nan" : "infinity";
  return "normal";
}

/** IEEE 754's nextDown and nextUp. Each is null where there is no such number. */
export function neighbours(bits, format) {
  const sign = signBitOf(format);
  if ((bits & ~sign) > infinityOf(format)) return { below: null, above: null };
  const up = (from) => {
    if (from === infinityOf(format)) return null;
    if (from === sign) return 1n;
    return from & sign ? from - 1n : from + 1n;
  };
  const mirrored = up(bits ^ sign);
  return { below: mirrored === null ? null : mirrored ^ sign, above: up(bits) };
}
