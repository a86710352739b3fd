"""The API."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, HTTPException, Path, Query, Request
from pydantic_core import from_json

from tastemaker.errors import UserError
from tastemaker.eventlog.event import MAX_TEXT
from tastemaker.recommender.settings import Rules
from tastemaker.server import bodies
from tastemaker.server.bodies import DEFAULT_N, MAX_N, Done, ItemList, Problem
from tastemaker.server.service import Service

USER_LIST = "/v1/users/{user_id:path}/recommendations"
_SIMILAR = "/v1/items/{item_id:path}/similar"

router = APIRouter(
    responses={
        "4XX": {"model": Problem, "description": "A mistake in the request"},
        503: {"model": Problem, "description": "The state or a published place cannot be reached"},
    },
)


async def _service(request: Request) -> Service:
    return request.app.state.service  # type: ignore[no-any-return]


async def _query_rules(
    category: Annotated[list[str] | None, Query(description="Only items in one of these.")] = None,
    exclude_category: Annotated[list[str] | None, Query()] = None,
    deny: Annotated[list[str] | None, Query(description="Never these items.")] = None,
    max_per_category: Annotated[int | None, Query(ge=1, le=MAX_N)] = None,
    hide_seen: bool | None = None,
    rules: Annotated[
        str | None, Query(description='Any rules as JSON: {"where":{"price":{"max":20}}}')
    ] = None,
) -> Rules | None:
    try:
        given = from_json(rules) if rules else {}
    except ValueError as error:
        raise UserError(f"rules: this is not JSON: {error}") from None
    if not isinstance(given, dict):
        raise UserError("rules: give a JSON object.")
    plain = {"categories": category, "exclude_categories": exclude_category, "deny": deny}
    for name, value in {**plain, "max_per_category": max_per_category, "hide_seen": hide_seen}.items():
        if value is not None and given.setdefault(name, value) != value:
            raise UserError(f"rules.{name}: it is given twice in the query. Give it once.")
    return Rules.parse(given, "rules") if given else None


Served = Annotated[Service, Depends(_service)]
QueryRules = Annotated[Rules | None, Depends(_query_rules)]
PathId = Annotated[str, Path(min_length=1, max_length=MAX_TEXT)]
Length = Annotated[int, Query(ge=1, le=MAX_N)]


@router.get(USER_LIST, response_model=ItemList, tags=["Read"])
def list_for_a_user(service: Served, user_id: PathId, rules: QueryRules, n: Length = DEFAULT_N) -> Any:
    """The user's best items, counting every event posted so far. A stranger gets the popular list."""
    return service.recommend(user_id, n, rules)


@router.post("/v1/recommendations", response_model=ItemList, tags=["Read"])
def list_for_a_request(service: Served, body: bodies.ListRequest) -> Any:
    """A list for a user, a history or both, or your own candidates in order."""
    rules, n = body.rules, body.n or DEFAULT_N
    if body.candidates is not None:
        rules, n = (rules or Rules()).among(body.candidates), body.n or max(len(body.candidates), 1)
    return service.recommend(body.user_id, n, rules, body.history)  # type: ignore[arg-type]


@router.get(_SIMILAR, response_model=ItemList, tags=["Read"])
def similar_items(service: Served, item_id: PathId, rules: QueryRules, n: Length = DEFAULT_N) -> Any:
    """Items like this one. An unknown item gets the popular list."""
    return service.similar(item_id, n, rules)


@router.delete(USER_LIST, include_in_schema=False)
@router.put(_SIMILAR, include_in_schema=False)
def only_get() -> None:
    """An id may hold a slash, so these would otherwise pass for writes to a longer id."""
    raise HTTPException(405, headers={"Allow": "GET"})


@router.post("/v1/events", response_model=bodies.EventReceipt, tags=["Write"])
def add_events(service: Served, events: Annotated[bodies.Events, Body()]) -> Any:
    """Stores all of them or none. By the time of the answer they are on disk, and in the user's next list."""
    return service.add_events(events)._asdict()


@router.put("/v1/items/{item_id:path}", tags=["Write"])
def update_an_item(service: Served, item_id: PathId, body: bodies.ItemUpdate) -> Done:
    """Change an item's availability or attributes, for the very next list."""
    service.update_item(item_id, body.fields)
    return Done()


@router.put("/v1/availability", tags=["Write"])
def set_availability(service: Served, body: bodies.Availability) -> Done:
    """Change many items at once."""
    listed = dict.fromkeys(body.available, True) | dict.fromkeys(body.unavailable, False)
    service.set_availability(listed, body.others)
    return Done()


@router.delete("/v1/users/{user_id:path}", tags=["Write"])
def erase_a_user(service: Served, user_id: PathId) -> Done:
    """Remove the user's events, history and published lists for good, and refuse their later events."""
    service.erase(user_id)
    return Done()
