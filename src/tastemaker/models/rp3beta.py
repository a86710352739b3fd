"""A random walk from a user's items, through other users, to further items."""

from typing import ClassVar

from pydantic import Field, PositiveInt

from tastemaker.kernels.csr import Csr
from tastemaker.models.likes import Shape, Training
from tastemaker.models.neighbors import neighbor_table, reciprocal
from tastemaker.models.product import ItemModel, Ladders


class RP3beta(ItemModel):
    """The link from item i to j is  sum over users u of (P(i to u) * P(u to j))^alpha / (j's users)^beta."""

    name: ClassVar[str] = "rp3beta"

    alpha: float = Field(0.7, gt=0, le=2)
    beta: float = Field(0.3, ge=0, le=1)
    neighbors: PositiveInt = 200
    """Links kept for each item."""

    def ladders(self, shape: Shape) -> Ladders:
        return {
            "beta": (0, 0.15, 0.3, 0.45, 0.6),
            "alpha": (0.3, 0.5, 0.7, 1.0),
            "neighbors": (25, 70, 200, 500),
        }

    def _fit(self, values: Csr, training: Training) -> None:
        to_items = self._steps(values)
        damping = reciprocal(training.likes.audiences) ** self.beta
        to_items = to_items.with_data(to_items.data * damping[to_items.indices])
        self.learned.put_csr(
            "links", neighbor_table(self._steps(values.transposed()), to_items, self.neighbors)
        )

    def _steps(self, rows: Csr) -> Csr:
        return rows.with_data((rows.data * rows.per_entry(reciprocal(rows.row_sums()))) ** self.alpha)
