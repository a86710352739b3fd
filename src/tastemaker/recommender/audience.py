"""The people whom lists are made for: known users, newcomers, and either with fresh events."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from tastemaker.arrays import Array, Mask
from tastemaker.data.histories import LAST_SECOND, Histories
from tastemaker.data.interactions import Interactions
from tastemaker.kernels.csr import Csr
from tastemaker.models.likes import Likes

_LARGEST = np.finfo(np.float32).max


class FreshEvents(NamedTuple):
    """One user's events since training, scored by the model's recipe."""

    items: Array
    """Item numbers; -1, for an item that the model does not know, is passed over."""
    scores: Array
    hides: Mask
    times: Array
    """Epoch seconds."""


@dataclass(frozen=True)
class Audience:
    histories: Histories
    users: Array
    """Each row's number at training, or -1."""
    unchanged: bool

    @classmethod
    def known(cls, data: Interactions, users: slice | Array) -> Self:
        numbers = np.arange(*users.indices(len(data.users))) if isinstance(users, slice) else users
        return cls(data.histories.take(users), numbers, unchanged=True)

    @classmethod
    def newcomers(cls, data: Interactions, count: int = 1) -> Self:
        nothing = replace(data.histories.take(slice(0, 0)), starts=np.zeros(count + 1, np.int64))
        return cls(nothing, np.full(count, -1), unchanged=False)

    @classmethod
    def one(cls, data: Interactions, user: int, events: FreshEvents | None = None) -> Self:
        """A user by number, or -1 for a newcomer."""
        audience = cls.known(data, slice(user, user + 1)) if user >= 0 else cls.newcomers(data)
        if events is None or not (known := events.items >= 0).any():
            return audience
        histories = _with_events(audience.histories, FreshEvents(*(part[known] for part in events)))
        return cls(histories, audience.users, unchanged=False)

    def likes(self, data: Interactions) -> Likes:
        return Likes.of(self.histories, data.scaling, data.as_of, self.users, self.unchanged)

    def hidden(self, hide_seen: bool | None) -> Csr:
        """What each row must not be shown. A dislike or a net return is hidden whatever the setting."""
        histories = self.histories
        pairs = Csr(histories.starts, histories.items, histories.totals, (len(histories), histories.n_items))
        if hide_seen:
            return pairs
        return pairs.keep(
            histories.totals < 0 if hide_seen is False else histories.hidden | (histories.totals < 0)
        )


def _with_events(row: Histories, events: FreshEvents) -> Histories:
    """Events are added to the raw totals, before any scaling, just as training would have added them."""
    items, pair = np.unique(np.concatenate([row.items, events.items]), return_inverse=True)

    def summed(stored: Array, fresh: Array) -> Array:
        return np.bincount(pair, np.concatenate([stored, fresh]))

    liked = events.scores > 0
    last_seen = np.zeros(len(items), np.uint32)
    times = np.clip(events.times * liked, 0, LAST_SECOND).astype(np.uint32)
    np.maximum.at(last_seen, pair, np.concatenate([row.last_seen, times]))
    return Histories(
        n_items=row.n_items,
        starts=np.array([0, len(items)]),
        items=items.astype(np.int32),
        totals=np.clip(summed(row.totals, events.scores), -_LARGEST, _LARGEST).astype(np.float32),
        hidden=summed(row.hidden, events.hides) > 0,
        last_seen=last_seen,
        counts=np.minimum(summed(row.counts, liked), 2**16 - 1).astype(np.uint16),
    )
