// JSON as text. Parsing it would turn -0 into 0, and round integers past 2^53.

// A string, an empty object or list, a punctuation mark, or a number or word.
const TOKENS = /"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s{}[\],:]+/g;

export function indented(json) {
  let depth = 0;
  const newLine = () => `\n${"  ".repeat(Math.max(depth, 0))}`;
  const layOut = (token) => {
    if (token === "{" || token === "[") {
      depth += 1;
      return token + newLine();
    }
    if (token === "}" || token === "]") {
      depth -= 1;
      return newLine() + token;
    }
    if (token === ",") return token + newLine();
    return token === ":" ? ": " : token;
  };
  return (json.match(TOKENS) ?? []).map(layOut).join("");
}
