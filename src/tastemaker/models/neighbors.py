"""Who is like whom, among users or among items."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tastemaker.arrays import Array, Mask
from tastemaker.errors import UserError
from tastemaker.kernels.csr import Csr
from tastemaker.kernels.selection import Ranked
from tastemaker.kernels.sparse_top_n import pack_rows, sparse_top_n
from tastemaker.models.matrices import checked_csr
from tastemaker.models.scorers import DenseScorer, Scorer, SparseScorer


def nearest_neighbors(matrix: Any, k: int = 50) -> Any:
    """Each row's `k` largest positive cosines with other rows, as SciPy CSR. Ties go to the lower row."""
    if k < 1:
        raise UserError(f"k must be at least 1, and is {k}.")
    rows = unit_rows(checked_csr(matrix))
    table = neighbor_table(rows, rows.transposed(), k).to_scipy()
    table.sort_indices()
    return table


def neighbor_table(left: Csr, right: Csr, k: int) -> Csr:
    """The `k` largest entries off the diagonal in each row of `left @ right`, best first."""
    size = left.shape[0]
    ranked = sparse_top_n(
        left, pack_rows(right), min(k, size), Csr.identity(size), title="Finding neighbours"
    )
    return Csr.from_padded(*ranked, size)


def row_norms(matrix: Csr) -> Array:
    return np.sqrt(matrix._replace(data=np.square(matrix.data, dtype=np.float64)).row_sums())


def unit_rows(matrix: Csr) -> Csr:
    return matrix.with_data(matrix.data * matrix.per_entry(reciprocal(row_norms(matrix))))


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
