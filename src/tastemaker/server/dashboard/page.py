"""The dashboard's routes. The page comes at once, and then fetches the part that reads the event log."""

import secrets
import time
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from fastapi.responses import HTMLResponse

from tastemaker.eventlog.event import MAX_TEXT
from tastemaker.report.pages import render
from tastemaker.server.dashboard.previews import item_preview, sample_user, user_preview
from tastemaker.server.routes import Served
from tastemaker.server.service import Service

Asked = Annotated[str, Query(max_length=MAX_TEXT)]

_HOUR = 3600
_UNITS = (("days", 24 * _HOUR), ("hours", _HOUR), ("min", 60), ("s", 1))

router = APIRouter(include_in_schema=False)


@router.get("/")
def home(service: Served, user: Asked = "", item: Asked = "") -> HTMLResponse:
    page = render(
        "dashboard.html",
        __package__,
        nonce=secrets.token_urlsafe(),
        asked={"user": user, "item": item},
        user=user_preview(service, user or sample_user(service)),
        item=item_preview(service, item) if item else None,
        **_health(service),
    )
    return HTMLResponse(page)


@router.get("/figures")
async def figures(request: Request, service: Served) -> HTMLResponse:
    return HTMLResponse(await request.app.state.figures.latest(service.edition))


def _health(service: Service) -> dict[str, Any]:
    edition, now = service.edition, time.time()
    trained, limits = edition.main.stock.trained, edition.settings.store
    model_age = now - edition.trained.timestamp()
    data_age = None if trained.data.as_of is None else now - trained.data.as_of
    problems = []
    if model_age > limits.max_model_age_hours * _HOUR:
        problems.append(f"The model is {_span(model_age)} old. Is `tastemaker train` still running?")
    if data_age and data_age > limits.max_event_age_hours * _HOUR:
        problems.append(f"The model's newest event is {_span(data_age)} old. Are events still arriving?")
    if problem := service.state_problem():
        problems.append(f"New events are being refused. {problem}")
    return {
        "trained": trained,
        "model_age": _span(model_age),
        "data_age": "Unknown" if data_age is None else _span(data_age),
        "traffic": service.metrics.summary(),
        "problems": problems,
    }


def _span(seconds: float) -> str:
    unit, size = next((pair for pair in _UNITS if seconds >= 2 * pair[1]), _UNITS[-1])
    return f"{max(int(seconds // size), 0):,} {unit}"
