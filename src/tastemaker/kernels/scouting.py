"""Long dense lists, started from a guess at each user's last score.

Most of a long list's cost goes on items that enter it and are pushed out again. A search among every
sixteenth item suggests a floor that few of those pass. A user for whom it proves too high is searched again
without it, so the guess never changes a result.
"""

from typing import Any, NamedTuple

import numpy as np

from tastemaker.arrays import Array, Mask
from tastemaker.kernels.csr import Csr
from tastemaker.kernels.dense_top_n import dense_top_n
from tastemaker.kernels.quantise import PackedItems, pack_items
from tastemaker.kernels.selection import Ranked

_STRIDE = 16
_CAUTION = 1.8
"""In standard deviations of the number of items that beat a scout."""


class Scouts(NamedTuple):
    numbers: Array
    packed: PackedItems

    @classmethod
    def among(cls, items: PackedItems) -> "Scouts":
        numbers = items.order[_STRIDE // 2 :: _STRIDE]
        return cls(numbers, pack_items(items.factors[numbers], items.weights[numbers]))


def worth_scouting(users: int, items: int, n: int) -> bool:
    return users >= 16 and 100 <= n <= items // 8


def scouted_top_n(
    users: Array, items: PackedItems, scouts: Scouts, n: int, exclude: Any = None, allowed: Mask | None = None
) -> Ranked:
    # What a user has seen tends to score high, and will be skipped.
    skipped = np.zeros(len(users)) if exclude is None else np.minimum(np.diff(exclude.indptr), n // 2)
    places = np.ceil((np.sqrt((n + skipped) / _STRIDE) + _CAUTION / 2) ** 2).astype(np.int64)
    open_scouts = None if allowed is None else allowed[scouts.numbers]
    best = dense_top_n(users, scouts.packed, int(places.max()), allowed=open_scouts)
    floors = best.scores[np.arange(len(users)), places - 1]
    ranked = dense_top_n(users, items, n, exclude, allowed, floors)
    if len(short := np.flatnonzero((ranked.indices[:, -1] < 0) & (floors > -np.inf))):
        again = dense_top_n(
            users[short], items, n, None if exclude is None else Csr.of(exclude).take(short), allowed
        )
        ranked.indices[short], ranked.scores[short] = again
    return ranked
