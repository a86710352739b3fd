"""What every model has in common."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, PositiveFloat

from tastemaker.arrays import Array, Mask
from tastemaker.errors import UserError
from tastemaker.kernels.csr import Csr
from tastemaker.kernels.selection import Ranked
from tastemaker.models import signals
from tastemaker.models.likes import Likes, Training
from tastemaker.models.matrices import checked_csr
from tastemaker.models.neighbors import Similarity
from tastemaker.models.scorers import DenseScorer, Scorer, SparseScorer
from tastemaker.section import Section


class Reasons(NamedTuple):
    """Contributions to one score, each from the item or the user with that number."""

    kind: Literal["item", "user", "popularity"]
    numbers: Array
    contributions: Array


class Learned(dict[str, Array]):
    """The arrays that a fitted model consists of."""

    def __missing__(self, name: str) -> Array:
        raise UserError("This model is not fitted yet. Call fit(matrix), or pass it to tastemaker.train().")

    def put_csr(self, name: str, matrix: Csr) -> None:
        self.update({f"{name}.{part}": np.asarray(value) for part, value in matrix._asdict().items()})

    def csr(self, name: str) -> Csr:
        *parts, shape = (self[f"{name}.{part}"] for part in Csr._fields)
        return Csr(*parts, shape=tuple(shape.tolist()))  # type: ignore[misc]


class Model(Section):
    """Settings, and once fitted the arrays in `learned`. A score is `queries(likes)` through `scorer`."""

    name: ClassVar[str]
    personal: ClassVar[bool] = True

    compression: Literal["log", "binary", "none"] = "log"
    """How `train` evens out scores: on a log curve fitted to their spread, all to 1, or not at all."""
    trend: float = Field(0.5, ge=0, le=4)
    """Scores are multiplied by the item's trend to this power, so items that nobody wants now fade."""
    ctr: float = Field(0.0, ge=0, le=4)
    """Scores are multiplied by the item's smoothed click rate to this power. Needs impressions."""
    recent_days: PositiveFloat | None = None
    """The half-life of trends and popularity. Default: the span of the newest twentieth of the pairs."""
    history_days: PositiveFloat | None = None
    """The half-life of a pair within a user's history. Default: old and new count alike."""

    @cached_property
    def learned(self) -> Learned:
        return Learned()

    def fit(self, matrix: Any) -> Self:
        """Learn from a users-by-items matrix, taking its values as given."""
        values = self._accept(checked_csr(matrix))
        self._forget()
        self._require_some(values)
        self._fit(values, Training(Likes.undated(values)))
        return self

    def train(self, training: Training) -> Self:
        """Learn from an event log's likes, fitting the compression and the item signals too."""
        likes = training.likes
        self._forget()
        self._require_some(likes.matrix)
        if self.compression == "log":
            self.learned["log_curve"] = signals.log_curve(likes.matrix.data)
        weights = np.ones(likes.matrix.shape[1])
        if self.trend and likes.as_of is not None:
            weights *= signals.trend(likes, self.recent_days or signals.recent_days(likes)) ** self.trend
        if self.ctr and training.impressions is not None:
            weights *= signals.click_rate_lift(training.impressions) ** self.ctr
        self.learned["item_weights"] = weights.astype(np.float32)
        self._fit(self.values(likes), training)
        return self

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

    def explain(self, likes: Likes, item: int) -> Reasons:
        """Split one user's score for an item. This version holds wherever queries are linear in the history."""
        queries = self.queries(
            replace(likes, matrix=likes.matrix.entries_apart(), users=None, unchanged=False)
        )
        return Reasons("item", likes.matrix.indices, self.scorer.column(queries, item))

    def item_similarity(self, everyone: Callable[[], Likes]) -> Similarity:
        return Similarity.cosine_of_rows(self.values(everyone()).transposed())

    def user_similarity(self, everyone: Callable[[], Likes]) -> Similarity:
        return Similarity.cosine_of_rows(self.values(everyone()))

    def unfitted(self) -> Self:
        return type(self)(**self.model_dump(exclude_unset=True))

    @cached_property
    def scorer(self) -> Scorer:
        return self._scorer(self.learned.get("item_weights"))

    @abstractmethod
    def queries(self, likes: Likes) -> Any:
        """One row for each user, from that user's history alone."""

    @abstractmethod
    def _fit(self, values: Csr, training: Training) -> None: ...

    @abstractmethod
    def _scorer(self, item_weights: Array | None) -> Scorer: ...

    def _accept(self, matrix: Csr) -> Csr:
        if (matrix.data < 0).any():
            raise UserError(
                f"The matrix holds negative values, which {self.name} cannot learn from. Drop them."
            )
        return matrix.keep(matrix.data > 0)

    def _forget(self) -> None:
        for cached in self.__dict__.keys() - type(self).model_fields.keys():
            del self.__dict__[cached]

    @staticmethod
    def _require_some(values: Csr) -> None:
        if len(values.data) == 0:
            raise UserError("There is nothing to learn from: no user has a positive score for any item.")


class FactorModel(Model):
    """Scores are `user_factors @ item_factors.T`. The stored user factors are a cache of `_fold_in`."""

    @property
    def user_factors(self) -> Array:
        return self.learned["user_factors"]

    @property
    def item_factors(self) -> Array:
        return self.learned["item_factors"]

    def queries(self, likes: Likes) -> Array:
        return self.user_factors[likes.users] if likes.unchanged else self._fold_in(self.values(likes))

    def item_similarity(self, everyone: Callable[[], Likes]) -> Similarity:
        return Similarity.cosine_of_factors(self.item_factors)

    def user_similarity(self, everyone: Callable[[], Likes]) -> Similarity:
        return Similarity.cosine_of_factors(self.user_factors)

    def _scorer(self, item_weights: Array | None) -> Scorer:
        return DenseScorer(self.item_factors, item_weights)

    @abstractmethod
    def _fold_in(self, values: Csr) -> Array: ...


class ItemModel(Model):
    """Scores are the history times an item-by-item matrix."""

    @cached_property
    def links(self) -> Csr:
        """Row i holds what liking item i adds to other items' scores."""
        return self.learned.csr("links")

    def queries(self, likes: Likes) -> Csr:
        return self.values(likes)

    def item_similarity(self, everyone: Callable[[], Likes]) -> Similarity:
        return Similarity(Csr.identity(self.links.shape[0]), SparseScorer(self.links))

    def _scorer(self, item_weights: Array | None) -> Scorer:
        return SparseScorer(self.links, item_weights)
