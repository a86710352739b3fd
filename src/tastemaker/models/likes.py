"""What a model sees of some users."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from tastemaker.arrays import Array, Floats
from tastemaker.data.histories import Histories
from tastemaker.data.interactions import Interactions
from tastemaker.data.scaling import Scaling
from tastemaker.kernels.csr import Csr

DAY = 86_400
_ALL = slice(None)


@dataclass(frozen=True)
class Likes:
    """The pairs with a positive total. `last_seen` and `counts` follow `matrix.data`."""

    matrix: Csr
    last_seen: Array
    counts: Array
    as_of: int | None = None
    users: Array | None = None
    """Each row's number at training, or -1 for a newcomer. None if all are new."""
    unchanged: bool = False
    """Whether these are the very rows that the model was trained on, so that cached answers hold."""

    @classmethod
    def of(
        cls,
        histories: Histories,
        scaling: Scaling,
        as_of: int | None,
        users: Array | None = None,
        unchanged: bool = False,
    ) -> Self:
        liked = histories.totals > 0
        matrix = Csr(histories.starts, histories.items, histories.totals, (len(histories), histories.n_items))
        matrix = matrix.keep(liked)
        entries = slice(None) if len(matrix.data) == len(liked) else liked
        scaled = matrix.with_data(scaling.apply(matrix.data))
        return cls(scaled, histories.last_seen[entries], histories.counts[entries], as_of, users, unchanged)

    @classmethod
    def undated(cls, matrix: Csr) -> Self:
        size = len(matrix.data)
        return cls(matrix, np.broadcast_to(np.uint32(0), size), np.broadcast_to(np.uint16(1), size))

    def __len__(self) -> int:
        return self.matrix.shape[0]

    def age_days(self, entries: slice = _ALL) -> Floats:
        """How long before the end of training each pair was last seen. Later events have age zero."""
        end = np.uint32(self.as_of or 0)
        return (end - np.minimum(self.last_seen[entries], end)).astype(np.float32) / np.float32(DAY)

    @cached_property
    def audiences(self) -> Array:
        """How many of these users like each item."""
        return self.matrix.column_counts()

    def freshness(self, half_life_days: float, entries: slice = _ALL) -> Floats:
        return np.asarray(np.exp2(self.age_days(entries) / -half_life_days), np.float32)

    def recent_users(self, half_life_days: float) -> Array:
        """Each item's distinct users, counting each less the longer ago they were seen."""
        return self.matrix.column_sums(lambda entries: self.freshness(half_life_days, entries))

    def take(self, rows: Array) -> Self:
        """Some rows, given in rising order."""
        if len(rows) == len(self):
            return self
        starts, entries = self.matrix.entries_of(rows)
        shape = (len(rows), self.matrix.shape[1])
        return replace(
            self,
            matrix=Csr(starts, self.matrix.indices[entries], self.matrix.data[entries], shape),
            last_seen=self.last_seen[entries],
            counts=self.counts[entries],
            users=None if self.users is None else self.users[rows],
        )


class Shape(NamedTuple):
    """The sizes that decide what a fit costs."""

    users: int
    items: int
    pairs: int
    item_links: float
    """The multiplications in X'X."""
    user_links: float
    """The multiplications in XX'."""

    @classmethod
    def of(cls, likes: Likes) -> "Shape":
        lengths, audiences = likes.matrix.lengths, likes.audiences
        links = (float(np.square(counts, dtype=np.float64).sum()) for counts in (lengths, audiences))
        return cls(
            int(np.count_nonzero(lengths)), int(np.count_nonzero(audiences)), int(lengths.sum()), *links
        )


@dataclass(frozen=True)
class Training:
    """Every user's likes, and what else is known of the items. The tables have a row an item."""

    likes: Likes
    catalog: pa.Table | None = None
    impressions: pa.Table | None = None
    as_given: bool = False
    """Whether the values come from a caller's own matrix, and so are not compressed."""

    @classmethod
    def of(cls, data: Interactions) -> Self:
        return cls(Likes.of(data.histories, data.scaling, data.as_of), data.catalog, data.impressions)
