"""What each user did with each item."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from tastemaker.arrays import Array, Floats, Indices, Mask

PAIR_COLUMNS = ("items", "totals", "hidden", "last_seen", "counts")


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
