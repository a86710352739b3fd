"""A trained model together with what has happened since."""

import numpy as np

from tastemaker.jobs.shared_state import reach_of
from tastemaker.jobs.stock import Stock
from tastemaker.recommender.audience import Audience, FreshEvents
from tastemaker.recommender.recommender import History, Recommender
from tastemaker.server.scoring import EventScores
from tastemaker.state.shared import UserState


class LiveModel:
    def __init__(self, trained: Recommender) -> None:
        self.stock = Stock(trained)
        self.reach = reach_of(trained.snapshot.notes)
        self._trained = trained
        self._scores = EventScores(trained)

    def audience(self, user_id: str | None, since: UserState | None, history: History | None) -> Audience:
        """The user's stored row, their later events, and whatever history came with the request."""
        data = self._trained.data
        number = -1 if user_id is None or (since and since.erased) else data.users.find(user_id)
        parts = [self._scores.of(since.events)] if since and since.events else []
        if history:
            parts.append(self._trained.as_events(history))
        fresh = FreshEvents(*map(np.concatenate, zip(*parts, strict=True))) if parts else None
        return Audience.one(data, number, fresh)

    def warm_up(self) -> None:
        """Take each path once, so that no request waits for a kernel to load or the items to be packed."""
        recommender, data = self._trained, self._trained.data
        [user], [item] = data.users.to_list(np.arange(1)), data.items.to_list(np.arange(1))
        recommender.recommend(user)
        recommender.recommend(history=[item])
        recommender.fallback()
