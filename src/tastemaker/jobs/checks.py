"""Whether a new model may replace the current one, and how much the lists would change."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from tastemaker.arrays import Array, Indices
from tastemaker.data.histories import PAIR_COLUMNS, Histories
from tastemaker.errors import UserError
from tastemaker.jobs.summary import SAMPLE_LENGTH, sampled_users
from tastemaker.kernels.csr import starts_of
from tastemaker.recommender.audience import Audience
from tastemaker.recommender.recommender import Recommender
from tastemaker.store.settings import StoreSettings

_QUIZ_LENGTH = 20
_FEWEST_HITS = 30
"""With fewer, a drop by half could be chance."""


@dataclass(frozen=True)
class Comparison:
    objections: list[str] = field(default_factory=list)
    list_change: float | None = None
    """The share of the places in sampled users' top-10 lists that went to other items."""


class _Quiz(NamedTuple):
    """Some users' histories, each less one liked item that a model should find again."""

    users: Array
    histories: Histories
    answers: Array

    @classmethod
    def of(cls, recommender: Recommender) -> Self:
        users = sampled_users(recommender.data)
        histories = recommender.data.histories.take(users)
        liked = np.flatnonzero(histories.totals > 0)
        rows = histories.owners()[liked]
        _, first, counts = np.unique(rows, return_index=True, return_counts=True)
        withheld = liked[(first + np.random.default_rng(0).integers(counts))[counts > 1]]
        answers = np.full(len(users), -1)
        answers[histories.owners()[withheld]] = histories.items[withheld]
        items = histories.items.copy()
        items[withheld] = -1
        return cls(users, _renumbered(histories, items, histories.n_items), answers)

    def hits(self, recommender: Recommender) -> int:
        data, plan = recommender.data, recommender.plan()
        # Rules are left out: a sold-out item is no fault of the model.
        plain = replace(plan, tiers=[plan.tiers[0]._replace(factor=1.0, items=None)], pins=plan.pins[:0])
        plain = replace(plain, cap=None, hide_seen=True, new_item_share=0.0)
        length = min(_QUIZ_LENGTH, max(len(data.items) // 10, 1))
        lists = recommender.ranking.personal(Audience(self.histories, self.users, False), length, plain)
        return int(((lists.indices == self.answers[:, None]) & (lists.indices >= 0)).sum())


def require_finite(recommender: Recommender) -> None:
    for model in recommender.snapshot.models.values():
        for name, array in model.learned.items():
            # One NaN or infinity shows in the extremes, which need no copy of the array.
            if (
                array.dtype.kind == "f"
                and not np.isfinite([array.min(initial=0), array.max(initial=0)]).all()
            ):
                raise UserError(
                    f"The new model was not saved: its {name} are not finite. "
                    "Look for enormous scores, or raise model.regularization."
                )


def compare(old: Recommender, new: Recommender, limits: StoreSettings) -> Comparison:
    objections = [
        f"it has {after:,} {what}, and the current one has {before:,} (store.min_data_ratio)"
        for what, before, after in (
            ("users", len(old.data.users), len(new.data.users)),
            ("user-item pairs", len(old.data.histories.items), len(new.data.histories.items)),
        )
        if after < limits.min_data_ratio * before
    ]
    users = new.data.users.find_all(old.data.users.take(sampled_users(old.data)))
    items = new.data.items.find_all(old.data.items.ids)
    # Each kind of model remembers its training pairs to its own degree, so only like is compared with like.
    if not objections and old.model.name == new.model.name:
        objections += _quality_objections(old, new, users, items, limits.min_quality_ratio)
    return Comparison(objections, _list_change(old, new, users, items))


def _quality_objections(
    old: Recommender, new: Recommender, users: Indices, items: Indices, ratio: float
) -> list[str]:
    """Both answer the old model's quiz. If tastes have only moved on, the new one shines in its own."""
    quiz, own = _Quiz.of(old), _Quiz.of(new)
    histories = _renumbered(quiz.histories, items[quiz.histories.items], len(new.data.items))
    answers = np.where((quiz.answers >= 0) & (users >= 0), items[quiz.answers], -1)
    asked = np.count_nonzero(answers >= 0)
    before = quiz._replace(answers=np.where(answers >= 0, quiz.answers, -1)).hits(old)
    if before < _FEWEST_HITS or (after := _Quiz(users, histories, answers).hits(new)) >= ratio * before:
        return []
    if own.hits(new) * asked > before * np.count_nonzero(own.answers >= 0):
        return []
    return [
        f"its quality is far lower: of {asked:,} withheld likes it finds {after:,}, "
        f"and the current one finds {before:,} (store.min_quality_ratio)"
    ]


def _list_change(old: Recommender, new: Recommender, users: Indices, items: Indices) -> float | None:
    if not (stayed := users >= 0).any():
        return None
    before, after = (
        one.ranking.personal(Audience.known(one.data, rows[stayed]), SAMPLE_LENGTH, one.plan()).indices
        for one, rows in ((old, sampled_users(old.data)), (new, users))
    )
    kept = (after[:, :, None] == np.where(before >= 0, items[before], -1)[:, None, :]).any(axis=2)
    return float((~kept & (after >= 0)).sum() / max(int((after >= 0).sum()), 1))


def _renumbered(histories: Histories, items: Array, n_items: int) -> Histories:
    """The same pairs under other item numbers, less those numbered -1."""
    owners = histories.owners()
    order = np.lexsort((items, owners))
    order = order[items[order] >= 0]
    columns = {name: getattr(histories, name)[order] for name in PAIR_COLUMNS} | {"items": items[order]}
    return Histories(n_items, starts_of(np.bincount(owners[order], minlength=len(histories))), **columns)
