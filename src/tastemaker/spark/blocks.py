"""Everyone's histories, as blocks of consecutive users that stay in the executors."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate
from operator import add
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark import RDD

from tastemaker.arrays import Array
from tastemaker.data.histories import PAIR_COLUMNS, Histories
from tastemaker.data.ids import IdMap
from tastemaker.data.interactions import Interactions
from tastemaker.data.limits import min_max
from tastemaker.data.scaling import Scaling
from tastemaker.data.settings import Scoring
from tastemaker.spark.half_steps import Solved
from tastemaker.spark.partition import Piece
from tastemaker.spark.percentiles import Positives
from tastemaker.spark.session import discard, kept
from tastemaker.spark.settings import SparkSettings


@dataclass(frozen=True)
class Block:
    index: int
    users: IdMap
    histories: Histories
    solved: Solved | None = None
    """The users' factors, under a model that has any."""


@dataclass(frozen=True)
class Blocks:
    records: RDD[Block]
    common: Interactions
    """All but the users and their histories."""
    settings: SparkSettings
    users: int
    pairs: int
    """Those with a positive total."""
    first_user: dict[int, int]
    first_pair: dict[int, int]
    """Both by a block's index: the numbers that one machine would give."""

    @classmethod
    def of(cls, pieces: RDD[Piece], common: Interactions, scoring: Scoring, settings: SparkSettings) -> Self:
        shared = pieces.context.broadcast(replace(common, catalog=None, impressions=None))

        def renumber(index: int, some: Any) -> Iterator[Block]:
            return (_renumbered(index, piece, shared.value) for piece in some if len(piece.users))

        records = kept(pieces.mapPartitionsWithIndex(renumber), checkpoint=True)
        sizes = records.map(lambda b: (b.index, len(b.users), int(np.sum(b.histories.totals > 0)))).collect()
        users, pairs = (list(accumulate((size[at] for size in sizes), initial=0)) for at in (1, 2))
        scaling = Scaling(method=scoring.scale)
        if scoring.scale == "minmax" and pairs[-1]:
            totals = Positives(records.map(lambda block: block.histories.totals))
            scaling = min_max(
                *totals.extremes(), lambda floor: totals.percentile(scoring.cap_percentile, floor)
            )
        firsts = ({size[0]: first for size, first in zip(sizes, one, strict=False)} for one in (users, pairs))
        return cls(records, replace(common, scaling=scaling), settings, users[-1], pairs[-1], *firsts)

    def total(self, part: Callable[[Block], Array]) -> Array:
        """The sum over blocks, added up in the executors."""
        return self.records.map(part).treeReduce(add)

    def close(self) -> None:
        discard(self.records)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def nobody(items: IdMap, integer_users: bool) -> Interactions:
    kinds = (np.int32, np.float32, np.bool_, np.uint32, np.uint16)
    columns: dict[str, Any] = {
        name: np.zeros(0, kind) for name, kind in zip(PAIR_COLUMNS, kinds, strict=True)
    }
    users = IdMap(pa.array([], pa.int64() if integer_users else pa.large_string()))
    return Interactions(users, items, Histories(len(items), np.zeros(1, np.int64), **columns))


def _renumbered(index: int, piece: Piece, common: Interactions) -> Block:
    """A piece whose text ids all happen to be numbers has sorted them as numbers, and is sorted again."""
    users, histories = piece.users.ids, piece.histories
    if users.type != common.users.ids.type:
        order = pc.sort_indices(users := users.cast(common.users.ids.type))
        users, histories = users.take(order), histories.take(order.to_numpy().astype(np.int64))
    numbers = common.items.find_all(piece.items.ids)
    histories = replace(
        histories,
        n_items=len(common.items),
        items=numbers[histories.items],
        last_seen=np.minimum(histories.last_seen, np.uint32(common.as_of or 0)),
    )
    if (np.diff(numbers[numbers >= 0]) < 0).any():
        order = np.lexsort((histories.items, histories.owners()))
        histories = replace(histories, **{name: getattr(histories, name)[order] for name in PAIR_COLUMNS})
    return Block(index, IdMap(users), histories)
