// The dashboard's own addresses.

/** As a filter's value, it picks the results that have no device, or no module. */
export const NONE = "(none)";

export function withQuery(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => (value ?? "") !== "");
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

export function currentAddress() {
  const [, path, search] = /^#?([^?]*)\??(.*)$/s.exec(location.hash);
  return { path: path || "/", query: Object.fromEntries(new URLSearchParams(search)) };
}

export const links = {
  machines: () => "#/",
  runs: (query) => withQuery("#/runs", query),
  newRun: (query) => withQuery("#/runs/new", query),
  run: (id, query) => withQuery(`#/runs/${id}`, query),
  results: (id, query) => withQuery(`#/runs/${id}/results`, query),
  result: (id, index) => `#/runs/${id}/results/${index}`,
  baselines: (id, query) => withQuery(`#/runs/${id}/compare`, query),
  comparison: (id, baseline) => `#/runs/${id}/compare/${baseline}`,
  converter: (query) => withQuery("#/convert", query),
};
