"""The recipe's steps that need every total: the limit on one account, and the scale."""

from collections.abc import Callable

import numpy as np

from tastemaker.arrays import Floats
from tastemaker.data.histories import Histories
from tastemaker.data.scaling import Scaling
from tastemaker.data.settings import Scoring


def limit_accounts(histories: Histories, limit: float) -> None:
    """Scale down, in place, each user whose positive totals add up to more than `limit`."""
    for block in histories.blocks():
        owners = block.owners()
        sums = np.bincount(owners, np.maximum(block.totals, 0))
        block.totals[:] *= (limit / np.maximum(sums, limit))[owners]


def fit_scaling(totals: Floats, scoring: Scoring) -> Scaling:
    if scoring.scale != "minmax":
        return Scaling(method=scoring.scale)
    positive = totals[totals > 0]

    def cap_above(floor: float) -> float:
        above = positive[positive > floor] if floor else positive
        return float(np.percentile(above, scoring.cap_percentile, overwrite_input=True))

    return min_max(float(positive.min()), float(positive.max()), cap_above)


def min_max(low: float, highest: float, cap_above: Callable[[float], float]) -> Scaling:
    """`cap_above` gives the cap's percentile of the totals above a floor."""
    high = cap_above(0)
    if high <= low < highest:  # Nearly all are the lowest, and the cap would make the rest equal to them.
        high = cap_above(low)
    return Scaling(method="minmax", low=low, high=high)
