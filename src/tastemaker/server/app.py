"""One worker's ASGI application."""

import gc
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline

from tastemaker.errors import UserError, problem_text
from tastemaker.server import operations, routes
from tastemaker.server.access import Access
from tastemaker.server.dashboard import page
from tastemaker.server.dashboard.cache import FigureCache
from tastemaker.server.gate import Gate
from tastemaker.server.service import PartlyDone, Service
from tastemaker.server.upkeep import Upkeep
from tastemaker.settings import Settings
from tastemaker.state.backend import StateUnavailable

_PROBLEMS_SHOWN = 10


def create_app(read_settings: Callable[[], Settings]) -> Gate:
    """The settings are read again with each new model, so that its arms and rules come with it."""
    settings = read_settings()
    access, service = Access(settings.server), Service(settings)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with Upkeep(service, read_settings).running():
            yield

    gc.freeze()  # A full collection of the libraries' objects would stall a request.
    app = FastAPIOffline(
        title="Tastemaker",
        version="1",
        lifespan=lifespan,
        redoc_url=None,
        static_url="/docs/static",
        swagger_ui_parameters={"validatorUrl": None},
    )
    app.state.service, app.state.figures = service, FigureCache()
    # The gate checks the keys; this only lets the docs ask for one.
    bearer = Depends(HTTPBearer(auto_error=False, description="The read key, or the write key."))
    app.include_router(routes.router, dependencies=[bearer] if access.has_keys else [])
    app.include_router(operations.router)
    app.include_router(page.router)
    app.exception_handler(RequestValidationError)(_invalid)
    app.exception_handler(UserError)(_refused)
    return Gate(app, service, access, settings.server.max_body)


async def _invalid(request: Request, error: RequestValidationError) -> JSONResponse:
    problems = map(problem_text, error.errors()[:_PROBLEMS_SHOWN])
    return JSONResponse({"detail": "\n".join(problems)}, 422)


async def _refused(request: Request, error: UserError) -> JSONResponse:
    if isinstance(error, StateUnavailable | PartlyDone):
        return JSONResponse({"detail": str(error)}, 503, {"Retry-After": "1"})
    return JSONResponse({"detail": str(error)}, 422)
