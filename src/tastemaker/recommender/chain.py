"""Fill lists from one source after another, under the rules."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tastemaker.arrays import Array, Indices, Mask
from tastemaker.kernels import pool
from tastemaker.kernels.category_cap import within_cap
from tastemaker.kernels.csr import Csr
from tastemaker.kernels.selection import Ranked
from tastemaker.recommender.lists import Lists
from tastemaker.recommender.plan import Cap, Plan, Tier

Ranker = Callable[[Array, int, Csr, Mask | None], Ranked]
"""(rows of the batch, n, those rows' exclusions, allowed items) to their best items."""

_POOL_ENTRIES = 4_000_000
_LARGEST = np.finfo(np.float32).max


class Link(NamedTuple):
    source: int
    rank: Ranker
    answers: Mask | None = None
    """The rows that it has something to say about. Default: all."""


@dataclass(frozen=True)
class Chain:
    links: Sequence[Link]
    plan: Plan
    exclude: Csr
    pinned_source: int | None = None
    newcomers: Link | None = None
    """Gets the plan's share of the places."""

    def lists(self, n: int) -> Lists:
        rows = np.arange(self.exclude.shape[0])
        return self._filled(rows, n) if self.plan.cap is None else self._capped(rows, n, self.plan.cap)

    def _capped(self, rows: Array, n: int, cap: Cap) -> Lists:
        """Thin a longer list, and lengthen it for whoever is then left short."""
        lists, n_items = Lists.blank(len(rows), n), self.exclude.shape[1]
        reachable = min(n, _most_under(cap, self.plan.tiers))
        size = 2 * n + 16
        while len(rows):
            unfinished = []
            for span in pool.even_spans(len(rows), max(_POOL_ENTRIES // size, 1)):
                longer = self._filled(rows[span], min(size, n_items))
                kept = within_cap(longer.indices, cap.categories, cap.most, n)
                done = (kept.sum(axis=1) >= reachable) | (longer.indices[:, -1] < 0) | (size >= n_items)
                row, place = np.nonzero(kept & done[:, None])
                for part, other in zip(lists, longer, strict=True):
                    part[rows[span][row], kept.cumsum(axis=1)[row, place] - 1] = other[row, place]
                unfinished.append(rows[span][~done])
            rows, size = np.concatenate(unfinished), size * 4
        return lists

    def _filled(self, rows: Array, n: int) -> Lists:
        exclude = self.exclude if len(rows) == self.exclude.shape[0] else self.exclude.take(rows)
        lists = None
        if len(self.plan.pins) and self.pinned_source is not None:
            lists = _pinned(self.plan.pins, exclude, n, self.pinned_source)
        if self.newcomers is None:
            return self._follow(self.links, lists, rows, n, exclude)
        share = self.plan.new_item_share
        new = self._follow([self.newcomers], None, rows, int(n * share) + 1, _also(exclude, lists))
        return _interleaved(self._follow(self.links, lists, rows, n, _also(exclude, new)), new, share)

    def _follow(self, links: Sequence[Link], lists: Lists | None, rows: Array, n: int, exclude: Csr) -> Lists:
        for link in links:
            wanting = np.ones(len(rows), np.bool_) if lists is None else lists.indices[:, -1] < 0
            if link.answers is not None:
                wanting &= link.answers[rows]
            if lists is None and wanting.all():
                lists = Lists.of(_boosted(link.rank, self.plan.tiers, rows, n, exclude), link.source)
            elif wanting.any():
                lists, short = lists or Lists.blank(len(rows), n), np.flatnonzero(wanting)
                listed = Lists._make(part[short] for part in lists)
                most = n - int(listed.lengths.min())
                more = _boosted(
                    link.rank, self.plan.tiers, rows[short], most, _also(exclude.take(short), listed)
                )
                lists.extend(short, Lists.of(more, link.source))
        return lists or Lists.blank(len(rows), n)


def _also(exclude: Csr, lists: Lists | None) -> Csr:
    if lists is None:
        return exclude
    return exclude.beside(Csr.from_padded(lists.indices, lists.scores, exclude.shape[1]))


def _boosted(rank: Ranker, tiers: list[Tier], rows: Array, n: int, exclude: Csr) -> Ranked:
    """A boost keeps the order within its tier, so the best overall are among each tier's own best."""
    if len(tiers) == 1 and tiers[0].factor == 1:
        return rank(rows, n, exclude, tiers[0].items)
    ranked = [rank(rows, n, exclude, tier.items) for tier in tiers]
    indices = np.hstack([own.indices for own in ranked])
    scores = np.hstack([boost(own.scores, tier.factor) for own, tier in zip(ranked, tiers, strict=True)])
    order = np.lexsort((indices.view(np.uint32), -scores))[:, :n]
    return Ranked(np.take_along_axis(indices, order, axis=1), np.take_along_axis(scores, order, axis=1))


def boost(scores: Array, factor: float) -> Array:
    boosted = scores * np.where(scores > 0, factor, 1 / factor)
    return np.asarray(np.clip(boosted, -_LARGEST, _LARGEST), np.float32)


def _pinned(pins: Indices, exclude: Csr, n: int, source: int) -> Lists:
    rows, by_item = exclude.shape[0], np.argsort(pins)
    clashes = exclude.keep(np.isin(exclude.indices, pins))
    showing = np.ones((rows, len(pins)), np.bool_)
    showing[clashes.per_entry(np.arange(rows)), by_item[pins[by_item].searchsorted(clashes.indices)]] = False
    order = np.argsort(~showing, axis=1, kind="stable")
    scores = np.broadcast_to(np.arange(len(pins), 0, -1, dtype=np.float32), showing.shape)
    lists = Lists.blank(rows, n)
    lists.extend(
        np.arange(rows), Lists.of(Ranked(np.where(showing, pins, -1), scores), source).reordered(order)
    )
    return lists


def _interleaved(main: Lists, new: Lists, share: float) -> Lists:
    """Put a new item in every (1 / share)-th place. Rows start apart, so short lists get their share."""
    n, turns = main.indices.shape[1], np.arange(new.indices.shape[1])
    offsets = (main.indices[:, :1] + new.indices[:, :1]) * 0.618_033_988_75 % 1
    before = np.floor((turns + offsets) / share) - turns - 0.5
    both = Lists._make(np.hstack(parts) for parts in zip(main, new, strict=True))
    keys = np.where(
        both.indices >= 0, np.hstack([np.broadcast_to(np.arange(n), main.indices.shape), before]), np.inf
    )
    return both.reordered(np.argsort(keys, axis=1, kind="stable")[:, :n])


def _most_under(cap: Cap, tiers: list[Tier]) -> int:
    """No list can be longer than this, however far it is searched."""
    categories = cap.categories
    eligible = np.ones(categories.shape[0], np.bool_)
    if tiers[0].items is not None:
        eligible = np.logical_or.reduce([tier.items for tier in tiers if tier.items is not None])
    sizes = categories.column_counts(categories.per_entry(eligible))
    return int(np.minimum(sizes, cap.most).sum() + np.count_nonzero(eligible & (categories.lengths == 0)))
