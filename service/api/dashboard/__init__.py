"""The dashboard at `/` and Swagger UI at `/docs`. Their files hold no data, so they need no token."""

from functools import cache
from http import HTTPStatus
from importlib.resources import files
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse, HTMLResponse
from starlette.exceptions import HTTPException

_STATIC = Path(__file__).with_name("static")
_PAGES = {"/": "index.html", "/docs": "docs.html"}
_SWAGGER_FILES = ("swagger-ui-bundle.js", "swagger-ui.css")
# Not `mimetypes`: it follows the system's tables, and a browser refuses a module of the wrong type.
_MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "form-action 'none'; frame-ancestors 'none'"
)
# Under trusted types the browser refuses innerHTML, which Swagger UI needs.
_DASHBOARD_POLICY = f"{_POLICY}; base-uri 'none'; img-src 'self'; require-trusted-types-for 'script'"
_SWAGGER_POLICY = f"{_POLICY}; base-uri 'self'; img-src 'self' data:"


@cache
def _files_by_path() -> dict[str, Path]:
    """Gives every file that is served, by its path. A request only picks from these, so it can reach no other."""
    swagger = Path(str(files("fastapi_swagger.resources")))
    assets = [file for file in _STATIC.rglob("*") if file.suffix in _MEDIA_TYPES and file.suffix != ".html"]
    return {
        **{path: _STATIC / name for path, name in _PAGES.items()},
        **{f"/static/{file.relative_to(_STATIC).as_posix()}": file for file in assets},
        **{f"/static/swagger/{name}": swagger / name for name in _SWAGGER_FILES},
    }


def is_static(path: str) -> bool:
    return path in _files_by_path()


def install_dashboard(app: FastAPI) -> None:
    for path in (*_PAGES, "/static/{name:path}"):
        app.add_route(path, _serve, methods=["GET"], include_in_schema=False)


async def _serve(request: Request) -> Response:
    path = request.scope["path"]
    file = _files_by_path().get(path)
    if file is None:
        raise HTTPException(HTTPStatus.NOT_FOUND)
    headers = {
        # Always asked for again, so that an upgrade never mixes old modules with new ones.
        "Cache-Control": "no-cache",
        "Content-Security-Policy": _SWAGGER_POLICY if path == "/docs" else _DASHBOARD_POLICY,
        "X-Content-Type-Options": "nosniff",
    }
    if path == "/docs" and request.scope["raw_path"].endswith(b"/"):
        return HTMLResponse(_rebased(file.read_text(encoding="utf-8"), request.scope["raw_path"]), headers=headers)
    response = FileResponse(file, headers=headers, media_type=_MEDIA_TYPES[file.suffix], stat_result=file.stat())
    if request.headers.get("if-none-match") == response.headers["etag"]:
        return Response(status_code=HTTPStatus.NOT_MODIFIED, headers=headers | {"ETag": response.headers["etag"]})
    return response


def _rebased(page: str, raw_path: bytes) -> str:
    """Gives the page with a base that undoes its address's trailing slashes, since its links are relative."""
    trailing_slashes = len(raw_path) - len(raw_path.rstrip(b"/"))
    return page.replace("<head>", f'<head>\n    <base href="{"../" * trailing_slashes}">', 1)
