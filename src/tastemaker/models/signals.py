"""Facts about the whole data that adjust any model: the scores' spread, trends, clicks, exposure."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from tastemaker.arrays import Array, Floats
from tastemaker.kernels.selection import Ranked
from tastemaker.models.likes import Likes
from tastemaker.models.neighbors import reciprocal

EXPOSURE_USERS = 50_000

_SAMPLE = 200_000
_RECENT_SHARE = 0.05


def sample_of(values: Array) -> Array:
    return values[:: sample_step(len(values))]


def sample_step(count: int) -> int:
    return count // _SAMPLE + 1


def log_curve(values: Floats) -> Array:
    """(unit, gain) such that `gain * log1p(value / unit)` averages 1, whatever the scale of the values."""
    sample = sample_of(values).astype(np.float64)
    unit = np.partition(sample, len(sample) // 10)[len(sample) // 10]
    return np.array([unit, 1 / np.log1p(sample / unit).mean()])


def on_log_curve(values: Floats, curve: Array) -> Floats:
    unit, gain = curve.tolist()
    with np.errstate(over="ignore"):
        curved: Floats = values / np.float32(unit)
    np.log1p(np.minimum(curved, np.float32(1e30), out=curved), out=curved)
    curved *= np.float32(gain)
    return curved


def recent_days(likes: Likes) -> float:
    """What "recent" means in this log: the span of its newest twentieth of pairs, and at least a day."""
    ages = likes.age_days(slice(None, None, sample_step(len(likes.last_seen))))
    place = int(len(ages) * _RECENT_SHARE)
    return max(float(np.partition(ages, place)[place]), 1.0)


def trend(likes: Likes, half_life_days: float) -> Array:
    """Each item's recent users over those expected from its whole audience. Little evidence gives about 1."""
    recent, everyone = likes.recent_users(half_life_days), likes.audiences
    expected = everyone * (recent.sum() / everyone.sum())
    return (recent + 1) / (expected + 1)  # type: ignore[no-any-return]


def click_rate_lift(impressions: pa.Table) -> Array:
    """Each item's click rate over the average, smoothed with five clicks' worth of average impressions."""
    shown, clicked = (impressions[name].to_numpy().astype(np.float64) for name in ("shown", "clicked"))
    clicked = np.minimum(clicked, shown)
    return (clicked + 5) / (shown * (clicked.sum() / max(shown.sum(), 1)) + 5)  # type: ignore[no-any-return]


def neglect(everyone: Likes, rank: Callable[[Likes, int], Ranked]) -> Array:
    """Each item's users over those that a model's lists would bring it. Below 1, the model overrates it.

    A user's own number of items is shared out over their best 100, by squared score.
    """
    users = np.arange(0, len(everyone), len(everyone) // EXPOSURE_USERS + 1)
    likes = replace(everyone.take(users), users=users, unchanged=True)
    items, scores = rank(likes, min(100, likes.matrix.shape[1]))
    pull = np.square(np.maximum(scores, 0), dtype=np.float64)
    pull *= (likes.matrix.lengths * reciprocal(pull.sum(axis=1)))[:, None]
    exposure = np.bincount(np.maximum(items, 0).ravel(), pull.ravel(), likes.matrix.shape[1])
    return (likes.audiences + 10) / (exposure + 10)  # type: ignore[no-any-return]
