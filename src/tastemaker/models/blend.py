"""Several models' scores, added up."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, field_validator, model_validator

from tastemaker.arrays import Array, Indices, Mask
from tastemaker.kernels import pool
from tastemaker.kernels.csr import Csr
from tastemaker.kernels.selection import Ranked, best_in_rows
from tastemaker.models.base import Everyone, Model, Reasons
from tastemaker.models.likes import Likes, Training
from tastemaker.models.neighbors import Similarity, reciprocal
from tastemaker.models.product import ProductModel
from tastemaker.models.singles import SINGLE_MODELS, build_from, describe

_TOP = 10
_POOL_ENTRIES = 500_000


class Pool(NamedTuple):
    """The union of the members' best items for each user, ascending, with -1 in unused places."""

    items: Indices
    scores: Array
    """Members by users by places, each on its member's scale for that user."""
    bounds: Array
    """Members by users: no item outside the pool scores more."""


class Blend(Model):
    """The weighted sum of the members' scores, each over the mean of that member's ten best for the user.

    Lists are exact: the pool of candidates widens until nothing outside it could make the list.
    """

    name: ClassVar[str] = "blend"

    members: list[dict[str, Any]] = Field(default=["als", "rp3beta"], min_length=1, validate_default=True)
    """Models, model names, or [model] tables."""
    weights: list[NonNegativeFloat] | None = None
    """Default: `train` learns them on a validation cut, and `fit` makes them equal."""

    @field_validator("members", mode="before")
    @classmethod
    def _as_tables(cls, members: Any) -> Any:
        def table(member: Any) -> dict[str, Any]:
            if not isinstance(member, Model):
                member = build_from(SINGLE_MODELS, member if isinstance(member, dict) else {"name": member})
            return describe(member)

        return [table(member) for member in members] if isinstance(members, list | tuple) else members

    @model_validator(mode="after")
    def _one_weight_each(self) -> Self:
        if self.weights is not None and (len(self.weights) != len(self.members) or not any(self.weights)):
            raise ValueError("weights needs one number for each member, and one of them above 0.")
        return self

    @cached_property
    def parts(self) -> list[ProductModel]:
        parts = [build_from(SINGLE_MODELS, table) for table in self.members]
        for name, array in self.learned.items():
            number, _, own_name = name.partition(".")
            parts[int(number)].learned[own_name] = array
        return parts

    @cached_property
    def shares(self) -> Array:
        weights = np.array(self.weights or [1.0] * len(self.members))
        return np.asarray(weights / weights.sum(), np.float32)

    def rank(self, likes: Likes, n: int, exclude: Csr | None = None, allowed: Mask | None = None) -> Ranked:
        ranked, n_items = Ranked.empty(len(likes), n), likes.matrix.shape[1]

        def settle(rows: Array, size: int) -> Array:
            """Write these users' lists. Returns those whose pool was too small to be sure."""
            hidden = None if exclude is None else exclude.take(rows)
            found = gather(self.parts, likes.take(rows), size, hidden, allowed)
            indices, scores = best_of(found, self.shares, n)
            ranked.indices[rows], ranked.scores[rows] = indices, scores
            outside = np.einsum("m,mu->u", self.shares, found.bounds)
            return rows[:0] if size >= n_items else rows[(outside > 0) & (scores[:, -1] <= outside)]

        pending, size = np.arange(len(likes)), 2 * n + 20
        while len(pending):
            size = min(size, n_items)
            spans = pool.even_spans(len(pending), max(_POOL_ENTRIES // (size * len(self.parts)), 1))
            unsure = pool.results(lambda span, rows=pending, size=size: settle(rows[span], size), spans)  # type: ignore[misc]
            pending, size = np.concatenate(list(unsure)), size * 4
        return ranked

    def score_pairs(self, likes: Likes, pairs: Csr) -> Array:
        total = np.zeros(len(pairs.indices), np.float32)
        for part, share in zip(self.parts, self.shares, strict=True):
            queries = part.queries(likes)
            total += (
                share * part.scorer.pairs(queries, pairs) * pairs.per_entry(_scales(part, queries, likes))
            )
        return total

    def explain(self, likes: Likes, item: int) -> list[Reasons]:
        return [
            own._replace(
                contributions=own.contributions * share * _scales(part, part.queries(likes), likes)[0]
            )
            for part, share in zip(self.parts, self.shares, strict=True)
            for own in part.explain(likes, item)
        ]

    def caveats(self) -> list[str]:
        return [caveat for part in self.parts for caveat in part.caveats()]

    def item_similarity(self, everyone: Everyone) -> Similarity:
        return self._leader.item_similarity(everyone)

    def user_similarity(self, everyone: Everyone) -> Similarity:
        return self._leader.user_similarity(everyone)

    @property
    def _leader(self) -> ProductModel:
        return self.parts[int(self.shares.argmax())]

    def _train(self, training: Training) -> None:
        for number, part in enumerate(self.parts):
            part.train(training)
            self.learned.update({f"{number}.{name}": array for name, array in part.learned.items()})


def gather(
    parts: Sequence[ProductModel], likes: Likes, size: int, exclude: Csr | None, allowed: Mask | None
) -> Pool:
    queries = [part.queries(likes) for part in parts]
    best = [part.scorer.top_n(own, size, exclude, allowed) for part, own in zip(parts, queries, strict=True)]
    items = np.sort(np.hstack([ranked.indices for ranked in best]), axis=1)
    items[:, 1:][items[:, 1:] == items[:, :-1]] = -1
    pairs, real = Csr.from_padded(items, items, likes.matrix.shape[1]), items >= 0
    scores, bounds = (
        np.zeros((len(parts), *items.shape), np.float32),
        np.empty((len(parts), len(items)), np.float32),
    )
    for number, (part, own, ranked) in enumerate(zip(parts, queries, best, strict=True)):
        scales = _scales(part, own, likes)
        scores[number][real] = part.scorer.pairs(own, pairs) * pairs.per_entry(scales)
        bounds[number] = np.maximum(ranked.scores[:, -1], 0) * scales
    return Pool(items, scores, bounds)


def best_of(found: Pool, shares: Array, n: int) -> Ranked:
    """The best positive blended scores in each pool."""
    totals = np.zeros(found.items.shape, np.float32)
    for member in np.flatnonzero(shares):
        totals += np.float32(shares[member]) * found.scores[member]
    return best_in_rows(found.items, totals, n)


def _scales(part: ProductModel, queries: Any, likes: Likes) -> Array:
    """One over the mean of each user's best scores. No rule affects it, so none changes an item's score."""
    best = part.scorer.top_n(queries, _TOP, None if part.repeats else likes.matrix).scores
    typical = np.maximum(best, 0).sum(axis=1, dtype=np.float64) / np.maximum((best > 0).sum(axis=1), 1)
    return reciprocal(np.where(typical > 1e-30, typical, 0)).astype(np.float32)
