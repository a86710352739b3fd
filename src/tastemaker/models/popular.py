"""The same list for everyone."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from tastemaker.arrays import Array
from tastemaker.kernels.csr import Csr
from tastemaker.models import signals
from tastemaker.models.base import Reasons
from tastemaker.models.likes import Likes, Training
from tastemaker.models.product import Ladders, ProductModel
from tastemaker.models.scorers import DenseScorer, Scorer


class Popular(ProductModel):
    """An item's score is its number of distinct users, recent ones counting more."""

    name: ClassVar[str] = "popular"
    personal: ClassVar[bool] = False

    recency: bool = True
    """False counts every user once, however long ago."""
    trend: float = Field(0.0, ge=0, le=4)

    weight_ladders: ClassVar[Ladders] = {key: ProductModel.weight_ladders[key] for key in ("trend", "ctr")}

    @property
    def popularity(self) -> Array:
        return self.learned["popularity"]

    def queries(self, likes: Likes) -> Array:
        return np.ones((len(likes), 1), np.float32)

    def explain(self, likes: Likes, item: int) -> list[Reasons]:
        return [Reasons(self.name, "popularity", np.array([item]), self.scorer.column(np.ones((1, 1)), item))]

    def _fit(self, values: Csr, training: Training) -> None:
        likes, users = training.likes, training.likes.audiences
        if self.recency and likes.as_of is not None:
            recent = likes.recent_users(self.recent_days or signals.recent_days(likes))
            users = recent + 1e-6 * users  # All-time counts order the items that have gone quiet.
        self.learned["popularity"] = users.astype(np.float32)

    def _scorer(self, item_weights: Array) -> Scorer:
        return DenseScorer(self.popularity[:, None], item_weights)
