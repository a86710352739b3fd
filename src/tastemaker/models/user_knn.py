"""What similar people like best."""

from functools import cached_property
from typing import ClassVar

import numpy as np
from pydantic import Field, PositiveInt

from tastemaker.arrays import Array
from tastemaker.kernels.csr import Csr
from tastemaker.models.approximate import SAMPLE, ApproximateSearch, strongest_first
from tastemaker.models.base import Reasons
from tastemaker.models.likes import Likes, Shape, Training
from tastemaker.models.neighbors import neighbor_table, themselves, unit_rows
from tastemaker.models.product import Ladders, ProductModel
from tastemaker.models.scorers import Scorer, SparseScorer

_MOST_EXACT_PRODUCTS = 1e11


class UserKNN(ProductModel):
    """A user's nearest neighbours by cosine, among all users, each vote for their own best items."""

    name: ClassVar[str] = "user-knn"

    voters: PositiveInt = 10
    votes: PositiveInt = 10
    """Items that each voter votes for."""
    weighted: bool = True
    """A vote counts as much as the voter's similarity. False gives one voter one vote."""
    approximate: bool | None = None
    """Whether the search for voters may miss some. Default: only where an exact one would take minutes."""
    neighbor_recall: float = Field(0.9, gt=0, le=1)
    """The share of the true voters that an approximate search must find."""

    def ladders(self, shape: Shape) -> Ladders:
        return {"voters": (10, 25, 50, 100, 200, 400), "votes": (10, 50, 1000)}

    def cost(self, shape: Shape) -> float:
        return 3 * super().cost(shape) + shape.user_links * 2e-9 + shape.users * 2e-5

    def caveats(self) -> list[str]:
        if "recall" not in self.learned:
            return []
        return [
            f"The search for voters was approximate. On a sample of up to {SAMPLE:,} users, its neighbour "
            f"recall was {self.learned['recall'][0]:.3f}. For an exact search, set model.approximate = false."
        ]

    def queries(self, likes: Likes) -> Csr:
        if likes.unchanged and likes.users is not None:
            voters = self._voters.take(likes.users)
        else:
            everyone = self._voters.shape[0]
            own = None if likes.users is None else themselves(likes.users, everyone)
            nearest = self._audiences.top_n(unit_rows(self.values(likes)), min(self.voters, everyone), own)
            voters = Csr.from_padded(*nearest, everyone)
        return voters if self.weighted else voters.with_data(np.ones_like(voters.data))

    def explain(self, likes: Likes, item: int) -> list[Reasons]:
        voters = self.queries(likes)
        return [Reasons(self.name, "user", voters.indices, self.scorer.column(voters.entries_apart(), item))]

    def _fit(self, values: Csr, training: Training) -> None:
        users = unit_rows(values)
        audiences = users.transposed()
        too_many = Shape.of(training.likes).user_links > _MOST_EXACT_PRODUCTS
        if too_many if self.approximate is None else self.approximate:
            audiences = strongest_first(audiences)
            search = ApproximateSearch(users, audiences, min(self.voters, users.shape[0]))
            voters, recall = search.table(self.neighbor_recall)
            self.learned["recall"] = np.array([recall])
        else:
            voters = neighbor_table(users, audiences, self.voters)
        self.learned.put_csr("audiences", audiences)
        self.learned.put_csr("voters", voters)
        self.learned.put_csr("ballots", self._ballots(values))

    def _ballots(self, values: Csr) -> Csr:
        """Each user's best items. Among equals, the one with more users wins."""
        by_audience = np.argsort(-values.column_counts(), kind="stable").astype(np.int32)
        places = np.argsort(by_audience).astype(np.int32)
        n_items = values.shape[1]
        renumber = SparseScorer(Csr.identity(n_items)._replace(indices=places))
        best = Csr.from_padded(*renumber.top_n(values, min(self.votes, int(values.lengths.max()))), n_items)
        return Csr(best.indptr, by_audience[best.indices], np.ones_like(best.data), best.shape)

    def _scorer(self, item_weights: Array) -> Scorer:
        return SparseScorer(self.learned.csr("ballots"), item_weights)

    @cached_property
    def _voters(self) -> Csr:
        return self.learned.csr("voters")

    @cached_property
    def _audiences(self) -> SparseScorer:
        return SparseScorer(self.learned.csr("audiences"))
