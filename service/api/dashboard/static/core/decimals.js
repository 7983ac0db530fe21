// A typed number, exactly. The service reads one as float64, which may have rounded it already.

const DECIMAL = /^([+-]?)(?=\.?\d)(\d*)\.?(\d*)(?:e([+-]?\d+))?$/i;
const FRACTION = /^([^/]+)\/([^/]+)$/;
const FAR_BEYOND_FLOAT64 = 2000;

/** Gives a decimal, or a fraction of two, as `{ numerator, denominator, nearest }`, and null for any other text. */
export function parseExactly(text) {
  const [, top, bottom] = FRACTION.exec(text) ?? [null, text, "1"];
  const [over, under] = [top, bottom].map((part) => parseDecimal(part.trim()));
  if (!over || !under?.numerator) return null;
  return {
    numerator: over.numerator * under.denominator,
    denominator: over.denominator * under.numerator,
    nearest: Number(top) / Number(bottom),
    isFraction: top !== text,
  };
}

function parseDecimal(text) {
  const [, sign, whole, fraction, stated = "0"] = DECIMAL.exec(text) ?? [];
  if (whole === undefined) return null;
  const reach = FAR_BEYOND_FLOAT64 + text.length;
  const exponent = Math.max(-reach, Math.min(Number(stated), reach)) - fraction.length;
  const [digits, power] = [BigInt(sign + whole + fraction), 10n ** BigInt(Math.abs(exponent))];
  return exponent < 0 ? { numerator: digits, denominator: power } : { numerator: digits * power, denominator: 1n };
}

export function equalsExactly({ numerator, denominator }, value) {
  if (!Number.isFinite(value)) return false;
  let [whole, power] = [value, 1n];
  for (; !Number.isInteger(whole); power *= 2n) whole *= 2;
  return BigInt(whole) * denominator === numerator * power;
}
