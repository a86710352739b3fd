"""Nearly exact neighbours among more users than can all be compared.

A cosine is a sum of products, and a close neighbour nearly always has a large one. So the search adds up only
the products above a threshold, and then scores the best candidates in full. A sample of users sets the
threshold, and a second sample measures what it finds.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tastemaker.arrays import Array
from tastemaker.kernels import pool
from tastemaker.kernels.csr import Csr
from tastemaker.kernels.row_products import row_products
from tastemaker.kernels.selection import Ranked, best_in_rows
from tastemaker.kernels.sparse_product import PackedRows, pack_rows
from tastemaker.kernels.sparse_top_n import sparse_top_n, task_size
from tastemaker.models.neighbors import themselves

SAMPLE = 1000
_THRESHOLDS = 0.25 * 0.88 ** np.arange(60)
_HEADROOM = 0.7
"""The first sample may miss this share of what the goal allows, so that the second seldom falls short."""


def strongest_first(audiences: Csr) -> Csr:
    """The same matrix of positive values, with each row's entries in falling order."""
    indices, data = np.empty_like(audiences.indices), np.empty_like(audiences.data)

    def sort(rows: slice) -> None:
        own, entries = audiences.span(rows), audiences.entries_in(rows)
        order = np.argsort(own.per_entry(np.arange(own.shape[0]) << 32) - own.data.view(np.int32))
        indices[entries], data[entries] = own.indices[order], own.data[order]

    pool.run(sort, pool.weighted_spans(audiences.indptr, 2**17))
    return audiences._replace(indices=indices, data=data)


@dataclass(frozen=True)
class ApproximateSearch:
    users: Csr
    """Each row has a norm of one."""
    audiences: Csr
    """Their transpose, strongest first."""
    k: int

    def table(self, goal: float) -> tuple[Csr, float]:
        """Every user's neighbours, and the share of the true ones among them. A tie counts as found."""
        least, recall = self._calibrated(goal)
        size = self.users.shape[0]
        found = Ranked.empty(size, self.k)

        def search(rows: slice) -> None:
            found.indices[rows], found.scores[rows] = self._nearest(np.arange(rows.start, rows.stop), least)

        spans = pool.even_spans(size, task_size(self._packed, self._shortlist))
        pool.run(search, spans, "Finding neighbours")
        return Csr.from_padded(*found, size), recall

    def _calibrated(self, goal: float) -> tuple[float, float]:
        active = np.flatnonzero(self.users.lengths)
        drawn = np.random.default_rng(0).choice(active, min(2 * SAMPLE, len(active)), replace=False)
        tuning, checking = ((rows, self._candidates(rows, 0, self.k)) for rows in np.array_split(drawn, 2))
        for least in _THRESHOLDS:
            tuned = self._recall(*tuning, least) >= 1 - _HEADROOM * (1 - goal)
            if tuned and (recall := self._recall(*checking, least)) >= goal:
                return least, recall
        return 0, self._recall(*checking, 0)

    def _recall(self, rows: Array, exact: Ranked, least: float) -> float:
        true = exact.indices >= 0
        last = np.where(true, exact.scores, np.inf).min(axis=1, keepdims=True)
        found = self._nearest(rows, least).scores >= last * (1 - 1e-5)
        return float(found.sum() / true.sum()) if true.any() else 1.0

    def _nearest(self, rows: Array, least: float) -> Ranked:
        candidates = self._candidates(rows, least, self._shortlist).indices
        return best_in_rows(candidates, row_products(self.users, rows, candidates), self.k)

    def _candidates(self, rows: Array, least: float, n: int) -> Ranked:
        right = self._packed._replace(least=float(least))
        return sparse_top_n(self.users.take(rows), right, n, themselves(rows, self.users.shape[0]))

    @property
    def _shortlist(self) -> int:
        return 3 * self.k + 100

    @cached_property
    def _packed(self) -> PackedRows:
        return pack_rows(self.audiences, dense_share=1)
