"""Routes for whoever runs the server."""

import time
from typing import Any

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from tastemaker.server.bodies import Done
from tastemaker.server.routes import Served

router = APIRouter(tags=["Operate"])


@router.get("/healthz")
async def alive() -> Done:
    """The process answers."""
    return Done()


@router.get("/readyz")
def ready(service: Served) -> dict[str, Any]:
    """A model is loaded. Lists need no state, so `writable` does not change the status."""
    writable = service.state_problem() is None
    return {"ok": True, "model_version": service.edition.main.stock.trained.version, "writable": writable}


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(service: Served) -> PlainTextResponse:
    """For Prometheus, summed over the workers."""
    edition, now = service.edition, time.time()
    newest = edition.main.stock.trained.data.as_of
    text = service.metrics.exposition(now - edition.trained.timestamp(), newest and now - newest)
    return PlainTextResponse(text, media_type=CONTENT_TYPE_LATEST)
