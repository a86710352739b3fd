"""What a report holds. `dataclasses.asdict` of a Report is its JSON."""

from dataclasses import dataclass, field
from typing import Literal

Outcome = Literal["better", "worse", "no difference", "too early", "withheld"]


@dataclass(frozen=True)
class Figure:
    """One metric in one arm. None where there is too little data to say, and for the control's own lift."""

    value: float | None
    lift: float | None = None
    """Relative to the control: 0.2 is 20% higher."""
    lift_interval: tuple[float, float] | None = None


@dataclass(frozen=True)
class MetricResult(Figure):
    capped: Figure = Figure(None)
    cuped_variance_removed: float = 0.0
    """The part of the lift's variance that behaviour before the experiment explained."""


@dataclass(frozen=True)
class Day:
    day: str
    active_users: dict[str, int]
    arms: dict[str, dict[str, Figure]]
    """Each value is that day's alone. Each lift covers all days so far, as that day's report gave it."""


@dataclass(frozen=True)
class SampleRatio:
    planned: dict[str, float]
    p_value: float
    passed: bool


@dataclass(frozen=True)
class ArmVerdict:
    outcome: Outcome
    text: str
    more_users: int | None = None
    """An estimate, over all arms."""


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    text: str
    winner: str | None = None
    arms: dict[str, ArmVerdict] = field(default_factory=dict)
    next_shares: dict[str, float] | None = None


@dataclass(frozen=True)
class Report:
    phase: str | None
    """Such as "homepage/2". None for a log from elsewhere."""
    control: str
    primary: str
    guardrails: list[str]
    confidence: float
    checked_daily: bool
    users: dict[str, int]
    arms: dict[str, dict[str, MetricResult]]
    """By arm, then by metric. The control comes first."""
    caps: dict[str, float | None]
    """The most that one user may add to each metric's capped numerator, in every arm."""
    days: list[Day]
    sample_ratio: SampleRatio | None
    """None if the planned shares are unknown."""
    users_in_two_arms: int
    """They count in the arm that they saw first."""
    rows_counted: int
    rows_left_out: dict[str, int]
    verdict: Verdict
