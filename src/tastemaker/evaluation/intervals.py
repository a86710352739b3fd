"""From values for each user to means with confidence intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from tastemaker.arrays import Array
from tastemaker.evaluation.results import BASELINE, Estimate, Group

_UNBOUNDED = ("novelty", "popularity_bias")


@dataclass(frozen=True)
class Sample:
    """Several models' values for the same users."""

    identities: Array
    pairs: int
    values: dict[str, dict[str, Array]]
    """By model, then by metric."""

    @classmethod
    def pooled(cls, samples: Sequence[Self]) -> Self:
        values = {
            model: {name: np.concatenate([one.values[model][name] for one in samples]) for name in metrics}
            for model, metrics in samples[0].values.items()
        }
        identities = np.concatenate([one.identities for one in samples])
        return cls(identities, sum(one.pairs for one in samples), values)

    def summary(self, confidence: float) -> Group:
        users = np.unique(self.identities, return_inverse=True)[1]

        def estimate(model: str, metric: str) -> Estimate:
            values = self.values[model][metric]
            value, interval = mean_interval(values, users, confidence)
            if interval:
                interval = max(interval[0], 0.0), min(interval[1], np.inf if metric in _UNBOUNDED else 1.0)
            if model == BASELINE:
                return Estimate(value, interval)
            differences = values - self.values[BASELINE][metric]
            return Estimate(value, interval, *mean_interval(differences, users, confidence))

        models = {model: {name: estimate(model, name) for name in own} for model, own in self.values.items()}
        return Group(len(users), self.pairs, models)


def mean_interval(values: Array, users: Array, confidence: float) -> tuple[float, tuple[float, float] | None]:
    """Student's interval. `users` numbers each value's user: one user's values are not independent."""
    from scipy.special import stdtrit

    mean = float(values.mean())
    residuals = np.bincount(users, values - mean)
    if (count := len(residuals)) < 2:
        return mean, None
    error = np.sqrt(np.square(residuals).sum() * count / (count - 1)) / len(values)
    margin = float(stdtrit(count - 1, (1 + confidence) / 2) * error)
    return mean, (mean - margin, mean + margin)
