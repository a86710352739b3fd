"""Buy it again, watch it again."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from tastemaker.arrays import Array
from tastemaker.kernels.csr import Csr
from tastemaker.models import signals
from tastemaker.models.likes import Likes, Shape, Training
from tastemaker.models.product import Ladders, ProductModel
from tastemaker.models.scorers import Scorer, SparseScorer


class Repeat(ProductModel):
    """Ranks a user's own items by how often and how lately they came back. The pair's score breaks ties.

    Here `history_days` defaults to six times `recent_days`.
    """

    name: ClassVar[str] = "repeat"
    repeats: ClassVar[bool] = True

    frequency: float = Field(1.0, ge=0, le=2)
    """The power to which the number of visits is raised."""

    def ladders(self, shape: Shape) -> Ladders:
        return {"frequency": (0.25, 0.5, 1, 1.5)}

    def queries(self, likes: Likes) -> Csr:
        values = self.values(likes).data
        visits = (np.maximum(likes.counts, 1) - 1 + 2 * values / (1 + values)) ** self.frequency
        return likes.matrix.with_data(visits * (0.01 + likes.freshness(float(self.learned["half_life"][0]))))

    def _fit(self, values: Csr, training: Training) -> None:
        half_life = self.history_days or 6 * (self.recent_days or signals.recent_days(training.likes))
        self.learned["half_life"] = np.array([half_life])

    def _scorer(self, item_weights: Array) -> Scorer:
        return SparseScorer(Csr.identity(len(item_weights)), item_weights)
