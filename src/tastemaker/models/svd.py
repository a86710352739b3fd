"""Truncated singular value decomposition."""

from typing import Any, ClassVar

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from tastemaker.arrays import Array
from tastemaker.kernels import pool
from tastemaker.kernels.csr import Csr
from tastemaker.models.likes import Shape, Training
from tastemaker.models.neighbors import reciprocal
from tastemaker.models.product import FactorModel, Ladders
from tastemaker.progress import stage

_TASK_ROWS = 4096


class SVD(FactorModel):
    """Projects a history onto the top right singular vectors of the matrix, found by subspace iteration.

    First each value is divided by (its user's total * its item's total) ** `normalization`; at 0 this is the
    plain SVD, and above it the biggest users and items no longer fill the first vectors.
    """

    name: ClassVar[str] = "svd"

    normalization: float = Field(0.0, ge=0, le=0.5)
    iterations: PositiveInt = 6
    seed: NonNegativeInt = 0

    def ladders(self, shape: Shape) -> Ladders:
        return {"factors": (8, 16, 32, 64, 128, 256, 512), "normalization": (0, 0.25, 0.4, 0.5)}

    def cost(self, shape: Shape) -> float:
        return (
            (self.iterations + 1) * self.factors * (shape.pairs * 1e-9 + shape.items * self.factors * 1e-10)
        )

    def _fit(self, values: Csr, training: Training) -> None:
        item_totals = values.column_counts(values.data)
        shrink = reciprocal(item_totals / item_totals.mean()) ** self.normalization
        scaled = (
            values.data
            * shrink[values.indices]
            * values.per_entry(reciprocal(values.row_sums()) ** self.normalization)
        )
        rows = values.with_data(scaled / scaled.max())
        columns = rows.transposed()
        width = min(self.factors + max(self.factors // 8, 10), *values.shape)
        basis = np.random.default_rng(self.seed).standard_normal((values.shape[1], width), np.float32)
        with pool.serial_blas(), stage("Fitting SVD", self.iterations) as advance:
            for _ in range(self.iterations):
                basis = _orthonormal(_times(columns, _times(rows, basis)))
                advance(1)
            vectors = basis @ _axes(_times(rows, basis))[1][:, : self.factors].astype(np.float32)
        self.learned["item_factors"] = (vectors * reciprocal(shrink)[:, None]).astype(np.float32)
        self.learned["history_weights"] = shrink**2
        self.learned["user_factors"] = self._fold_in(values)

    def _fold_in(self, values: Csr) -> Array:
        weighted = values.with_data(values.data * self.learned["history_weights"][values.indices])
        return _times(weighted, self.item_factors)


def _times(sparse: Csr, dense: Array) -> Array:
    product = np.empty((sparse.shape[0], dense.shape[1]), np.float32)

    def multiply(rows: slice) -> None:
        product[rows] = sparse.span(rows).to_scipy() @ dense

    pool.run(multiply, pool.even_spans(len(product), _TASK_ROWS))
    return product


def _axes(tall: Array) -> tuple[Any, Any]:
    """The squared singular values, largest first, and the right singular vectors."""

    def gram(rows: slice) -> Any:
        block = tall[rows].astype(np.float64)
        return block.T @ block

    values, vectors = np.linalg.eigh(sum(pool.results(gram, pool.even_spans(len(tall), _TASK_ROWS))))
    return values[::-1], vectors[:, ::-1]


def _orthonormal(tall: Array) -> Array:
    """Directions that hold only rounding noise become zero."""
    values, vectors = _axes(tall)
    whitening = vectors * reciprocal(np.sqrt(np.where(values > values[0] * 1e-12, values, 0)))

    def whiten(rows: slice) -> None:
        tall[rows] = tall[rows] @ whitening

    pool.run(whiten, pool.even_spans(len(tall), _TASK_ROWS))
    return tall
