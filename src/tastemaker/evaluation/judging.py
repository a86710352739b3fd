"""One split's test, put to any number of models."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from tastemaker.arrays import Array
from tastemaker.data.recipe import AGAINST, IMPRESSIONS, SEARCHES, is_one_of
from tastemaker.data.workspace import literal
from tastemaker.evaluation.clicks import Clicks
from tastemaker.evaluation.intervals import Sample
from tastemaker.evaluation.lists import served_lists
from tastemaker.evaluation.metrics import accuracy
from tastemaker.evaluation.targets import HeldOut, overlap
from tastemaker.kernels.csr import Csr
from tastemaker.recommender.recommender import Recommender

MOST_ACTIONS = 8


@dataclass
class Judge:
    """Keeps each model's lists, so that the model itself can be freed before the next is trained."""

    held: HeldOut
    k: int
    hide_seen: bool | None
    lists: dict[str, Array] = field(default_factory=dict)
    aucs: dict[str, Array] = field(default_factory=dict)

    def add(self, label: str, recommender: Recommender) -> None:
        self.lists[label] = served_lists(recommender, self.held.users, self.k)
        if self.clicks:
            self.aucs[label] = self.clicks.auc_of(recommender)

    @cached_property
    def likes(self) -> Csr:
        """The test's likes, but for those of items that the user's lists never show."""
        return self._showable(self.held.likes)

    @cached_property
    def repeats(self) -> Csr:
        return self.likes.keep(overlap(self.likes, self.held.hidden(True)))

    @cached_property
    def clicks(self) -> Clicks | None:
        return Clicks.of(self.held)

    def overall(self) -> Sample:
        """Accuracy, and how far from the beaten track each list is."""
        sample, rows = self._sample(self.likes), self.likes.lengths > 0
        data = self.held.data
        fans = np.pad(data.histories.fans(), (0, self.held.n_items + 1 - len(data.items)))
        shares = (fans + 1) / (len(data.users) + 1)
        chosen = self.likes.with_data(shares[self.likes.indices])
        usual = chosen.row_sums()[rows] / chosen.lengths[rows]
        for label, lists in self.lists.items():
            sample.values[label] |= {
                "novelty": _mean_over_items(-np.log2(shares), lists[rows]),
                "popularity_bias": _ratio(_mean_over_items(shares, lists[rows]), usual),
            }
        return sample

    def coverage(self, label: str) -> float:
        listed, n_items = self.lists[label][self.likes.lengths > 0], len(self.held.data.items)
        return len(np.unique(listed[(listed >= 0) & (listed < n_items)])) / n_items

    def groups(self) -> dict[str, Sample]:
        likes, is_new = self.likes, self.likes.per_entry(self.held.users < 0)
        parts = {
            "first-time": likes.keep(~overlap(likes, self.repeats)),
            "repeat": self.repeats,
            "known users": likes.keep(~is_new),
            "new users": likes.keep(is_new),
        }
        return self._samples(parts)

    def actions(self) -> dict[str, Sample]:
        """Each of the commonest actions as the goal, even one that the scoring gives no weight."""
        test = self.held.test
        welcome = f"coalesce(score, 0) >= 0 AND NOT {is_one_of(IMPRESSIONS + SEARCHES + AGAINST)}"
        names = test.space.rows(
            f"SELECT action FROM ({test.sql}) WHERE action <> '' AND {welcome} "
            f"GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT {MOST_ACTIONS}"
        )
        done = {name: f"count_if(action = {literal(name)} AND {welcome})" for (name,) in names}
        return self._samples({name: self._showable(self.held.matrix(count)) for name, count in done.items()})

    def click_order(self) -> Sample | None:
        if not self.clicks:
            return None
        values = {label: {"auc": auc} for label, auc in self.aucs.items()}
        return Sample(self._identities[self.clicks.rows], len(self.clicks.shown.data), values)

    def counts(self) -> dict[str, int]:
        """With the users and pairs that are judged, these account for all of the test."""
        held, judged = self.held, self.likes.lengths > 0
        counts = {
            "test_users": held.all_users,
            "sampled_users": len(held.users),
            "users_without_likes": np.sum(held.likes.lengths == 0),
            "users_with_only_hidden_pairs": np.sum((held.likes.lengths > 0) & ~judged),
            "hidden_pairs": len(held.likes.data) - len(self.likes.data),
            "unknown_item_pairs": np.sum(self.likes.indices >= len(held.data.items)),
            "users_without_list": max(np.sum(lists[judged, 0] < 0) for lists in self.lists.values()),
        }
        return {name: int(count) for name, count in counts.items()}

    def _samples(self, parts: dict[str, Csr]) -> dict[str, Sample]:
        return {name: self._sample(part) for name, part in parts.items() if len(part.data)}

    def _sample(self, relevant: Csr) -> Sample:
        rows = np.flatnonzero(relevant.lengths)
        relevant = relevant.take(rows)
        values = {label: accuracy(lists[rows], relevant)._asdict() for label, lists in self.lists.items()}
        return Sample(self._identities[rows], len(relevant.data), values)

    def _showable(self, pairs: Csr) -> Csr:
        return pairs.keep(~overlap(pairs, self._hidden))

    @cached_property
    def _hidden(self) -> Csr:
        return self.held.hidden(self.hide_seen)

    @cached_property
    def _identities(self) -> Array:
        return self.held.identities()


def _ratio(above: Array, below: Array) -> Array:
    """Values whose mean is the ratio of two means, and whose spread is that ratio's (the delta method)."""
    ratio = above.mean() / below.mean()
    return ratio + (above - ratio * below) / below.mean()  # type: ignore[no-any-return]


def _mean_over_items(per_item: Array, lists: Array) -> Array:
    """A user with no list gets the mean of those who have one."""
    listed = lists >= 0
    lengths = listed.sum(axis=1)
    means = per_item[lists].sum(axis=1, where=listed) / np.maximum(lengths, 1)
    typical = float(means.sum() / max(np.count_nonzero(lengths), 1))
    return np.where(lengths > 0, means, typical)
