"""The two half-steps of ALS, on the thread pool."""

from dataclasses import dataclass, field

import numpy as np

from tastemaker.arrays import Array, Floats
from tastemaker.errors import UserError
from tastemaker.kernels import pool
from tastemaker.kernels.csr import Csr
from tastemaker.kernels.least_squares import Accuracy, solve_rows
from tastemaker.kernels.memory import aligned_zeros, padded_width
from tastemaker.kernels.rotation import rotate

ROUGH = Accuracy(reduction=1.0, steps=12, long_step=0.1, stretch=1.4)
"""Enough while the other side is still going to move."""
CONVERGED = Accuracy(reduction=1e-4, steps=400)

_TASK_ENTRIES = 130_000
_ROW_COST = 12
_ROTATION_ROWS = 8192


@dataclass(frozen=True)
class Objective:
    alpha: float | None
    """None fits the observed values only."""
    regularization: float
    frequency_scaling: float

    def penalties(self, matrix: Csr) -> Array:
        if not self.frequency_scaling:
            return np.full(matrix.shape[0], self.regularization, np.float32)
        return self.regularization * self.confidences(matrix) ** self.frequency_scaling

    def confidences(self, matrix: Csr) -> Array:
        """Each row's total, over observed and unobserved pairs."""
        if self.alpha is None:
            return np.maximum(matrix.lengths, 1)
        return matrix.shape[1] + self.alpha * matrix.row_sums()

    def weights_and_targets(self, values: Array) -> tuple[Array, Array]:
        """An entry adds weight * y y' to its row's matrix, and target * y to the right side."""
        if self.alpha is None:
            return np.ones(len(values)), values
        return self.alpha * values, 1 + self.alpha * values

    def at_zero(self, matrix: Csr) -> float:
        """The objective when every factor is zero."""
        if self.alpha is None:
            return float(np.square(matrix.data, dtype=np.float64).sum())
        return len(matrix.data) + self.alpha * float(matrix.data.sum(dtype=np.float64))


@dataclass
class Side:
    """The users or the items: their rows of the matrix, and their factors."""

    matrix: Csr
    objective: Objective
    rank: int
    factors: Floats = field(init=False)
    gram: Array = field(init=False)
    penalty: float = 0.0
    """This side's part of the regularisation term."""

    def __post_init__(self) -> None:
        self.factors = aligned_zeros((self.matrix.shape[0], padded_width(self.rank)))
        self.penalties = self.objective.penalties(self.matrix)
        work_before = self.matrix.indptr + _ROW_COST * np.arange(self.matrix.shape[0] + 1)
        self.spans = pool.weighted_spans(work_before, _TASK_ENTRIES)

    def randomise(self, seed: int) -> None:
        def fill(rows: slice) -> Array:
            self.factors[rows, : self.rank] = starting_factors(seed, rows, self.rank)
            return _gram(self.factors[rows])

        self.gram = sum(pool.results(fill, self.spans), np.zeros(()))

    def solve(self, rows: slice, fixed: Floats, spectrum: Floats, accuracy: Accuracy) -> tuple[float, float]:
        starts, (_, columns, values, _) = self.matrix.indptr[rows.start : rows.stop + 1], self.matrix
        alpha, penalties = self.objective.alpha, self.penalties[rows]
        return solve_rows(
            starts, columns, values, alpha, fixed, spectrum, penalties, self.factors[rows], accuracy
        )


def starting_factors(seed: int, rows: slice, rank: int) -> Floats:
    """A row's values depend on its number alone, however the rows are shared out."""
    draws = (rank + 1) // 2  # Each gives two floats.
    stream = np.random.Generator(np.random.PCG64(seed).advance(rows.start * draws))
    noise = stream.random((rows.stop - rows.start, 2 * draws), np.float32)[:, :rank]
    return (noise - np.float32(0.5)) * np.float32(rank**-0.5)


def half_step(side: Side, fixed: Side, accuracy: Accuracy) -> tuple[float, Floats]:
    """Solve `side` against `fixed`. Returns the change in the objective from zero factors, and the spectrum.

    Both sides are rotated alike, which changes no score and no penalty.
    """
    spectrum = np.zeros(side.factors.shape[1], np.float32)
    rotation = None
    if side.objective.alpha is not None:
        rotation = principal_axes(fixed.gram[: fixed.rank, : fixed.rank], spectrum)
        spans = pool.even_spans(len(fixed.factors), _ROTATION_ROWS)
        pool.run(lambda rows: rotate(fixed.factors[rows], rotation), spans)
        fixed.gram = np.diag(spectrum.astype(np.float64))

    def solve(rows: slice) -> tuple[float, float, Array]:
        if accuracy is CONVERGED:
            side.factors[rows] = 0  # Exactly as a history is folded in later.
        elif rotation is not None:
            rotate(side.factors[rows], rotation)
        return *side.solve(rows, fixed.factors, spectrum, accuracy), _gram(side.factors[rows])

    change, side.penalty, side.gram = fixed.penalty, 0.0, np.zeros(())
    for objective, penalty, gram in pool.results(solve, side.spans):
        change += objective
        side.penalty += penalty
        side.gram = side.gram + gram
    refuse_overflow(change, side.gram)
    return change, spectrum


def refuse_overflow(change: float, gram: Array) -> None:
    if not np.isfinite([change, gram.sum()]).all():
        raise UserError("ALS overflowed: the values are too far apart. Lower alpha, or take their logarithm.")


def principal_axes(gram: Array, spectrum: Floats) -> Floats:
    """The rotation that makes a side's Gram matrix diagonal. Writes that diagonal into `spectrum`."""
    values, vectors = np.linalg.eigh(gram)
    # Below this, an eigenvalue is float32's rounding noise, and may even be negative.
    spectrum[: len(gram)] = np.maximum(values[::-1], values[-1] * 1e-7)
    rotation = aligned_zeros((len(spectrum), len(spectrum)))
    rotation[: len(gram), : len(gram)] = vectors[:, ::-1]
    return rotation


def _gram(factors: Floats) -> Array:
    with np.errstate(all="ignore"):
        return (factors.T @ factors).astype(np.float64)
