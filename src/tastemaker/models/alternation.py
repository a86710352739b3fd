"""The two half-steps of ALS, on the thread pool."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tastemaker.arrays import Array, Floats
from tastemaker.errors import UserError
from tastemaker.kernels import pool
from tastemaker.kernels.csr import Csr
from tastemaker.kernels.least_squares import Accuracy, solve_rows
from tastemaker.kernels.memory import aligned_zeros, padded, round_up
from tastemaker.kernels.tall import PANEL, lower_gram, panels_of, rotate

ROUGH = Accuracy(reduction=1.0, steps=12, long_step=0.1, stretch=1.4)
"""Enough while the other side is still going to move."""
CONVERGED = Accuracy(reduction=1e-4, steps=400)

_TASK_ENTRIES = 130_000
_ROW_COST = 12
_ROTATION_ROWS = 8192
_HALVED_FROM = 2**19
"""Fewer floats than this stay in the cache as they are."""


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
    owed: Array | None = None
    """The rotation that the other side has had and these factors have not."""
    penalty: float = 0.0
    """This side's part of the regularisation term."""

    def __post_init__(self) -> None:
        self.factors = aligned_zeros((self.matrix.shape[0], round_up(self.rank, PANEL)))
        self.penalties = self.objective.penalties(self.matrix)
        work_before = self.matrix.indptr + _ROW_COST * np.arange(self.matrix.shape[0] + 1)
        self.spans = pool.weighted_spans(work_before, _TASK_ENTRIES)

    def randomise(self, seed: int) -> None:
        def fill(rows: slice) -> Array:
            self.factors[rows, : self.rank] = starting_factors(seed, rows, self.rank)
            return lower_gram(self.factors[rows], self.rank)

        self.gram = sum(pool.results(fill, self.spans), np.zeros((1, 1)))

    def rotated(self, rotation: Array, roughly: bool) -> Array:
        """The factors on new axes: a halved copy if that will do and pays, or else themselves."""
        halve = roughly and self.factors.size >= _HALVED_FROM
        result, panels = self._halved if halve else self.factors, panels_of(rotation)
        spans = pool.even_spans(len(result), _ROTATION_ROWS)
        pool.run(lambda rows: rotate(self.factors[rows], panels, result[rows]), spans)
        self.owed = rotation if halve else None
        return result

    @cached_property
    def _halved(self) -> Array:
        return aligned_zeros((len(self.factors), self.factors.shape[1] // 2), np.uint32)

    def solve(self, rows: slice, fixed: Array, spectrum: Floats, accuracy: Accuracy) -> tuple[float, float]:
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
    rotation, spectrum = principal_axes(fixed.gram, side.objective)
    basis = basis_of(fixed.rotated(rotation, accuracy is ROUGH), spectrum)
    panels = panels_of(rotation if side.owed is None else side.owed @ rotation)

    def solve(rows: slice) -> tuple[float, float, Array]:
        if accuracy is CONVERGED:
            side.factors[rows] = 0  # Exactly as a history is folded in later.
        elif side.objective.alpha is not None:
            rotate(side.factors[rows], panels, side.factors[rows])
        return *side.solve(rows, *basis, accuracy), lower_gram(side.factors[rows], side.rank)

    change, side.penalty, side.gram = fixed.penalty, 0.0, np.zeros(rotation.shape)
    for objective, penalty, gram in pool.results(solve, side.spans):
        change += objective
        side.penalty += penalty
        side.gram += gram
    refuse_overflow(change, side.gram)
    return change, spectrum


def basis_of(fixed: Array, spectrum: Floats) -> tuple[Array, Floats]:
    """The fixed side and its spectrum, as wide as `Side.solve` needs them."""
    return padded(fixed, PANEL) if fixed.dtype == np.float32 else fixed, padded(spectrum[None], PANEL)[0]


def refuse_overflow(change: float, gram: Array) -> None:
    if not np.isfinite([change, gram.sum()]).all():
        raise UserError("ALS overflowed: the values are too far apart. Lower alpha, or take their logarithm.")


class Axes(NamedTuple):
    """What makes the fixed side's Gram matrix diagonal, and that diagonal."""

    rotation: Floats
    spectrum: Floats


def principal_axes(gram: Array, objective: Objective) -> Axes:
    """Reads the lower triangle. With observed values only, the Gram matrix plays no part."""
    if objective.alpha is None:
        return Axes(np.eye(len(gram), dtype=np.float32), np.zeros(len(gram), np.float32))
    values, vectors = np.linalg.eigh(gram)
    # Below this, an eigenvalue is float32's rounding noise, and may even be negative.
    spectrum = np.maximum(values[::-1], values[-1] * 1e-7)
    return Axes(vectors[:, ::-1].astype(np.float32), spectrum.astype(np.float32))
