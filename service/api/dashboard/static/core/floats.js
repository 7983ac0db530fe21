// What a bit pattern means. Patterns are BigInts, since float64's do not fit a number.

// NaN lies at the top exponent beside infinity, at the last pattern alone, in -0's place, or nowhere.
const format = (exponentBits, mantissaBits, nans = "ieee", bias = 2 ** (exponentBits - 1) - 1, isSigned = true) => ({
  exponentBits,
  mantissaBits,
  nans,
  bias,
  isSigned,
});

export const FORMATS = {
  bfloat16: format(8, 7),
  float16: format(5, 10),
  float32: format(8, 23),
  float64: format(11, 52),
  float8_e4m3fn: format(4, 3, "last"),
  float8_e4m3fnuz: format(4, 3, "negative zero", 8),
  float8_e5m2: format(5, 2),
  float8_e5m2fnuz: format(5, 2, "negative zero", 16),
  float8_e8m0fnu: format(8, 0, "last", 127, false),
  float6_e2m3fn: format(2, 3, "none"),
  float6_e3m2fn: format(3, 2, "none"),
  float4_e2m1fn: format(2, 1, "none"),
};

const codeBitsOf = (format) => format.exponentBits + format.mantissaBits;
const signBitOf = (format) => 1n << BigInt(codeBitsOf(format));

export const smallestNormalOf = (format) => (format.mantissaBits ? 1n << BigInt(format.mantissaBits) : 0n);

export function largestOf(format) {
  const reserved = { ieee: 1n << BigInt(format.mantissaBits), last: 1n }[format.nans] ?? 0n;
  return signBitOf(format) - 1n - reserved;
}

export const toHex = (bits, format) => `0x${bits.toString(16).padStart(2 * Math.ceil(codeBitsOf(format) / 8), "0")}`;

export function decode(bits, format) {
  const code = bits & (signBitOf(format) - 1n);
  const digits = code.toString(2).padStart(codeBitsOf(format), "0");
  const exponent = digits.slice(0, format.exponentBits);
  const stored = parseInt(exponent, 2);
  const kind = kindOf(bits, code, format);
  return {
    sign: format.isSigned ? (bits === code ? "0" : "1") : "",
    exponent,
    mantissa: digits.slice(format.exponentBits),
    stored,
    bias: format.bias,
    // A subnormal has the power of the smallest normal number, without its leading 1.
    power: (kind === "normal" ? stored : 1) - format.bias,
    kind,
    isLargest: code === largestOf(format),
    isIeee: format.nans === "ieee",
  };
}

function kindOf(bits, code, format) {
  if (format.nans === "negative zero" && bits === signBitOf(format)) return "nan";
  if (code > largestOf(format)) return format.nans === "ieee" && code === largestOf(format) + 1n ? "infinity" : "nan";
  if (code >= smallestNormalOf(format)) return "normal";
  return code ? "subnormal" : "zero";
}

/** IEEE 754's nextDown and nextUp. Each is null where there is no such number. */
export function neighbours(bits, format) {
  if (decode(bits, format).kind === "nan") return { below: null, above: null };
  const sign = signBitOf(format);
  const top = largestOf(format) + (format.nans === "ieee" ? 1n : 0n);
  const isNegative = bits >= sign;
  const place = isNegative ? sign - bits : bits; // In the order of the values, with both zeros at 0.
  const at = (other) => {
    if (other > top || other < (format.isSigned ? -top : 0n)) return null;
    if (other === 0n) return isNegative && format.nans !== "negative zero" ? sign : 0n;
    return other < 0n ? sign - other : other;
  };
  return { below: at(place - 1n), above: at(place + 1n) };
}
