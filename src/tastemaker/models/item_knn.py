"""Items that the same people like."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt

from tastemaker.arrays import Array
from tastemaker.kernels.csr import Csr
from tastemaker.models.likes import Shape, Training
from tastemaker.models.neighbors import neighbor_table, reciprocal, row_norms
from tastemaker.models.product import ItemModel, Ladders


class ItemKNN(ItemModel):
    """An item's score is the sum, over the history, of value * similarity.

    Similarity is the cosine of two items' columns, times sqrt(n / (n + shrinkage)) for each item's n users.
    """

    name: ClassVar[str] = "item-knn"

    neighbors: PositiveInt = 100
    """Similar items kept for each item."""
    shrinkage: NonNegativeFloat = 10.0
    """Distrust of items with few users: one with this many counts at 71%."""
    weighting: Literal["cosine", "bm25"] = "cosine"
    """BM25 first saturates values and discounts users who like everything."""
    k1: float = Field(1.2, gt=0)
    b: float = Field(0.75, ge=0, le=1)

    def ladders(self, shape: Shape) -> Ladders:
        return {
            "weighting": ("cosine", "bm25"),
            "shrinkage": (0, 3, 10, 50, 300),
            "neighbors": (10, 30, 100, 300),
        }

    def _fit(self, values: Csr, training: Training) -> None:
        columns = values.transposed()
        if self.weighting == "bm25":
            columns = bm25(columns, self.k1, self.b, columns.row_sums())
        columns = self.shrunk(columns, row_norms(columns), columns.lengths)
        self.learned.put_csr("links", neighbor_table(columns, columns.transposed(), self.neighbors))

    def shrunk(self, columns: Csr, norms: Array, audiences: Array) -> Csr:
        """Items' columns, or some users' part of them, scaled so that their products are similarities."""
        trust = np.sqrt(audiences / np.maximum(audiences + self.shrinkage, 1))
        return columns.with_data(columns.data * columns.per_entry(trust * reciprocal(norms)))


def bm25(documents: Csr, k1: float, b: float, lengths: Array) -> Csr:
    """Okapi BM25 weights, with rows as documents of these `lengths`, and columns as terms."""
    holders = documents.column_counts()
    rarity = np.log1p((documents.shape[0] - holders + 0.5) / (holders + 0.5))
    damping = documents.per_entry(k1 * (1 - b + b * lengths / lengths.mean()))
    return documents.with_data(
        rarity[documents.indices] * documents.data * (k1 + 1) / (documents.data + damping)
    )
