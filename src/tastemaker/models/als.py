"""Alternating least squares."""

from functools import cached_property
from typing import ClassVar

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from tastemaker.arrays import Array, Floats
from tastemaker.kernels import pool
from tastemaker.kernels.csr import Csr
from tastemaker.models.alternation import CONVERGED, ROUGH, Objective, Side, basis_of, half_step
from tastemaker.models.base import Reasons
from tastemaker.models.likes import Likes, Shape, Training
from tastemaker.models.product import FactorModel, Ladders
from tastemaker.progress import stage


class ALS(FactorModel):
    """Matrix factorisation. With x a user's factors and y an item's, it minimises

        sum over all pairs of c * (t - x.y)^2  +  sum over users and items of penalty * |factors|^2

    A pair with value r has target t = 1 and confidence c = 1 + alpha * r; every other pair has t = 0 and
    c = 1. With `implicit=False` only observed pairs count, with t = r and c = 1. A row's penalty is
    `regularization * (the row's total confidence) ** frequency_scaling`.

    `losses` holds that sum after each iteration, as a share of what all-zero factors give.
    """

    name: ClassVar[str] = "als"

    implicit: bool = True
    alpha: NonNegativeFloat | None = None
    """Default: higher the sparser the matrix is."""
    regularization: PositiveFloat | None = None
    """Default: chosen from the size and the scale of the matrix."""
    relative_regularization: PositiveFloat = 1.0
    """Multiplies that default, so that a tuned penalty still fits when the data grows."""
    frequency_scaling: float = Field(0.0, ge=0, le=1)
    iterations: PositiveInt = 15
    loss_threshold: NonNegativeFloat = 0.0
    """Stop once the loss is under this."""
    tolerance: NonNegativeFloat = 1e-4
    """Stop once an iteration lowers the loss by less than this share."""
    seed: NonNegativeInt = 0

    @property
    def losses(self) -> list[float]:
        return list(self.learned["losses"].tolist())

    @cached_property
    def objective(self) -> Objective:
        alpha, regularization = self.learned["objective"].tolist()
        return Objective(alpha if self.implicit else None, regularization, self.frequency_scaling)

    def ladders(self, shape: Shape) -> Ladders:
        usual = _usual_alpha(shape.users, shape.items, shape.pairs)
        return {
            "factors": (16, 32, 64, 128, 256, 512),
            "relative_regularization": (0.15, 0.3, 0.6, 1, 1.6, 2.5, 4, 6),
            "alpha": (
                round(usual / 6, 1),
                round(usual / 2.5, 1),
                None,
                round(usual * 2.5, 1),
                round(usual * 6, 1),
            ),
        }

    def cost(self, shape: Shape) -> float:
        rows, eigenvectors = shape.users + shape.items, self.factors**2 * 1.5e-9
        return (
            self.iterations
            * self.factors
            * (shape.pairs * 6e-10 + rows * self.factors * 7e-11 + eigenvectors)
        )

    def explain(self, likes: Likes, item: int) -> list[Reasons]:
        """With A a user's normal matrix, their factors are the sum of A^-1 * target * y over the history."""
        values = self.values(likes)
        liked = self.item_factors[values.indices].astype(np.float64)
        weights, targets = self.objective.weights_and_targets(values.data)
        diagonal = self.learned["spectrum"] + self.objective.penalties(values)[0]
        pulls = np.linalg.solve(np.diag(diagonal) + (liked.T * weights) @ liked, liked.T * targets)
        return [Reasons(self.name, "item", values.indices, self.scorer.column(pulls.T, item))]

    def _fit(self, values: Csr, training: Training) -> None:
        active = (int(np.count_nonzero(counts)) for counts in (values.lengths, values.column_counts()))
        typical = float(np.abs(values.data).mean(dtype=np.float64))
        self.choose_objective(typical or 1.0, len(values.data), *active)
        users, items = (Side(rows, self.objective, self.factors) for rows in (values, values.transposed()))
        at_zero = max(self.objective.at_zero(values), 1e-300)
        losses: list[float] = []
        with pool.serial_blas(), stage("Fitting ALS", self.iterations) as advance:
            users.randomise(self.seed)
            last = False
            while not last:
                change, _ = half_step(items, users, ROUGH)
                last = self.is_done([*losses, 1 + change / at_zero])
                change, spectrum = half_step(users, items, CONVERGED if last else ROUGH)
                losses.append(max(1 + change / at_zero, 0.0))
                advance(1)
        self.learned.update(
            user_factors=np.ascontiguousarray(users.factors[:, : self.factors]),
            item_factors=np.ascontiguousarray(items.factors[:, : self.factors]),
            spectrum=spectrum,
            losses=np.array(losses),
        )

    def is_done(self, losses: list[float]) -> bool:
        """Asked half-way through an iteration, so that the last one can end with the converged solve."""
        settled = len(losses) > 3 and 0 <= 2 * (losses[-2] - losses[-1]) < self.tolerance * losses[-2]
        return len(losses) == self.iterations or 0 < self.loss_threshold > losses[-1] or settled

    def choose_objective(self, typical: float, pairs: int, users: int, items: int) -> None:
        """From the mean size of a value, and how many pairs, users and items have one."""
        self.learned["objective"] = np.array(self._alpha_and_regularization(typical, pairs, users, items))

    def _alpha_and_regularization(
        self, typical: float, pairs: int, users: int, items: int
    ) -> tuple[float, float]:
        alpha = self.alpha
        if alpha is None:
            alpha = _usual_alpha(users, items, pairs) / typical
        if self.regularization is not None:
            return alpha, self.regularization
        # A penalty competes with the singular values of the weighted matrix, which grow like this.
        strength = (1 + alpha * typical if self.implicit else typical) * np.sqrt(
            pairs / np.sqrt(users * items)
        )
        total = np.sqrt(users * items) if self.implicit else pairs / np.sqrt(users * items)
        return alpha, float(0.65 * self.relative_regularization * strength / total**self.frequency_scaling)

    def _accept(self, matrix: Csr) -> Csr:
        return super()._accept(matrix) if self.implicit else matrix

    @cached_property
    def _basis(self) -> tuple[Array, Floats]:
        return basis_of(self.item_factors, self.learned["spectrum"])

    def _fold_in(self, values: Csr) -> Array:
        users = Side(values, self.objective, self.factors)
        pool.run(lambda rows: users.solve(rows, *self._basis, CONVERGED), users.spans)
        return users.factors[:, : self.factors]


def _usual_alpha(users: int, items: int, pairs: int) -> float:
    """For values that average 1. The sparser the matrix, the more the unobserved pairs must be outweighed."""
    return float(np.clip(0.6 * np.sqrt(users * items / pairs), 1, 30))
