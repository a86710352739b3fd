"""How many standard errors wide an interval must be, given several arms and a look every day.

This is Lan and DeMets's error spending. Each look may spend a little of the false-alarm rate, and its
boundary is found from the random walks that crossed no earlier boundary. Consecutive days share most of
their data, so the result is far narrower than dividing the rate by the number of looks.
"""

from collections.abc import Sequence
from math import e, log1p, sqrt

import numpy as np
from scipy.special import ndtr, ndtri

from tastemaker.arrays import Array

_CELLS = 200
_KEPT_FOR_OVERRUN = 0.1


def alpha_per_arm(alpha: float, challengers: int) -> float:
    """Šidák's correction, which holds for two-sided tests that share a control."""
    return float(1 - (1 - alpha) ** (1 / max(challengers, 1)))


def single_look(alpha: float) -> float:
    return float(-ndtri(alpha / 2))


def daily_looks(alpha: float, information: Sequence[float], planned_days: int) -> list[float]:
    """The boundary at each look. `information` is the amount of data so far, and must rise."""
    positions, mass = np.zeros(1), np.ones(1)
    boundaries, before = [], 0.0
    for day, now in enumerate(information, start=1):
        spread, step = sqrt(now), sqrt(now - before)
        allowance = alpha * (_spent(day, planned_days) - _spent(day - 1, planned_days))
        limit = _limit(positions, mass, step, allowance, highest=10 * spread)
        edges = np.linspace(-limit, limit, _CELLS + 1)
        mass = np.diff(ndtr((edges[:, None] - positions) / step) @ mass)
        positions, before = (edges[1:] + edges[:-1]) / 2, now
        boundaries.append(limit / spread)
    return boundaries


def _spent(day: int, planned_days: int) -> float:
    """Pocock's shape, for nearly level boundaries, then a tail that never runs out."""
    if day <= planned_days:
        return (1 - _KEPT_FOR_OVERRUN) * log1p((e - 1) * day / planned_days)
    return 1 - _KEPT_FOR_OVERRUN * planned_days / day


def _limit(positions: Array, mass: Array, step: float, allowance: float, highest: float) -> float:
    """The distance from zero that `allowance` of the walks pass in their next step."""
    low, high = 0.0, highest
    for _ in range(30):
        middle = (low + high) / 2
        if 2 * ndtr((positions - middle) / step) @ mass > allowance:
            low = middle
        else:
            high = middle
    return high
