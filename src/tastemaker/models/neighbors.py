"""Who is like whom, among users or among items."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tastemaker.arrays import Array, Mask
from tastemaker.errors import UserError
from tastemaker.kernels import pool
from tastemaker.kernels.csr import Csr
from tastemaker.kernels.selection import Ranked
from tastemaker.kernels.sparse_product import pack_rows
from tastemaker.kernels.sparse_top_n import sparse_top_n
from tastemaker.models.matrices import checked_csr
from tastemaker.models.scorers import DenseScorer, Scorer, SparseScorer


def nearest_neighbors(matrix: Any, k: int = 50) -> Any:
    """Each row's `k` largest positive cosines with other rows, as SciPy CSR. Ties go to the lower row."""
    if k < 1:
        raise UserError(f"k must be at least 1, and is {k}.")
    rows = unit_rows(checked_csr(matrix))
    indices, cosines = _nearest(rows, rows.transposed(), k)

    def by_column(span: slice) -> None:
        pairs = indices[span].astype(np.uint64) << 32 | cosines[span].view(np.uint32)
        pairs.sort(axis=1)
        indices[span], cosines[span].view(np.uint32)[:] = pairs >> 32, pairs

    pool.run(by_column, pool.even_spans(len(indices), 2**16 // k + 1))
    return Csr.from_padded(indices, cosines, len(indices)).to_scipy()


def neighbor_table(left: Csr, right: Csr, k: int) -> Csr:
    """The `k` largest entries off the diagonal in each row of `left @ right`, best first."""
    return Csr.from_padded(*_nearest(left, right, k), left.shape[0])


def _nearest(left: Csr, right: Csr, k: int) -> Ranked:
    size = left.shape[0]
    return sparse_top_n(left, pack_rows(right), min(k, size), Csr.identity(size), title="Finding neighbours")


def row_norms(matrix: Csr) -> Array:
    return np.sqrt(matrix._replace(data=np.square(matrix.data, dtype=np.float64)).row_sums())


def unit_rows(matrix: Csr) -> Csr:
    data = np.empty(len(matrix.data), np.float32)

    def scale(rows: slice) -> None:
        own, entries = matrix.span(rows), matrix.entries_in(rows)
        data[entries] = own.data * own.per_entry(reciprocal(row_norms(own)))

    pool.run(scale, pool.weighted_spans(matrix.indptr, 2**17))
    return matrix.with_data(data)


def reciprocal(values: Array) -> Array:
    """1 / value, and 0 for 0."""
    return np.divide(1, values, out=np.zeros(values.shape), where=values != 0)


def themselves(rows: Array, size: int) -> Csr:
    """Exclusions that keep each row from finding itself. A row of -1 has none."""
    return Csr.from_padded(rows[:, None], rows[:, None], size)


@dataclass(frozen=True)
class Similarity:
    """Row r's likeness to the others is `vectors[r]` through the scorer."""

    vectors: Any
    scorer: Scorer

    @classmethod
    def cosine_of_rows(cls, matrix: Csr) -> Self:
        rows = unit_rows(matrix)
        return cls(rows, SparseScorer(rows.transposed()))

    @classmethod
    def cosine_of_factors(cls, factors: Array) -> Self:
        norms = np.sqrt(np.einsum("ij,ij->i", factors, factors, dtype=np.float64))
        unit = factors * reciprocal(np.where(norms > 1e-30, norms, 0)).astype(np.float32)[:, None]
        return cls(unit, DenseScorer(unit))

    def nearest(self, rows: Array, n: int, exclude: Csr, allowed: Mask | None = None) -> Ranked:
        """Only what is positively alike; the rest is padding."""
        vectors = self.vectors.take(rows) if isinstance(self.vectors, Csr) else self.vectors[rows]
        ranked = self.scorer.top_n(vectors, n, exclude, allowed)
        unlike = ranked.scores <= 0
        ranked.indices[unlike], ranked.scores[unlike] = -1, -np.inf
        return ranked
