"""How many users and days an experiment needs."""

from dataclasses import dataclass
from math import ceil, log, log1p

from tastemaker.errors import UserError
from tastemaker.experiments import boundaries
from tastemaker.experiments.inference import estimates
from tastemaker.experiments.settings import Analysis
from tastemaker.experiments.tally import Tally
from tastemaker.experiments.verdict import POWER_MARGIN, roughly

_LONGEST = 365


@dataclass(frozen=True)
class Traffic:
    """An ordinary period. Both lists have one entry a day, for all the days up to it."""

    metric: str
    baseline: float
    users: list[float]
    precision: list[float]
    """One over the relative variance of the metric, were all users in one arm."""

    @classmethod
    def of_rate(cls, rate: float, users_per_day: int) -> "Traffic":
        """A metric that each user either meets or does not, with different users every day."""
        if not 0 < rate < 1 or users_per_day < 1:
            raise UserError("The rate must lie between 0 and 1, and there must be at least one user a day.")
        return cls("conversion", rate, [users_per_day], [users_per_day * rate / (1 - rate)])

    @classmethod
    def of_log(cls, tally: Tally, metric: str) -> "Traffic":
        baseline, users, precision = None, [], []
        for _, _, everyone in tally.by_day():
            (estimate,) = estimates(everyone.totals[metric], [slice(None)])
            baseline, spread = estimate.value, estimate.relative_variance
            users.append(float(estimate.users))
            precision.append(estimate.users / spread if spread else 0.0)
        if not baseline or not precision[-1]:
            raise UserError(f"Too few users add to '{metric}' in this log to plan from. Give a longer one.")
        return cls(metric, baseline, users, precision)


@dataclass(frozen=True)
class Plan:
    metric: str
    baseline: float
    lift: float
    shares: dict[str, float]
    users: int
    """Over all arms."""
    days: int | None
    """None if a year is not enough."""


def plan(traffic: Traffic, lift: float, analysis: Analysis, shares: dict[str, float], control: str) -> Plan:
    """The first day on which the smallest arm has an 80% chance of showing `lift`."""
    challengers = [share for arm, share in shares.items() if arm != control]
    if not challengers or control not in shares:
        raise UserError(f"A plan needs a share for the control, '{control}', and for at least one other arm.")
    if not (-1 < lift < 1000 and abs(lift) >= 1e-6):
        raise UserError("Give the lift as a fraction above -1 and not 0: 0.05 is 5% better.")
    alpha = boundaries.alpha_per_arm(analysis.alpha, len(challengers))
    widths = [boundaries.single_look(alpha)] * _LONGEST
    if analysis.checked_daily:
        widths = boundaries.daily_looks(alpha, range(1, _LONGEST + 1), analysis.days)
    split = 1 / shares[control] + 1 / min(challengers)
    days = None
    for day, width in enumerate(widths, start=1):
        needed = split * ((width + POWER_MARGIN) / log1p(lift)) ** 2
        if _on_day(traffic.precision, day) >= needed:
            days = day
            break
    users = _on_day(traffic.users, day) * needed / _on_day(traffic.precision, day)
    return Plan(traffic.metric, traffic.baseline, lift, shares, roughly(ceil(users)), days)


def _on_day(series: list[float], day: int) -> float:
    """Beyond the known days, growth goes on as it did over their second half: slower if users return."""
    known, half = len(series), len(series) // 2
    if day <= known:
        return series[day - 1]
    power = log(series[-1] / series[half - 1]) / log(known / half) if half and series[half - 1] else 1
    return float(series[-1] * (day / known) ** min(max(power, 0), 1))
