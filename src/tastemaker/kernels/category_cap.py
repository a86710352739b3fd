"""Thin ranked lists so that no category appears too often."""

import numpy as np

from tastemaker.arrays import Array, Indices, Mask
from tastemaker.kernels.compiling import kernel
from tastemaker.kernels.csr import Csr
from tastemaker.kernels.memory import plain


def within_cap(lists: Indices, categories: Csr, cap: int, n: int) -> Mask:
    """Mark each list's first `n` items whose categories all have room. `categories` has a row an item."""
    kept = np.zeros(lists.shape, np.bool_)
    starts, members = plain(categories.indptr, np.int64), plain(categories.indices, np.int32)
    _mark(plain(lists, np.int32), starts, members, cap, n, np.zeros(categories.shape[1], np.int64), kept)
    return kept


@kernel
def _mark(lists: Indices, starts: Array, members: Array, cap: int, n: int, used: Array, kept: Mask) -> None:
    for row in range(len(lists)):
        count = stop = 0
        while stop < lists.shape[1] and count < n and lists[row, stop] >= 0:
            own = range(starts[lists[row, stop]], starts[lists[row, stop] + 1])
            fits = True
            for at in own:
                fits &= used[members[at]] < cap
            for at in own:
                used[members[at]] += fits
            kept[row, stop] = fits
            count += fits
            stop += 1
        for place in range(stop):
            for at in range(starts[lists[row, place]], starts[lists[row, place] + 1]):
                used[members[at]] = 0
