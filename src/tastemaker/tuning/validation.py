"""A cut of the training events on which candidates are compared."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tastemaker.arrays import Array
from tastemaker.data.events import Events
from tastemaker.data.interactions import Interactions
from tastemaker.errors import UserError
from tastemaker.evaluation.metrics import accuracy, contains
from tastemaker.evaluation.splits import Split, random_split, time_split
from tastemaker.evaluation.targets import Targets, targets_of
from tastemaker.kernels.csr import Csr
from tastemaker.models.base import Model
from tastemaker.models.likes import Likes, Shape, Training
from tastemaker.recommender.audience import Audience

DEPTH = 50
"""Candidates are judged by NDCG at this depth, which is steadier than at a usual list's length."""
FEWEST_USERS = 40

_MOST_PAIRS = 1_500_000
_FEWEST_FORWARD_USERS = 150


@dataclass(frozen=True)
class Validation:
    training: Training
    likes: Likes
    hidden: Csr
    targets: Targets
    description: str
    user_share: float

    @classmethod
    def cut(cls, events: Events, whole: Shape, hide_seen: bool | None) -> "Validation | None":
        """By time, if enough users come back to judge by; else at random. None if even that is too little."""
        if whole.users < FEWEST_USERS or whole.pairs < 10 * FEWEST_USERS:
            return None
        user_share = min(_MOST_PAIRS / whole.pairs, 1)
        if user_share < 1:
            events = events.where(f"hash(concat('sample', user_id)) < {int(user_share * (2**64 - 1))}")
        events = events.cached()
        held_share = 0.1 if whole.pairs > 200_000 else 0.15
        most_users = int(np.clip(whole.pairs // 60, 3000, 12_000))

        def on(split: Split, forward: bool) -> "Validation":
            data = _with_rule(split.train.interactions(), hide_seen)
            # A random cut has no future, so it can say nothing about trends. They keep their defaults.
            data = data if forward else replace(data, as_of=None)
            targets = targets_of(split.test, data, repeats=True, max_users=most_users)
            audience = Audience.known(data, targets.users)
            likes, hidden = audience.likes(data), audience.hidden(None)
            return cls(Training.of(data), likes, hidden, targets, split.description, user_share)

        if events.has_times and events.as_of is not None:
            with suppress(UserError):  # Times that cannot split the log.
                validation = on(time_split(events, share=held_share), forward=True)
                if len(validation.likes) >= _FEWEST_FORWARD_USERS:
                    return validation
        validation = on(random_split(events, held_share), forward=False)
        return validation if len(validation.likes) >= FEWEST_USERS else None

    @cached_property
    def shape(self) -> Shape:
        return Shape.of(self.training.likes)

    @property
    def forward(self) -> bool:
        return self.training.likes.as_of is not None

    @cached_property
    def has_repeats(self) -> bool:
        relevant = self.targets.relevant
        return bool(
            contains(
                self.likes.matrix, relevant.per_entry(np.arange(len(self.likes))), relevant.indices
            ).any()
        )

    def judge(self, model: Model) -> Array:
        """Each user's NDCG."""
        return self.judge_lists(model.rank(self.likes, DEPTH, self.hidden).indices)

    def judge_lists(self, lists: Array) -> Array:
        return accuracy(lists, self.targets.relevant, self.targets.counts).ndcg


def improves(new: Array, old: Array, errors: float = 0.5) -> bool:
    """Whether the mean gain over the same users exceeds this many standard errors."""
    gains = new - old
    return bool(gains.mean() > errors * gains.std() / np.sqrt(len(gains)))


def _with_rule(data: Interactions, hide_seen: bool | None) -> Interactions:
    if hide_seen is None:
        return data
    return replace(
        data, histories=replace(data.histories, hidden=np.full(len(data.histories.items), hide_seen))
    )
