"""Whether a model orders what each user clicked above what they were shown and skipped."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tastemaker.arrays import Array
from tastemaker.data.arrow import as_arrow
from tastemaker.data.events import Events
from tastemaker.data.recipe import CLICKS, IMPRESSIONS, is_one_of
from tastemaker.evaluation.metrics import auc
from tastemaker.evaluation.targets import HeldOut, columns_of
from tastemaker.kernels.csr import Csr
from tastemaker.models.signals import click_rate_lift
from tastemaker.recommender.audience import Audience
from tastemaker.recommender.recommender import Recommender

_SHOWN = is_one_of(IMPRESSIONS)


@dataclass(frozen=True)
class Clicks:
    held: HeldOut
    rows: Array
    """The test users who both clicked and skipped."""
    shown: Csr
    """A row for each of them: 1 for an item that was clicked, 0 for one that was skipped."""
    click: str
    """A condition on events. In a log with no click action, any like is a click."""

    @classmethod
    def of(cls, held: HeldOut) -> Self | None:
        test = held.test
        [(has_impressions, has_clicks)] = test.space.rows(
            f"SELECT bool_or({_SHOWN}), bool_or({is_one_of(CLICKS)}) FROM ({test.sql})"
        )
        if not has_impressions:
            return None
        click = is_one_of(CLICKS) if has_clicks else "coalesce(score > 0, false)"
        shown = held.matrix(f"CASE WHEN bool_or({_SHOWN}) THEN bool_or({click}) END", "value IS NOT NULL")
        clicked = shown.row_sums()
        rows = np.flatnonzero((clicked > 0) & (clicked < shown.lengths))
        return cls(held, rows, shown.take(rows), click) if len(rows) else None

    def auc_of(self, recommender: Recommender) -> Array:
        """Users without a history are scored by popularity, as when served. An unknown item scores 0."""
        data, ranking, users = recommender.data, recommender.ranking, self.held.users[self.rows]
        scorable = self.shown.indices < len(data.items)
        pairs = self.shown.keep(scorable)._replace(shape=(len(users), len(data.items)))
        known = np.flatnonzero(users >= 0)
        likes = Audience.known(data, users[known]).likes(data)
        personal = np.flatnonzero(likes.matrix.lengths)

        found = ranking.popular.learned["popularity"][pairs.indices]
        if len(personal):
            entries = pairs.entries_of(known[personal])[1]
            found[entries] = ranking.model.score_pairs(likes.take(personal), pairs.take(known[personal]))
        scores = np.zeros(len(scorable), np.float32)
        scores[scorable] = found
        return self._auc(scores)

    def auc_of_click_rates(self, train: Events) -> Array:
        """The AUC of each item's smoothed click rate in training, which is the same for every user."""
        start = train.recipe.window_start(train.as_of) if train.recipe.scoring.window_days else None
        counts = train.space.arrow(f"""
            SELECT CAST(item_id AS VARCHAR) AS id, count(*) FILTER ({_SHOWN}) AS shown,
                count(*) FILTER ({self.click}) AS clicked
            FROM ({train.sql}) WHERE coalesce(time, 0) >= {start or 0} GROUP BY item_id""")
        space, lifts = self.held.test.space, np.ones(self.held.n_items)
        if counts.num_rows:
            rated = space.register(counts.append_column("lift", as_arrow(click_rate_lift(counts))))
            items, lift = columns_of(
                space, f"SELECT number, lift FROM {self.held.item_table} JOIN {rated} USING (id)"
            )
            lifts[items] = lift
        return self._auc(lifts[self.shown.indices])

    def _auc(self, scores: Array) -> Array:
        return auc(self.shown.with_data(scores), self.shown.data > 0)
