"""Simulated viewers, who know nothing of arms or models: they see a list and follow their hidden tastes."""

import json
from collections.abc import Iterator
from contextlib import closing
from http import HTTPStatus
from http.client import HTTPConnection
from typing import Any, NamedTuple

import numpy as np

from tastemaker.arrays import Array
from tastemaker.data.simulate.world import World
from tastemaker.errors import UserError
from tastemaker.progress import stage

_ROUNDS = 30
_VISITS_A_ROUND = 200
_ATTENTION = 0.5 / np.sqrt(np.arange(1, 7))
"""The chance of a look at each place in a list."""
_TIP_CHANCE = 0.1


class Traffic(NamedTuple):
    lists: int
    events: int


def send_viewers(world: World, server: HTTPConnection) -> Traffic:
    """Each round's events are posted before the next, so a viewer who returns meets a changed list."""
    rng, sent = np.random.default_rng([world.seed, 6]), 0
    with closing(server), stage("Simulated viewers are watching", _ROUNDS) as advance:
        for _ in range(_ROUNDS):
            viewers = np.array(world.user_ids(world.visits(_VISITS_A_ROUND, rng).users).to_pylist())
            paths = (f"/v1/users/{viewer}/recommendations?n={len(_ATTENTION)}" for viewer in viewers)
            lists = np.array([[item["item_id"] for item in _call(server, path)["items"]] for path in paths])
            events = list(_reactions(world, viewers, lists, rng))
            sent += _call(server, "/v1/events", events)["accepted"]
            advance(1)
    return Traffic(_ROUNDS * _VISITS_A_ROUND, sent)


def _reactions(world: World, viewers: Array, lists: Array, rng: np.random.Generator) -> Iterator[Any]:
    """A greater liking makes a click likelier, the stay longer and a tip likelier."""
    liking = world.liking(viewers[:, None], lists)
    clicks = rng.random(lists.shape) < liking * _ATTENTION
    seconds = np.ceil(rng.lognormal(size=lists.shape) * (40 + 200 * liking))
    tips = np.ceil(rng.lognormal(size=lists.shape)) * (rng.random(lists.shape) < _TIP_CHANCE * liking)
    for at in np.ndindex(lists.shape):
        pair = {"user_id": str(viewers[at[0]]), "item_id": lists[at]}
        yield {**pair, "action": "impression"}
        if clicks[at]:
            yield {**pair, "action": "click"}
            yield {**pair, "action": "watch", "watch_seconds": seconds[at]}
            if tips[at]:
                yield {**pair, "action": "tip", "tip": tips[at]}


def _call(server: HTTPConnection, path: str, body: Any = None) -> Any:
    if body is None:
        server.request("GET", path)
    else:
        server.request("POST", path, json.dumps(body).encode(), {"Content-Type": "application/json"})
    answer = server.getresponse()
    if answer.status != HTTPStatus.OK:
        raise UserError(f"The server answered {path} with {answer.status}: {answer.read().decode()}")
    return json.load(answer)
