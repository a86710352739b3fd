"""EASE: each item as a ridge regression on all the others, in closed form (Steck, 2019)."""

from collections.abc import Callable
from math import isqrt
from typing import Any, ClassVar

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from tastemaker.arrays import Array
from tastemaker.errors import UserError
from tastemaker.kernels import pool
from tastemaker.kernels.csr import Csr, starts_of
from tastemaker.models.likes import Shape, Training
from tastemaker.models.neighbors import reciprocal
from tastemaker.models.product import ItemModel, Ladders
from tastemaker.progress import stage
from tastemaker.resources import memory_budget

_LARGEST_SIDE = isqrt(2**31 - 1)  # LAPACK counts entries in 32 bits.
_BLOCK_ENTRIES = 2**21


class EASE(ItemModel):
    """Minimises |X - XB|^2 + sum over items i of penalty_i * |B[i]|^2, with B's diagonal held at zero.

    With P = (X'X + penalties)^-1, the answer is B[i, j] = -P[i, j] / P[j, j]. The inverse is taken on the
    smaller of the user and item sides. If even that exceeds the memory limit, only the items with the most
    users are modelled, and the fallback chain covers the rest.
    """

    name: ClassVar[str] = "ease"

    regularization: PositiveFloat = 300.0
    frequency_scaling: float = Field(0.0, ge=0, le=1)
    """An item's penalty is `regularization * (its users / the average item's) ** frequency_scaling`."""
    user_damping: float = Field(0.0, ge=0, le=1)
    """A user's weight in the loss is `(their items / the average user's) ** -user_damping`."""
    neighbors: PositiveInt = 1000
    """The largest weights, by magnitude, kept for each item."""
    max_items: PositiveInt | None = None
    """Model only this many of the most liked items. Default: all, or as many as fit in memory."""

    def ladders(self, shape: Shape) -> Ladders:
        return {
            "regularization": (3, 10, 30, 100, 300, 1000, 3000, 10_000, 30_000),
            "frequency_scaling": (0, 0.5, 1),
            "user_damping": (0, 0.5, 1),
            "neighbors": (300, 1000),
        }

    def cost(self, shape: Shape) -> float:
        side = min(shape.users, shape.items)
        lifting = shape.items * shape.pairs * 6e-10 if shape.users < shape.items else shape.item_links * 6e-9
        return side**3 * 3e-11 + lifting + shape.items**2 * 8e-9

    def caveats(self) -> list[str]:
        modelled, liked = self.learned["modelled_items"].tolist()
        caveat = f"EASE models the {modelled:,} most liked of {liked:,} items. More --memory allows more."
        return [caveat] if modelled < min(liked, self.max_items or liked) else []

    def _fit(self, values: Csr, training: Training) -> None:
        audiences = training.likes.audiences
        head = self._head(audiences, int(np.count_nonzero(values.lengths)))
        roots = np.sqrt(
            self.regularization * (audiences[head] / audiences[head].mean()) ** self.frequency_scaling
        )
        damping = reciprocal(values.lengths / values.lengths.mean()) ** (self.user_damping / 2)
        # In these units every penalty is 1.
        scaled = values.with_data(values.data * values.per_entry(damping)).to_scipy()[:, head]
        scaled = scaled[np.diff(scaled.indptr) > 0]
        scaled.data /= roots[scaled.indices]
        with pool.serial_blas(), stage("Fitting EASE"):
            precision = _precision_rows(scaled)

            def strongest(rows: slice) -> tuple[Array, ...]:
                block = precision(rows) * roots.astype(np.float32)
                own = np.arange(len(block)), np.arange(rows.start, rows.stop)
                diagonal, block[own] = block[own] / roots[rows], 0
                sizes, keep = np.abs(block), min(self.neighbors, len(head))
                floor = np.maximum(np.partition(sizes, -keep, axis=1)[:, [-keep]], np.finfo(np.float32).tiny)
                row, column = np.divmod(np.flatnonzero(sizes >= floor), len(head))
                weights = (-block[row, column] / roots[rows][row]).astype(np.float32)
                return diagonal, np.bincount(row, minlength=len(block)), column.astype(np.int32), weights

            spans = pool.even_spans(len(head), max(_BLOCK_ENTRIES // len(head), 16))
            diagonal, kept, columns, weights = map(
                np.concatenate, zip(*pool.results(strongest, spans), strict=True)
            )
        lengths = np.zeros(len(audiences), np.int64)
        lengths[head] = kept
        weights = (weights / np.maximum(diagonal, 1e-7)[columns]).astype(np.float32)
        self.learned.put_csr(
            "links", Csr(starts_of(lengths), head[columns], weights, (len(lengths), len(lengths)))
        )
        self.learned["modelled_items"] = np.array([len(head), np.count_nonzero(audiences)])

    def _head(self, audiences: Array, users: int) -> Array:
        fits = min(isqrt(int(memory_budget() * 0.7) // 4), _LARGEST_SIDE)
        count = min(int(np.count_nonzero(audiences)), self.max_items or len(audiences))
        if min(count, users) > fits:
            count = fits
        return np.sort(np.argsort(-audiences, kind="stable")[:count]).astype(np.int32)


def _precision_rows(matrix: Any) -> Callable[[slice], Array]:
    """Rows of (X'X + I)^-1. With fewer users than items, that is I - X'(XX' + I)^-1 X."""
    columns = matrix.T.tocsr()
    if matrix.shape[0] >= matrix.shape[1]:
        return _inverse_gram(columns, matrix).__getitem__
    inverse = _inverse_gram(matrix, columns)

    def rows_of(rows: slice) -> Array:
        block = np.ascontiguousarray(-(columns @ (columns[rows] @ inverse).T).T)
        block[np.arange(len(block)), np.arange(rows.start, rows.stop)] += 1
        return block

    return rows_of


def _inverse_gram(rows: Any, columns: Any) -> Array:
    """(rows @ columns + I)^-1, in one dense array from start to finish."""
    from scipy.linalg import lapack

    size = rows.shape[0]
    gram = np.zeros((size, size), np.float32)
    spans = pool.even_spans(size, max(_BLOCK_ENTRIES // size, 16))
    pool.run(lambda span: (rows[span] @ columns).toarray(out=gram[span]), spans)
    gram[np.diag_indices(size)] += 1
    factor, failed = lapack.spotrf(gram.T, overwrite_a=True, clean=False)
    if failed or not np.isfinite(factor.diagonal()).all():
        raise UserError("EASE's penalty is too small for these values. Raise model.regularization.")
    inverse: Array = lapack.spotri(factor, overwrite_c=True)[0].T
    for span in spans:  # LAPACK filled the lower triangle only.
        inverse[span, span] = np.tril(inverse[span, span]) + np.tril(inverse[span, span], -1).T
        inverse[span, span.stop :] = inverse[span.stop :, span].T
    return inverse
