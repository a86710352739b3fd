"""Live events' scores. The recipe is SQL and slow to call, but few events differ in what it looks at."""

import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from tastemaker.data.arrow import as_arrow, texts
from tastemaker.data.columns import named
from tastemaker.data.live import LiveScorer
from tastemaker.data.recipe import Recipe
from tastemaker.data.settings import Scoring
from tastemaker.data.workspace import connect
from tastemaker.eventlog.event import SCHEMA, Row
from tastemaker.recommender.audience import FreshEvents
from tastemaker.recommender.recommender import Recommender

Facts = tuple[tuple[str, Any], ...]
"""The names and values of those fields of an event that its score depends on."""

_REMEMBERED = 50_000
_SECOND = 1_000_000
_NOTHING = (None, False)


class EventScores:
    def __init__(self, recommender: Recommender) -> None:
        scoring, as_of = Scoring.parse(recommender.snapshot.notes["scoring"]), recommender.data.as_of
        with connect(threads=1) as connection:
            used = {name for one in Recipe.parse(connection, scoring).expressions for name in one.columns}
        found = {name: named(name, list(Row._fields)) for name in used}
        self._columns = sorted({"action", *filter(None, found.values())})
        self._own_fields = [name for name, column in found.items() if column is None]
        ages = (scoring.window_days or scoring.half_life_days) and "timestamp" not in self._columns
        self._late_before = as_of * _SECOND if as_of and ages else 0
        self._scorer = LiveScorer(scoring, as_of)
        self._known: dict[Facts, tuple[float | None, bool]] = {}
        self._item_number = lru_cache(_REMEMBERED)(recommender.data.items.find)

    def of(self, events: Sequence[Row]) -> FreshEvents:
        if len(self._known) > _REMEMBERED:
            self._known = {}
        known, facts = self._known, list(map(self._facts, events))
        shapes = defaultdict(list)
        for unseen in {one for one in facts if one not in known}:
            shapes[tuple((name, type(value)) for name, value in unseen)].append(unseen)
        for alike in shapes.values():
            known.update(zip(alike, self._score(alike), strict=True))
        scores, hides = zip(*(known[one] for one in facts), strict=True)
        items = [
            self._item_number(event.item_id) if score or hidden else -1
            for event, score, hidden in zip(events, scores, hides, strict=True)
        ]
        times = [event.timestamp // _SECOND for event in events]
        return FreshEvents(
            np.array(items), np.nan_to_num(np.array(scores, float)), np.array(hides, bool), np.array(times)
        )

    def _facts(self, event: Row) -> Facts:
        facts = [(name, getattr(event, name)) for name in self._columns]
        if event.timestamp < self._late_before:
            facts.append(("timestamp", event.timestamp))
        if self._own_fields and event.extra:
            sent = json.loads(event.extra)
            names = (named(name, list(sent)) for name in self._own_fields)
            facts += [(name, _cell(sent[name])) for name in names if name and sent[name] is not None]
        return tuple(facts)

    def _score(self, alike: list[Facts]) -> list[tuple[float | None, bool]]:
        """An event that the recipe fails on counts for nothing, and spoils no list."""
        columns = {
            name: _column(name, [facts[at][1] for facts in alike]) for at, (name, _) in enumerate(alike[0])
        }
        try:
            scored = self._scorer(pa.table(columns))
        except duckdb.Error:
            return [self._score([facts])[0] for facts in alike] if len(alike) > 1 else [_NOTHING]
        return list(zip(scored["score"].to_pylist(), scored["hides"].to_pylist(), strict=True))


def _cell(value: Any) -> float | str:
    """As training reads a field: a number if it can be one, else text."""
    text = value if isinstance(value, str) else json.dumps(value)
    with suppress(ValueError):
        return float(text)
    return text


def _column(name: str, values: list[Any]) -> pa.Array:
    """Built by hand, as `pa.array` would import pandas in the middle of a request."""
    if values[0] is None:
        return pa.nulls(len(values), SCHEMA.field(name).type)
    if isinstance(values[0], str):
        return texts(values)
    numbers = as_arrow(np.array(values))
    return numbers.view(SCHEMA.field(name).type) if name == "timestamp" else numbers
