// Swagger UI, with the dashboard's token.

import { get } from "./core/api.js";
import { watchConnection } from "./core/connection.js";
import { authorization, offerToForgetToken } from "./core/token.js";

const dark = matchMedia("(prefers-color-scheme: dark)");
dark.onchange = () => document.documentElement.classList.toggle("dark-mode", dark.matches);
dark.onchange();

offerToForgetToken();
watchConnection();

const spec = await get("openapi.json");
window.SwaggerUIBundle({
  domNode: document.getElementById("page"),
  // Right behind a proxy too, where the service may live below a path.
  spec: { ...spec, servers: [{ url: new URL(".", document.baseURI).href.slice(0, -1) }] },
  validatorUrl: null,
  defaultModelsExpandDepth: 0,
  requestInterceptor: (request) => ({ ...request, headers: { ...request.headers, ...authorization() } }),
  // Otherwise the curl line on the screen would hold the token.
  showMutatedRequest: false,
});
