"""Puts the application together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI
from starlette.middleware.cors import CORSMiddleware

from ..engine.backends import find_backend
from ..runs.jobs.local import local_host
from ..runs.lifecycle import RunLifecycle
from ..settings import Settings
from ..version import __version__
from ..workers.dispatch import Dispatcher
from .access import AccessControl
from .dashboard import install_dashboard
from .observation import Observation
from .problems import install_problem_handlers
from .routes import checks, convert, devices, graphs, health, hosts, metrics, ops, posted_runs, runs
from .slashes import IgnoreStraySlashes

_ROUTERS = [each.router for each in (health, devices, convert, checks, ops, graphs, runs, posted_runs, hosts, metrics)]


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    state = app.state
    async with local_host(state.settings) as local, state.lifecycle.serving(local):
        state.machine, state.pool = local.machine, local.pool
        state.dispatcher = Dispatcher(state.settings, local.machine, local.pool)
        yield


def create_app(settings: Settings) -> FastAPI:
    for name in settings.backends:
        find_backend(name)  # A typo in BF16CHECK_BACKENDS stops the start.
    app = FastAPI(
        title="bf16check",
        summary="Tells the truth about bfloat16 arithmetic.",
        version=__version__,
        lifespan=_lifespan,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
    )
    app.state.settings, app.state.lifecycle = settings, RunLifecycle(settings)
    for router in _ROUTERS:
        app.include_router(router)
    install_dashboard(app)
    install_problem_handlers(app)
    app.add_middleware(AccessControl, settings=settings)
    if settings.cors_origins:
        # Added later, so it runs earlier: a preflight carries no token, and a refusal needs its CORS headers too.
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.cors_origins,
            allow_methods=["GET", "POST", "DELETE"],
            allow_headers=["Authorization", "Content-Type", "Idempotency-Key"],
            expose_headers=["*"],
        )
    app.add_middleware(Observation)
    # Added last, so access control and the router see the same path.
    app.add_middleware(IgnoreStraySlashes)
    return app
