"""A trained model with the user's own ids and rules."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from tastemaker.arrays import Array, Mask
from tastemaker.data.arrow import texts
from tastemaker.data.ids import Id, IdMap
from tastemaker.data.interactions import Interactions
from tastemaker.errors import UserError
from tastemaker.kernels import pool
from tastemaker.models.base import Model
from tastemaker.models.neighbors import themselves
from tastemaker.progress import stage
from tastemaker.recommender.audience import Audience, FreshEvents
from tastemaker.recommender.explanation import Explanation, explain
from tastemaker.recommender.filters import Shelf
from tastemaker.recommender.lists import Lists, Recommendation, schema
from tastemaker.recommender.plan import Plan
from tastemaker.recommender.ranking import Ranking
from tastemaker.recommender.settings import Rules
from tastemaker.store.folder import KEPT_VERSIONS, ModelFolder
from tastemaker.store.snapshot import Snapshot

History = Sequence[Id] | Mapping[Id, float]
"""Item ids, each one typical event; or item ids with their scores."""
RulesLike = Rules | dict[str, Any] | None

_BATCH_ROWS = 250_000
_BATCH_USERS = 4096


class SimilarUser(NamedTuple):
    user_id: Id
    score: float


class Recommender:
    """Comes from `tastemaker.train` or `tastemaker.load`. Safe to share between threads."""

    def __init__(self, snapshot: Snapshot, version: str | None = None) -> None:
        self.snapshot = snapshot
        self.version = version
        """Its name in the model folder, once it is saved or loaded."""
        self.ranking = Ranking(snapshot)
        self._restock(
            Shelf(self.data.items, self.data.catalog), Rules.parse(snapshot.notes["rules"], "rules")
        )

    @classmethod
    def load(cls, folder: str | os.PathLike[str], version: str | None = None) -> Self:
        path = ModelFolder(Path(folder)).path_of(version)
        return cls(Snapshot.read(path), path.name)

    def save(self, folder: str | os.PathLike[str], keep: int = KEPT_VERSIONS) -> None:
        """Add a version to a model folder and make it current. The newest `keep` versions stay."""
        with stage("Saving"):
            self.version = ModelFolder(Path(folder)).add(self.snapshot.write, keep)

    @property
    def data(self) -> Interactions:
        return self.snapshot.data

    @property
    def model(self) -> Model:
        return self.ranking.model

    def __repr__(self) -> str:
        users, items = len(self.data.users), len(self.data.items)
        return f"<Recommender: {self.model.name}, {users:,} users, {items:,} items>"

    def changed(
        self, *, catalog: pa.Table | None = None, available: Mask | None = None, rules: Rules | None = None
    ) -> Self:
        """The same model with newer item facts, in the order of `data.items`, or other standing rules."""
        other = copy(self)
        catalog = self.shelf.catalog if catalog is None else catalog
        available = self.shelf.available if available is None else available
        other._restock(Shelf(self.data.items, catalog, available), rules or self.rules)
        return other

    def recommend(
        self, user: Id | None = None, n: int = 10, *, history: History | None = None, rules: RulesLike = None
    ) -> list[Recommendation]:
        """The best items for a user, a history, or both together. A stranger gets the popular list."""
        return self.recommend_to(self.audience(user, history), n, rules)

    def recommend_to(self, audience: Audience, n: int = 10, rules: RulesLike = None) -> list[Recommendation]:
        return self._records(self.ranking.personal(audience, _checked(n), self.plan(rules)))

    def fallback(self, n: int = 10, *, rules: RulesLike = None) -> list[Recommendation]:
        """The list for someone of whom nothing is known."""
        return self.recommend(n=n, rules=rules)

    def rerank(
        self,
        candidates: Sequence[Id],
        user: Id | None = None,
        *,
        history: History | None = None,
        rules: RulesLike = None,
    ) -> list[Recommendation]:
        """The caller's own candidates, best first, without those that are unknown or that a rule forbids."""
        only = _parsed(rules).among(candidates)
        return self.recommend(user, max(len(candidates), 1), history=history, rules=only)

    def explain(self, user: Id | None, item: Id, *, history: History | None = None) -> Explanation:
        """The past items or neighbours behind an item's score, with contributions that add up to it."""
        return self.explain_to(self.audience(user, history), item)

    def explain_to(self, audience: Audience, item: Id) -> Explanation:
        return explain(self.ranking, audience, item, self.plan(Rules().among([item])))

    def similar_items(self, item: Id, n: int = 10, *, rules: RulesLike = None) -> list[Recommendation]:
        """Items like this one. An unknown item gets the popular list."""
        items = np.array([self.data.items.find(item)])
        return self._records(self.ranking.similar(items, _checked(n), self.plan(rules)))

    def similar_users(self, user: Id, n: int = 10) -> list[SimilarUser]:
        users = self.data.users
        if (number := users.find(user)) < 0:
            raise UserError(f"The model has no user '{user}'.")
        row = np.array([number])
        found = self.ranking.user_similarity.nearest(
            row, min(_checked(n), len(users)), themselves(row, len(users))
        )
        real = found.indices >= 0
        return list(map(SimilarUser, users.to_list(found.indices[real]), found.scores[real].tolist()))

    def recommend_all(
        self, n: int = 10, *, users: Array | None = None, rules: RulesLike = None
    ) -> pa.RecordBatchReader:
        """Lists for all users, or some by number, in batches of user_id, item_id, rank, score, source."""
        plan = self.plan(rules)

        def lists(rows: slice) -> Lists:
            return self.ranking.personal(
                Audience.known(self.data, rows if users is None else users[rows]), n, plan
            )

        return self._stream(
            lists, n, users, self.data.users, schema("user_id", self.data.users, "item_id", self.data.items)
        )

    def similar_all(self, n: int = 10, *, rules: RulesLike = None) -> pa.RecordBatchReader:
        """Every item's similar items, in batches of item_id, similar_id, rank, score and source."""
        plan, items = self.plan(rules), self.data.items

        def lists(rows: slice) -> Lists:
            return self.ranking.similar(np.arange(rows.start, rows.stop), n, plan)

        return self._stream(lists, n, None, items, schema("item_id", items, "similar_id", items))

    def titles(self, items: Sequence[Id]) -> list[str | None]:
        if not self.shelf.has("title"):
            return [None] * len(items)
        titles = self.shelf.column("title")
        return [
            titles[number].as_py() if number >= 0 else None
            for number in self.data.items.find_all(items).tolist()
        ]

    def audience(self, user: Id | None = None, history: History | None = None) -> Audience:
        number = -1 if user is None else self.data.users.find(user)
        return Audience.one(self.data, number, None if history is None else self.as_events(history))

    def plan(self, rules: RulesLike = None) -> Plan:
        """The standing rules together with one call's."""
        return self._plan("" if rules is None else _parsed(rules).model_dump_json(exclude_unset=True))

    def _restock(self, shelf: Shelf, standing: Rules) -> None:
        @lru_cache(maxsize=32)
        def plan(extra: str) -> Plan:
            return Plan.of(shelf, [standing, Rules.model_validate_json(extra)] if extra else [standing])

        self.shelf, self.rules, self._plan = shelf, standing, plan

    def as_events(self, history: History) -> FreshEvents:
        """A history names no actions, so its items are hidden unless `hide_seen` hides nothing at all."""
        if isinstance(history, str | int):
            raise UserError(f"history is a list of item ids. For one item, write [{history!r}].")
        ids, notes = list(history), self.snapshot.notes
        scores = np.array(
            [*history.values()] if isinstance(history, Mapping) else [notes["typical_event"]] * len(ids),
            float,
        )
        if not np.isfinite(scores).all():
            raise UserError("A history's scores must be finite numbers.")
        hides = np.full(len(ids), bool(notes["scoring"]["hide_seen"]))
        return FreshEvents(
            self.data.items.find_all(ids), scores, hides, np.full(len(ids), self.data.as_of or 0)
        )

    def _records(self, lists: Lists) -> list[Recommendation]:
        return lists.records(0, self.data.items, self.ranking.sources)

    def _stream(
        self, lists: Callable[[slice], Lists], n: int, chosen: Array | None, owners: IdMap, columns: pa.Schema
    ) -> pa.RecordBatchReader:
        count = len(owners) if chosen is None else len(chosen)
        size = min(max(_BATCH_ROWS // min(_checked(n), len(self.data.items)), 1), _BATCH_USERS)
        sources = texts(self.ranking.sources)

        def batch(rows: slice) -> pa.RecordBatch:
            numbers = np.arange(rows.start, rows.stop) if chosen is None else chosen[rows]
            return pa.record_batch(
                lists(rows).to_arrow(numbers, owners, self.data.items, sources), schema=columns
            )

        def batches() -> Iterator[pa.RecordBatch]:
            spans = pool.even_spans(count, size)
            with stage("Making lists", len(spans)) as advance:
                # The first batch runs alone, so that whatever a model prepares on first use is prepared once.
                for part in (spans[:1], spans[1:]):
                    for ready in pool.results(batch, part):
                        advance(1)
                        yield ready

        return pa.RecordBatchReader.from_batches(columns, batches())


def _parsed(rules: RulesLike) -> Rules:
    return rules if isinstance(rules, Rules) else Rules.parse(rules or {}, "rules")


def _checked(n: int) -> int:
    if not isinstance(n, int | np.integer) or n < 1:
        raise UserError(f"n must be a whole number from 1, not {n!r}.")
    return int(n)
