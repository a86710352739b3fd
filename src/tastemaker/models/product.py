"""Models whose scores are one matrix product, which is every model but the blend."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from tastemaker.arrays import Array, Mask
from tastemaker.kernels.csr import Csr
from tastemaker.kernels.selection import Ranked
from tastemaker.models import signals
from tastemaker.models.base import Everyone, Model, Reasons
from tastemaker.models.likes import Likes, Shape, Training
from tastemaker.models.neighbors import Similarity
from tastemaker.models.scorers import DenseScorer, Scorer, SparseScorer

Ladders = dict[str, tuple[Any, ...]]
"""The values worth trying for each setting, in order, so that a search can step to a neighbour."""


class ProductModel(Model):
    """A score is `queries(likes)` through `scorer`, times a weight for the item."""

    repeats: ClassVar[bool] = False
    """Whether it scores only the user's own items."""

    compression: Literal["log", "binary", "none"] = "log"
    """How `train` evens out scores: on a log curve fitted to their spread, all to 1, or not at all."""
    history_days: PositiveFloat | None = None
    """The half-life of a pair within a user's history. Default: old and new count alike."""
    trend: float = Field(0.5, ge=0, le=4)
    """Scores are multiplied by the item's trend to this power, so items that nobody wants now fade."""
    ctr: float = Field(0.0, ge=0, le=4)
    """Likewise by its smoothed click rate, where the log has impressions."""
    audience: float = Field(0.0, ge=-1, le=1)
    """Likewise by its number of users. Below 0 favours the long tail."""
    balance: float = Field(0.0, ge=0, le=1)
    """Likewise by its users over its exposure in the model's own lists: a curb on items listed for all."""

    weight_ladders: ClassVar[Ladders] = {
        "trend": (0, 0.25, 0.5, 0.75, 1, 1.5, 2, 3),
        "balance": (0, 0.15, 0.3, 0.5),
        "ctr": (0, 0.25, 0.5, 1, 2),
        "audience": (-0.5, -0.3, -0.2, -0.1, -0.05, 0, 0.05, 0.1, 0.2, 0.3, 0.5),
    }

    def ladders(self, shape: Shape) -> Ladders:
        """The settings that need a new fit, most influential first."""
        return {}

    def cost(self, shape: Shape) -> float:
        """The work of one fit, in units of about a second of one core. An estimate that uses no clock."""
        return shape.pairs * 1e-7

    def ranking_cost(self, shape: Shape) -> float:
        """The work of one user's list, in the same units."""
        return 2.5e-5 + shape.items * 1e-9

    def balancing_cost(self, shape: Shape) -> float:
        return (
            1.5 * self.ranking_cost(shape) * min(shape.users, signals.EXPOSURE_USERS) if self.balance else 0
        )

    def reweighted(self, training: Training, **powers: float) -> Self:
        """The same fit under other item weights."""
        other = self.unfitted(**powers)
        other.learned.update(self.learned)
        other.learned["item_weights"] = other._item_weights(training)
        return other

    def values(self, likes: Likes) -> Csr:
        """The likes as this model counts them."""
        values = likes.matrix.data
        if self.compression == "binary":
            values = np.ones_like(values)
        elif "log_curve" in self.learned:
            values = signals.on_log_curve(values, self.learned["log_curve"])
        if self.history_days:
            # The floor keeps a user who has been away personal.
            values = values * (0.1 + 0.9 * likes.freshness(self.history_days))
        return likes.matrix.with_data(values)

    def rank(self, likes: Likes, n: int, exclude: Csr | None = None, allowed: Mask | None = None) -> Ranked:
        return self.scorer.top_n(self.queries(likes), n, exclude, allowed)

    def score_pairs(self, likes: Likes, pairs: Csr) -> Array:
        return self.scorer.pairs(self.queries(likes), pairs)

    def explain(self, likes: Likes, item: int) -> list[Reasons]:
        """This version holds wherever the query is a sum over the history."""
        apart = replace(likes, matrix=likes.matrix.entries_apart(), users=None, unchanged=False)
        return [
            Reasons(self.name, "item", likes.matrix.indices, self.scorer.column(self.queries(apart), item))
        ]

    def item_similarity(self, everyone: Everyone) -> Similarity:
        return Similarity.cosine_of_rows(self.values(everyone()).transposed())

    def user_similarity(self, everyone: Everyone) -> Similarity:
        return Similarity.cosine_of_rows(self.values(everyone()))

    @cached_property
    def scorer(self) -> Scorer:
        return self._scorer(self.learned["item_weights"])

    @abstractmethod
    def queries(self, likes: Likes) -> Any: ...

    @abstractmethod
    def _fit(self, values: Csr, training: Training) -> None: ...

    @abstractmethod
    def _scorer(self, item_weights: Array) -> Scorer: ...

    def _train(self, training: Training) -> None:
        self.train_by(lambda: self._fit(self.values(training.likes), training), training)

    def train_by(self, fit: Callable[[], None], training: Training) -> None:
        """Learn the compression, then have `fit` fill `learned`, here or on a cluster, then weigh items."""
        if self.compression == "log" and not training.as_given:
            self.learned["log_curve"] = signals.log_curve(training.likes.matrix.data)
        fit()
        self.learned["item_weights"] = self._item_weights(training)

    def _item_weights(self, training: Training) -> Array:
        likes = training.likes
        weights = np.ones(likes.matrix.shape[1])
        if self.trend and likes.as_of is not None:
            weights *= signals.trend(likes, self.recent_days or signals.recent_days(likes)) ** self.trend
        if self.ctr and training.impressions is not None:
            weights *= signals.click_rate_lift(training.impressions) ** self.ctr
        if self.audience:
            weights *= ((likes.audiences + 1) / (likes.audiences.mean() + 1)) ** self.audience
        if self.balance:
            if "neglect" not in self.learned:
                self.learned["neglect"] = signals.neglect(likes, self._unweighted_lists)
            weights *= self.learned["neglect"] ** self.balance
        return weights.astype(np.float32)

    def _unweighted_lists(self, likes: Likes, n: int) -> Ranked:
        scorer = self._scorer(np.ones(likes.matrix.shape[1], np.float32))
        return scorer.top_n(self.queries(likes), n, None if self.repeats else likes.matrix)


