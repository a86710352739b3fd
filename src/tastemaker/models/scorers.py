"""Every score is a query times a fixed right side, dense or sparse, times its column's weight."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tastemaker.arrays import Array, Mask
from tastemaker.kernels.csr import Csr
from tastemaker.kernels.dense_top_n import dense_pairs, dense_top_n
from tastemaker.kernels.quantise import PackedItems, pack_items
from tastemaker.kernels.scouting import Scouts, scouted_top_n, worth_scouting
from tastemaker.kernels.selection import Ranked
from tastemaker.kernels.sparse_product import PackedRows, pack_rows, sparse_pairs
from tastemaker.kernels.sparse_top_n import sparse_top_n


@dataclass(frozen=True)
class DenseScorer:
    factors: Array
    """One row for each column of scores."""
    weights: Array | None = None

    @cached_property
    def packed(self) -> PackedItems:
        return pack_items(self.factors, self.weights)

    @cached_property
    def scouts(self) -> Scouts:
        return Scouts.among(self.packed)

    def top_n(self, queries: Any, n: int, exclude: Csr | None = None, allowed: Mask | None = None) -> Ranked:
        if worth_scouting(len(queries), len(self.factors), n):
            return scouted_top_n(queries, self.packed, self.scouts, n, exclude, allowed)
        return dense_top_n(queries, self.packed, n, exclude, allowed)

    def pairs(self, queries: Any, pairs: Csr) -> Array:
        return dense_pairs(queries, self.packed, pairs)

    def column(self, queries: Any, column: int) -> Array:
        """Every query's score for one column."""
        scores: Array = queries @ self.factors[column].astype(np.float64)
        return scores if self.weights is None else scores * self.weights[column]


@dataclass(frozen=True)
class SparseScorer:
    """Ranks positive scores only: a column that nothing points to is no recommendation."""

    matrix: Csr
    weights: Array | None = None

    @cached_property
    def packed(self) -> PackedRows:
        return pack_rows(self.matrix, self.weights)

    def top_n(self, queries: Any, n: int, exclude: Csr | None = None, allowed: Mask | None = None) -> Ranked:
        return sparse_top_n(queries, self.packed, n, exclude, allowed)

    def pairs(self, queries: Any, pairs: Csr) -> Array:
        return sparse_pairs(queries, self.packed, pairs)

    def column(self, queries: Any, column: int) -> Array:
        """Every query's score for one column."""
        wanted = np.full((queries.shape[0], 1), column)
        return self.pairs(queries, Csr.from_padded(wanted, wanted, self.matrix.shape[1])).astype(np.float64)


Scorer = DenseScorer | SparseScorer
