"""Lists for a batch of users or items, as numbers. Every interface comes through here."""

from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np

from tastemaker.arrays import Array, Mask
from tastemaker.errors import UserError
from tastemaker.kernels.csr import Csr
from tastemaker.kernels.selection import Ranked
from tastemaker.models.base import Model
from tastemaker.models.likes import Likes, Training
from tastemaker.models.neighbors import Similarity, themselves
from tastemaker.models.popular import Popular
from tastemaker.recommender.audience import Audience
from tastemaker.recommender.chain import Chain, Link, Ranker
from tastemaker.recommender.lists import Lists
from tastemaker.recommender.plan import Plan
from tastemaker.store.snapshot import Snapshot

POPULAR, CATALOG, PINNED, NEW, CONTENT = range(5)


@dataclass(frozen=True)
class Ranking:
    """The chain is: pins, the model, popular items, and last the items that nobody has liked."""

    snapshot: Snapshot

    @property
    def model(self) -> Model:
        return self.snapshot.models["model"]

    @property
    def popular(self) -> Popular:
        return cast(Popular, self.snapshot.models["popular"])

    @cached_property
    def sources(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(["popular", "catalog", "pinned", "new", "content", self.model.name]))

    @cached_property
    def model_source(self) -> int:
        return self.sources.index(self.model.name)

    def personal(self, audience: Audience, n: int, plan: Plan) -> Lists:
        likes = audience.likes(self.snapshot.data)
        has_likes = likes.matrix.lengths > 0
        links = [
            Link(self.model_source, _ranker(self.model, likes), has_likes if self.model.personal else None),
            Link(POPULAR, self._by_popularity),
        ]
        newcomers = Link(NEW, self._new_items(likes), has_likes) if plan.new_item_share else None
        return self._finished(Chain(links, plan, audience.hidden(plan.hide_seen), PINNED, newcomers), n)

    def similar(self, items: Array, n: int, plan: Plan) -> Lists:
        """An item of -1 is unknown, and gets the popular list."""

        def alike(similarity: Similarity) -> Ranker:
            return lambda rows, n, exclude, allowed: similarity.nearest(items[rows], n, exclude, allowed)

        links = [
            Link(self.model_source, alike(self.item_similarity), items >= 0),
            Link(POPULAR, self._by_popularity),
        ]
        if self._content_similarity:
            links.insert(1, Link(CONTENT, alike(self._content_similarity), items >= 0))
        return self._finished(Chain(links, plan, themselves(items, len(self.snapshot.data.items))), n)

    @cached_property
    def everyone(self) -> Likes:
        return Training.of(self.snapshot.data).likes

    @cached_property
    def item_similarity(self) -> Similarity:
        return self.model.item_similarity(lambda: self.everyone)

    @cached_property
    def _content_similarity(self) -> Similarity | None:
        content = self.snapshot.models.get("content")
        return content.item_similarity(lambda: self.everyone) if content else None

    @cached_property
    def user_similarity(self) -> Similarity:
        return self.model.user_similarity(lambda: self.everyone)

    @cached_property
    def unliked(self) -> Mask:
        return self.popular.popularity == 0  # type: ignore[no-any-return]

    def _finished(self, chain: Chain, n: int) -> Lists:
        lists = chain.lists(min(n, len(self.unliked)))
        if self._some_unliked:
            lists.sources[(lists.sources == POPULAR) & (lists.scores == 0)] = CATALOG
        return lists

    @cached_property
    def _some_unliked(self) -> bool:
        return bool(self.unliked.any())

    def _by_popularity(self, rows: Array, n: int, exclude: Csr, allowed: Mask | None) -> Ranked:
        return self.popular.scorer.top_n(np.ones((len(rows), 1), np.float32), n, exclude, allowed)

    def _new_items(self, likes: Likes) -> Ranker:
        if "content" not in self.snapshot.models:
            raise UserError(
                "new_item_share must be above 0 at training too: set it in [rules] and train again."
            )
        rank = _ranker(self.snapshot.models["content"], likes)
        return lambda rows, n, exclude, allowed: rank(
            rows, n, exclude, self.unliked if allowed is None else allowed & self.unliked
        )


def _ranker(model: Model, likes: Likes) -> Ranker:
    return lambda rows, n, exclude, allowed: model.rank(likes.take(rows), n, exclude, allowed)
