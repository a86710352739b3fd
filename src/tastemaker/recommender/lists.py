"""Finished lists for a batch of users, still as numbers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tastemaker.arrays import Array, Floats, Indices
from tastemaker.data.arrow import as_arrow
from tastemaker.data.ids import Id, IdMap
from tastemaker.kernels.selection import Ranked


class Recommendation(NamedTuple):
    item_id: Id
    score: float
    source: str
    """The model's name, or "popular", "catalog", "pinned" or "new". Scores compare only within one source."""


class Lists(NamedTuple):
    """One row a user, best first, padded at the end with an index of -1."""

    indices: Indices
    scores: Floats
    sources: Array
    """Positions in the recommender's `sources`."""

    @classmethod
    def blank(cls, rows: int, n: int) -> "Lists":
        shape = (rows, n)
        return cls(
            np.full(shape, -1, np.int32), np.full(shape, -np.inf, np.float32), np.zeros(shape, np.int8)
        )

    @classmethod
    def of(cls, ranked: Ranked, source: int) -> "Lists":
        return cls(*ranked, np.full(ranked.indices.shape, source, np.int8))

    @property
    def lengths(self) -> Array:
        return np.count_nonzero(self.indices >= 0, axis=1)  # type: ignore[no-any-return]

    def extend(self, rows: Array, more: "Lists") -> None:
        """Fill the free places of some rows, given in rising order, from `more`, which has a row for each."""
        n = self.indices.shape[1]
        taken = np.count_nonzero(self.indices[rows] >= 0, axis=1)[:, None]
        wanted = (more.indices >= 0) & (np.arange(more.indices.shape[1]) < n - taken)
        free = np.zeros(self.indices.shape, np.bool_)
        free[rows] = (np.arange(n) >= taken) & (np.arange(n) < taken + wanted.sum(axis=1, keepdims=True))
        for own, other in zip(self, more, strict=True):
            own[free] = other[wanted]

    def reordered(self, order: Array) -> "Lists":
        return Lists._make(np.take_along_axis(part, order, axis=1) for part in self)

    def records(self, row: int, ids: IdMap, sources: Sequence[str]) -> list[Recommendation]:
        length = np.count_nonzero(self.indices[row] >= 0)
        names = [sources[source] for source in self.sources[row, :length].tolist()]
        return list(
            map(Recommendation, ids.to_list(self.indices[row, :length]), self.scores[row].tolist(), names)
        )

    def to_arrow(self, owners: Array, owner_ids: IdMap, ids: IdMap, sources: pa.Array) -> list[pa.Array]:
        """The columns of `schema`. `owners` has the number of each row's user."""
        rows, n = self.indices.shape
        ranks = np.broadcast_to(np.arange(1, n + 1, dtype=np.int32), (rows, n))
        if self.indices[:, -1].min() >= 0:
            lengths, columns = np.full(rows, n), [part.ravel() for part in (*self, ranks)]
        else:
            real = self.indices >= 0
            lengths, columns = real.sum(axis=1), [part[real] for part in (*self, ranks)]
        items, scores, codes, ranks = columns
        source = pa.DictionaryArray.from_arrays(as_arrow(codes), sources, safe=False)
        return [owner_ids.repeat(owners, lengths), ids.take(items), as_arrow(ranks), as_arrow(scores), source]


def schema(owner: str, owner_ids: IdMap, item: str, ids: IdMap) -> pa.Schema:
    source = pa.dictionary(pa.int8(), pa.string())
    columns = {owner: owner_ids.ids.type, item: ids.ids.type, "rank": pa.int32(), "score": pa.float32()}
    return pa.schema({**columns, "source": source})
