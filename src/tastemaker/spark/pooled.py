"""Stand-ins on the driver for everyone's likes, so that a model learns its item signals as it always does."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from tastemaker.arrays import Array
from tastemaker.data.histories import PAIR_COLUMNS, Histories
from tastemaker.models.likes import Likes, Training
from tastemaker.models.signals import sample_step
from tastemaker.spark.blocks import Block, Blocks


@dataclass(frozen=True, kw_only=True)
class PooledLikes(Likes):
    """Its one row is a sample of the pairs. What it says of each item is summed over everyone."""

    users_of_items: Callable[[float | None], Array]

    @cached_property
    def audiences(self) -> Array:
        return self.users_of_items(None)

    def recent_users(self, half_life_days: float) -> Array:
        return self.users_of_items(half_life_days)


def likes_in(blocks: Blocks) -> Callable[[Block], Likes]:
    """A function that is small enough to send with every task."""
    scaling, as_of = blocks.common.scaling, blocks.common.as_of
    return lambda block: Likes.of(block.histories, scaling, as_of)


def sampled_pairs(blocks: Blocks) -> Histories:
    """The very pairs that one machine samples, as one row."""
    step, first_pair = sample_step(blocks.pairs), blocks.first_pair

    def sample(block: Block) -> dict[str, Array]:
        chosen = np.flatnonzero(block.histories.totals > 0)[-first_pair[block.index] % step :: step]
        return {name: getattr(block.histories, name)[chosen] for name in PAIR_COLUMNS}

    parts = blocks.records.map(sample).collect()
    columns = {name: np.concatenate([part[name] for part in parts]) for name in PAIR_COLUMNS}
    return replace(blocks.common.histories, starts=np.array([0, len(columns["items"])]), **columns)  # type: ignore[arg-type]


def pooled_training(blocks: Blocks, sample: Histories) -> Training:
    common, likes = blocks.common, likes_in(blocks)

    @cache
    def users_of_items(half_life_days: float | None) -> Array:
        if half_life_days is None:
            return blocks.total(lambda block: likes(block).audiences)
        return blocks.total(lambda block: likes(block).recent_users(half_life_days))

    few = Likes.of(sample, common.scaling, common.as_of)
    pooled = PooledLikes(few.matrix, few.last_seen, few.counts, few.as_of, users_of_items=users_of_items)
    return Training(pooled, common.catalog, common.impressions)
