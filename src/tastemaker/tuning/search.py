"""Hill-climbing along each model's ladders of settings, within a budget of estimated work."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tastemaker.arrays import Array
from tastemaker.models import signals
from tastemaker.models.product import Ladders, ProductModel
from tastemaker.progress import Advance
from tastemaker.tuning.validation import Validation, improves

_HOPELESS = 0.7
"""A model this far behind the leader gets no more work."""


class Trial(NamedTuple):
    model: ProductModel
    ndcg: Array

    @property
    def score(self) -> float:
        return float(self.ndcg.mean())


@dataclass
class Search:
    validation: Validation
    budget: float
    fits_at_full_size: Callable[[ProductModel], bool]
    advance: Advance
    best: dict[str, Trial] = field(default_factory=dict)
    """For each kind of model."""
    tried: dict[str, int] = field(default_factory=dict)
    spent: float = 0.0
    _seen: set[str] = field(default_factory=set)

    def start(self, model: ProductModel) -> None:
        """Enter a kind of model, if it can be afforded."""
        if trial := self._fit(model, share=0.25 if self.best else np.inf):
            self.best[model.name] = trial
            self._reweigh(model.name)

    def improve(self) -> None:
        """Give each ladder a turn, the leaders' first, until none helps or the budget is spent."""
        ladders = {name: self._ladders(trial.model) for name, trial in self.best.items()}
        moved = set(ladders)
        while moved:
            contenders, moved = moved, set()
            for turn in range(max(map(len, ladders.values()))):
                for name in sorted(contenders, key=lambda name: (-self.best[name].score, name)):
                    if turn < len(ladders[name]) and self._is_promising(name, turn):
                        key, ladder = list(ladders[name].items())[turn]
                        if self._climb(
                            name, key, ladder, lambda model, change: self._fit(model.unfitted(**change))
                        ):
                            moved.add(name)
            for name in sorted(moved):
                self._reweigh(name)

    def _is_promising(self, name: str, turn: int) -> bool:
        return turn == 0 or self.best[name].score >= _HOPELESS * max(
            trial.score for trial in self.best.values()
        )

    def _ladders(self, model: ProductModel) -> Ladders:
        likes, ladders = self.validation.training.likes, model.ladders(self.validation.shape)
        recent = float(f"{signals.recent_days(likes):.2g}")
        if self.validation.forward and model.personal:
            ladders["history_days"] = (recent, 3 * recent, 10 * recent, None)
        if likes.matrix.data.min() < likes.matrix.data.max() and model.personal:
            ladders["compression"] = ("binary", "log")
        if self.validation.forward:
            ladders["recent_days"] = (recent / 9, recent / 3, None, 3 * recent)
        return ladders

    def _reweigh(self, name: str) -> None:
        """Item weights need no new fit, so they are tuned even when the budget is spent."""
        training = self.validation.training
        usable = {"trend": self.validation.forward, "ctr": training.impressions is not None}
        for key, ladder in self.best[name].model.weight_ladders.items():
            if usable.get(key, True):
                self._climb(
                    name, key, ladder, lambda model, change: self._judge(model.reweighted(training, **change))
                )

    def _climb(
        self,
        name: str,
        key: str,
        ladder: tuple[Any, ...],
        attempt: Callable[[ProductModel, dict[str, Any]], Trial | None],
    ) -> bool:
        """Step up the ladder while that helps; if the first step does not, step down."""
        start = ladder.index(getattr(self.best[name].model, key))
        for rungs in (ladder[start + 1 :], ladder[:start][::-1]):
            before = self.best[name]
            for value in rungs:
                trial = attempt(self.best[name].model, {key: value})
                if trial is None or not improves(trial.ndcg, self.best[name].ndcg):
                    break
                self.best[name] = trial
            if self.best[name] is not before:
                return True
        return False

    def _fit(self, model: ProductModel, share: float = 1.0) -> Trial | None:
        shape = self.validation.shape
        cost = model.cost(shape) + model.balancing_cost(shape)
        within_budget = share == np.inf or cost <= min(self.budget - self.spent, share * self.budget)
        if repr(model) in self._seen or not within_budget or not self.fits_at_full_size(model):
            return None
        self._spend(cost)
        return self._judge(model.train(self.validation.training))

    def _judge(self, model: ProductModel) -> Trial | None:
        if repr(model) in self._seen:
            return None
        self._seen.add(repr(model))
        self.tried[model.name] = self.tried.get(model.name, 0) + 1
        self._spend(model.ranking_cost(self.validation.shape) * len(self.validation.likes))
        return Trial(model, self.validation.judge(model))

    def _spend(self, cost: float) -> None:
        self.advance(int(100 * (self.spent + cost) / self.budget) - int(100 * self.spent / self.budget))
        self.spent += cost
