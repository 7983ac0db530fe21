// Swagger UI, with the dashboard's token.

import { get } from "./core/api.js";
import { watchConnection } from "./core/connection.js";
import { indented } from "./core/json.js";
import { askForToken, authorization, currentToken, offerToForgetToken } from "./core/token.js";

const dark = matchMedia("(prefers-color-scheme: dark)");
dark.onchange = () => document.documentElement.classList.toggle("dark-mode", dark.matches);
dark.onchange();

offerToForgetToken();
watchConnection();

// Swagger UI's own body parses JSON and prints it again, which changes its numbers.
const exactBody = (Original, { React }) =>
  function ResponseBody(props) {
    const { content, contentType, headers, getComponent } = props;
    const isShownJson = /json/.test(contentType) && typeof content === "string" && !headers["content-disposition"];
    if (!isShownJson) return React.createElement(Original, props);
    const code = { language: "json", downloadable: true, fileName: "response.json", canCopy: true };
    return React.createElement(
      "div",
      null,
      React.createElement("h5", null, "Response body"),
      React.createElement(getComponent("HighlightCode", true), code, indented(content)),
    );
  };

// Swagger UI fills a field from `example`, and not from its schema's `examples`.
function fillInPathExamples(spec) {
  const parameters = Object.values(spec.paths)
    .flatMap(Object.values)
    .flatMap((operation) => operation.parameters ?? []);
  for (const parameter of parameters.filter((each) => each.in === "path")) {
    parameter.example ??= parameter.schema.examples?.[0];
  }
}

function askAgainIfRefused(response) {
  if (response.status === 401) askForToken({ wasRefused: Boolean(currentToken()) });
  return response;
}

const spec = await get("openapi.json");
fillInPathExamples(spec);
window.SwaggerUIBundle({
  domNode: document.getElementById("page"),
  // Right behind a proxy too, where the service may live below a path.
  spec: { ...spec, servers: [{ url: new URL(".", document.baseURI).href.slice(0, -1) }] },
  validatorUrl: null,
  defaultModelsExpandDepth: 0,
  plugins: [() => ({ wrapComponents: { responseBody: exactBody } })],
  responseInterceptor: askAgainIfRefused,
  requestInterceptor: (request) => ({ ...request, headers: { ...request.headers, ...authorization() } }),
  // Otherwise the curl line on the screen would hold the token.
  showMutatedRequest: false,
});