class FactorModel(ProductModel):
    """Scores are `user_factors @ item_factors.T`. The stored user factors are a cache of `_fold_in`."""

    factors: int = Field(64, ge=1, le=512)

    @property
    def user_factors(self) -> Array:
        return self.learned["user_factors"]

    @property
    def item_factors(self) -> Array:
        return self.learned["item_factors"]

    def ranking_cost(self, shape: Shape) -> float:
        return 2e-5 + shape.items * self.factors * 1e-11

    def queries(self, likes: Likes) -> Array:
        return self.user_factors[likes.users] if likes.unchanged else self._fold_in(self.values(likes))

    def item_similarity(self, everyone: Everyone) -> Similarity:
        return Similarity.cosine_of_factors(self.item_factors)

    def user_similarity(self, everyone: Everyone) -> Similarity:
        return Similarity.cosine_of_factors(self.user_factors)

    def _scorer(self, item_weights: Array) -> Scorer:
        return DenseScorer(self.item_factors, item_weights)

    @abstractmethod
    def _fold_in(self, values: Csr) -> Array: ...


class ItemModel(ProductModel):
    """Scores are the history times an item-by-item matrix."""

    neighbors: PositiveInt

    @cached_property
    def links(self) -> Csr:
        """Row i holds what liking item i adds to other items' scores."""
        return self.learned.csr("links")

    def cost(self, shape: Shape) -> float:
        return super().cost(shape) + shape.item_links * 3e-9 + shape.items * 2e-5

    def ranking_cost(self, shape: Shape) -> float:
        return super().ranking_cost(shape) + shape.pairs / shape.users * self.neighbors * 6e-10

    def queries(self, likes: Likes) -> Csr:
        return self.values(likes)

    def item_similarity(self, everyone: Everyone) -> Similarity:
        return Similarity(Csr.identity(self.links.shape[0]), SparseScorer(self.links))

    def _scorer(self, item_weights: Array) -> Scorer:
        return SparseScorer(self.links, item_weights)
