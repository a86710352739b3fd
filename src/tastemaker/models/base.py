"""What every model has in common."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, Self

from pydantic import PositiveFloat

from tastemaker.arrays import Array, Mask
from tastemaker.errors import UserError
from tastemaker.kernels.csr import Csr
from tastemaker.kernels.selection import Ranked
from tastemaker.models.learned import Learned
from tastemaker.models.likes import Likes, Training
from tastemaker.models.matrices import checked_csr
from tastemaker.models.neighbors import Similarity
from tastemaker.section import Section

Everyone = Callable[[], Likes]
"""Gives all users' likes, which only some models need in order to compare users or items."""


class Reasons(NamedTuple):
    """Contributions to one score, each from the item or the user with that number."""

    model: str
    kind: Literal["item", "user", "popularity"]
    numbers: Array
    contributions: Array


class Model(Section):
    """Settings and, once fitted, the arrays in `learned`. A model scores a user from their history alone."""

    name: ClassVar[str]
    personal: ClassVar[bool] = True

    recent_days: PositiveFloat | None = None
    """The half-life of trends and popularity. Default: the span of the newest twentieth of the pairs."""

    @cached_property
    def learned(self) -> Learned:
        return Learned()

    def fit(self, matrix: Any) -> Self:
        """Learn from a users-by-items matrix, taking its values as given."""
        return self.train(Training(Likes.undated(self._accept(checked_csr(matrix))), as_given=True))

    def train(self, training: Training) -> Self:
        """Learn from an event log's likes, fitting the compression and the item signals too."""
        if len(training.likes.matrix.data) == 0:
            raise UserError("There is nothing to learn from: no user has a positive score for any item.")
        for cached in self.__dict__.keys() - type(self).model_fields.keys():
            del self.__dict__[cached]
        self._train(training)
        return self

    def unfitted(self, **changes: Any) -> Self:
        return type(self)(**{**self.model_dump(exclude_unset=True), **changes})

    def caveats(self) -> list[str]:
        """Where the fit had to fall short of the model's definition."""
        return []

    @abstractmethod
    def rank(self, likes: Likes, n: int, exclude: Csr | None = None, allowed: Mask | None = None) -> Ranked:
        """Each user's exact best items."""

    @abstractmethod
    def score_pairs(self, likes: Likes, pairs: Csr) -> Array:
        """The score of each entry of `pairs`, which has a row for each user."""

    @abstractmethod
    def explain(self, likes: Likes, item: int) -> list[Reasons]:
        """Split one user's score for an item into contributions."""

    @abstractmethod
    def item_similarity(self, everyone: Everyone) -> Similarity: ...

    @abstractmethod
    def user_similarity(self, everyone: Everyone) -> Similarity: ...

    @abstractmethod
    def _train(self, training: Training) -> None: ...

    def _accept(self, matrix: Csr) -> Csr:
        if (matrix.data < 0).any():
            raise UserError(f"The matrix holds negative values, which {self.name} cannot use. Drop them.")
        return matrix.keep(matrix.data > 0)
