"""From each user's totals to lifts and their intervals.

Every metric is a ratio of two sums over users. By the delta method its error is the mean of one residual
per user, so the user is the unit however many events they have. Intervals are built on the log of the ratio
between arms, which keeps them above -100%.
"""

from dataclasses import dataclass
from math import exp, sqrt

import numpy as np
from scipy.special import bdtr, ndtr, stdtrit

from tastemaker.arrays import Array

MIN_USERS = 30
MIN_CONTRIBUTORS = 10
"""With fewer users who clicked, watched or paid, an arm's own spread is mostly guesswork."""
_UNBOUNDED = 10  # An interval that spans a factor of e ** 20 says nothing.


@dataclass(frozen=True)
class Totals:
    """One metric's two sums, for each user."""

    numerator: Array
    denominator: Array

    def __getitem__(self, users: slice | Array) -> "Totals":
        return Totals(self.numerator[users], self.denominator[users])

    @property
    def value(self) -> float | None:
        below = float(self.denominator.sum())
        return float(self.numerator.sum()) / below if below > 0 else None

    def residuals(self) -> Array:
        """Each user's pull on the value. Their mean is zero."""
        value = self.value
        if value is None:
            return np.zeros(len(self.numerator))
        return np.asarray((self.numerator - value * self.denominator) / self.denominator.mean())

    def leverage(self) -> Array:
        """Each user's part of whichever sum they weigh most in."""
        above, below = np.abs(self.numerator), np.abs(self.denominator)
        above, below = above / (above.sum() or 1), below / (below.sum() or 1)
        return np.asarray(np.minimum(np.maximum(above, below), 0.999))


@dataclass(frozen=True)
class Estimate:
    users: int
    contributors: int
    value: float | None
    variance: float
    """Of one user's residual."""

    @property
    def relative_variance(self) -> float | None:
        if not self.value or self.value < 0 or self.contributors < MIN_CONTRIBUTORS:
            return None
        return self.variance / self.value**2


@dataclass(frozen=True)
class Lift:
    lift: float | None = None
    interval: tuple[float, float] | None = None
    standard_error: float | None = None
    """Relative to the control."""


def estimates(totals: Totals, arms: list[slice], before: Totals | None = None) -> list[Estimate]:
    """One estimate an arm. With `before`, CUPED takes out what each user's earlier behaviour predicts."""
    residuals = [totals[arm].residuals() for arm in arms]
    shifts = [0.0] * len(arms)
    if before is not None and (usual := before.value) is not None:
        earlier = [before[arm].residuals() for arm in arms]
        spread = sum(float(x @ x) for x in earlier)
        slope = sum(float(x @ y) for x, y in zip(earlier, residuals, strict=True)) / spread if spread else 0
        residuals = [y - slope * x for x, y in zip(earlier, residuals, strict=True)]
        starts = (before[arm].value for arm in arms)
        shifts = [0.0 if start is None else slope * (start - usual) for start in starts]
    return [
        _estimate(totals[arm], pull, shift) for arm, pull, shift in zip(arms, residuals, shifts, strict=True)
    ]


def _estimate(totals: Totals, residuals: Array, shift: float) -> Estimate:
    # A heavy user drags the value towards their own, which hides their residual. As in the jackknife, it is
    # restored; without this, very unequal users double the false alarms.
    restored = residuals / (1 - totals.leverage())
    users, value = len(residuals), totals.value
    return Estimate(
        users=users,
        contributors=int(np.count_nonzero(totals.numerator)),
        value=None if value is None else value - shift,
        variance=float(np.square(restored).sum()) / max(users, 1),
    )


def compare(arm: Estimate, control: Estimate, boundary: float) -> Lift:
    """`boundary` is the interval's half-width in standard errors, for a large sample."""
    if arm.value is None or control.value is None or control.value <= 0:
        return Lift()
    ratio = arm.value / control.value
    own, controls = arm.relative_variance, control.relative_variance
    if controls is None or min(arm.users, control.users) < MIN_USERS or (own is None and ratio >= 1):
        return Lift(ratio - 1)
    # A small arm that happens to hold no heavy user looks both poor and precise. The spread of both arms
    # together does not have that fault, so the larger of the two is taken.
    separate = (own or 0) / arm.users + controls / control.users
    pooled = (own or controls) / control.users + controls / arm.users
    error = sqrt(max(separate, pooled))
    freedom = arm.contributors + control.contributors - 2
    reach = error * float(-stdtrit(freedom, ndtr(-boundary)))
    if own is None:  # An arm where almost nobody clicks has no usable log, and must still be able to lose.
        return Lift(ratio - 1, (min(ratio, max(ratio - reach, 0)) - 1, ratio + reach - 1), error)
    if reach > _UNBOUNDED:
        return Lift(ratio - 1)
    return Lift(ratio - 1, (ratio * exp(-reach) - 1, ratio * exp(reach) - 1), error)


def cap(totals: Totals, percentile: float) -> tuple[Totals, float | None]:
    """Scale down users whose totals are outliers among all arms. Also returns the numerator's limit.

    A user's two sums shrink together, so that their own rate stays what it was.
    """
    weights, limits = np.ones(len(totals.numerator)), []
    for sums in np.abs(totals.numerator), np.abs(totals.denominator):
        # Among non-zero users only: where one in 200 pays, the 99th percentile of everyone is zero.
        limit = float(np.percentile(sums[sums > 0], percentile, method="lower")) if sums.any() else None
        if limit:
            np.minimum(weights, limit / np.maximum(sums, limit), out=weights)
        limits.append(limit)
    per_user = bool((totals.denominator == 1).all())
    return Totals(totals.numerator * weights, totals.denominator * (1 if per_user else weights)), limits[0]


def sample_ratio_p_value(users: dict[str, int], shares: dict[str, float]) -> float:
    """An exact binomial test of each arm's size, corrected for the number of arms."""
    total, tails = sum(users.values()), []
    for arm, share in shares.items():
        tails += [bdtr(users[arm], total, share), bdtr(total - users[arm], total, 1 - share)]
    return min(1.0, 2 * float(min(tails)) * (len(shares) if len(shares) > 2 else 1))
