"""How well each user's list finds their relevant items."""

from typing import NamedTuple

import numpy as np

from tastemaker.arrays import Array, Mask
from tastemaker.kernels.csr import Csr


class Accuracy(NamedTuple):
    """One value a user, at k: the width of the lists. A short list is judged as if the rest had missed."""

    recall: Array
    """Hits over all of the user's relevant items."""
    precision: Array
    """Hits over k."""
    ndcg: Array
    """The ideal list is cut at k."""
    map: Array
    """The precisions at each hit, summed, over the most hits that k places allow."""
    mrr: Array
    hit: Array


def accuracy(lists: Array, relevant: Csr, counts: Array | None = None) -> Accuracy:
    """`lists` is users x k item numbers, padded with -1.

    `counts` is how many relevant items each user has, if `relevant` leaves some out.
    """
    counts = np.maximum(relevant.lengths if counts is None else counts, 1)
    n_users, k = lists.shape
    users, places = np.nonzero(contains(relevant, np.arange(n_users)[:, None], lists))
    found = np.bincount(users, minlength=n_users)
    found_so_far = np.arange(1, len(users) + 1) - (np.cumsum(found) - found)[users]
    discounts = 1 / np.log2(np.arange(k) + 2)
    attainable = np.minimum(counts, k)

    def summed(per_hit: Array) -> Array:
        return np.bincount(users, per_hit, minlength=n_users)

    return Accuracy(
        recall=found / counts,
        precision=found / k,
        ndcg=summed(discounts[places]) / np.cumsum(discounts)[attainable - 1],
        map=summed(found_so_far / (places + 1)) / attainable,
        mrr=summed((found_so_far == 1) / (places + 1)).astype(float),
        hit=(found > 0).astype(float),
    )


def contains(matrix: Csr, rows: Array, columns: Array) -> Mask:
    """Whether the matrix has an entry at each row and column. A row or column of -1 has none."""
    stored = _keys(matrix.per_entry(np.arange(matrix.shape[0])), matrix.indices)
    stored.sort(kind="stable")
    wanted = _keys(rows, columns)
    if not len(stored):
        return np.zeros(wanted.shape, bool)
    return stored.take(stored.searchsorted(wanted), mode="clip") == wanted  # type: ignore[no-any-return]


def _keys(rows: Array, columns: Array) -> Array:
    return (rows.astype(np.int64) << 32) + columns  # type: ignore[no-any-return]


def auc(scores: Csr, clicked: Mask) -> Array:
    """For each row, the chance that a clicked entry outscores a skipped one. Ties count half.

    Every row must have both kinds.
    """
    rows = scores.per_entry(np.arange(scores.shape[0]))
    order = np.lexsort((scores.data, rows))
    ordered = scores.data[order]
    firsts = np.flatnonzero(np.r_[True, (ordered[1:] != ordered[:-1]) | (rows[1:] != rows[:-1])])
    ties = np.diff(firsts, append=len(rows))
    ranks = np.repeat(firsts + (ties + 1) / 2, ties) - scores.indptr[rows]
    clicks = np.bincount(rows, clicked)
    wins = np.bincount(rows, ranks * clicked[order]) - clicks * (clicks + 1) / 2
    return wins / (clicks * (scores.lengths - clicks))
