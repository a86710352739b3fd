"""What each user did with each item."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from tastemaker.arrays import Array, Floats, Indices, Mask

PAIR_COLUMNS = ("items", "totals", "hidden", "last_seen", "counts")
ARRAYS = ("starts", *PAIR_COLUMNS)
LAST_SECOND = 2**32 - 1
"""The latest time that `last_seen` can hold."""
USERS_AT_ONCE = 100_000


@dataclass(frozen=True)
class Histories:
    """A CSR layout with several values a pair: user u's pairs are `starts[u]:starts[u + 1]`.

    A pair is here if it has a total, even a negative one, or must stay hidden. Impressions and
    searches alone make no pair.
    """

    n_items: int
    starts: NDArray[np.int64]
    items: Indices
    """Ascending within a user."""
    totals: Floats
    """Summed scores before any scaling, so that a later event can be added."""
    hidden: Mask
    """Whether the user did something that `hide_seen` names, inside the window or before it."""
    last_seen: NDArray[np.uint32]
    """Epoch seconds of the newest event that showed interest; 0 where there is none, or no time."""
    counts: NDArray[np.uint16]
    """How many events showed interest, saturating."""

    def __len__(self) -> int:
        return len(self.starts) - 1

    def arrays(self) -> dict[str, Array]:
        return {name: getattr(self, name) for name in ARRAYS}

    def owners(self) -> Indices:
        """The user of each pair."""
        return np.repeat(np.arange(len(self), dtype=np.int32), np.diff(self.starts))

    def fans(self) -> Array:
        """How many users like each item."""
        fans = np.zeros(self.n_items, np.int64)
        for block in self.blocks():
            fans += np.bincount(block.items[block.totals > 0], minlength=self.n_items)
        return fans

    def blocks(self) -> Iterator[Self]:
        """Views of consecutive users, few enough for NumPy's temporaries to stay small."""
        for first in range(0, len(self), USERS_AT_ONCE):
            yield self.take(slice(first, first + USERS_AT_ONCE))

    def take(self, users: slice | Array) -> Self:
        """Some users' rows. A slice copies no pairs."""
        pairs: slice | Array
        if isinstance(users, slice):
            first, stop, _ = users.indices(len(self))
            pairs = slice(self.starts[first], self.starts[stop])
            starts = self.starts[first : stop + 1] - self.starts[first]
        else:
            lengths = self.starts[users + 1] - self.starts[users]
            starts = np.concatenate([[0], np.cumsum(lengths)])
            pairs = np.repeat(self.starts[users] - starts[:-1], lengths) + np.arange(starts[-1])
        return replace(self, starts=starts, **{name: getattr(self, name)[pairs] for name in PAIR_COLUMNS})
