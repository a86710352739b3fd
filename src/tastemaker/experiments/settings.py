"""The [experiment] table."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from tastemaker.errors import did_you_mean
from tastemaker.section import Section

Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$")]


class Metric(Section):
    """One sum over a user's events, divided by another or by the number of users."""

    numerator: str
    """SQL on one event: an amount such as "price * quantity", or a condition such as "action = 'buy'"."""
    denominator: str | None = None
    """SQL of the same kind. Default: 1 for each user."""
    once_per_user: bool = False
    """Count each user as 1 or 0, by whether their numerator is above zero: a conversion rate."""
    lower_is_better: bool = False

    @model_validator(mode="after")
    def _check_once_per_user(self) -> Self:
        if self.once_per_user and self.denominator:
            raise ValueError("once_per_user divides by the number of users. Remove the denominator.")
        return self


BUILT_IN_METRICS = {
    "ctr": {"numerator": "action = 'click'", "denominator": "action = 'impression'"},
    "atu": {"numerator": "watch_seconds", "denominator": "action = 'click'"},
    "arpu": {"numerator": "tip"},
}


class Analysis(Section):
    """How an experiment is judged. Choose these before it starts."""

    primary: str = "ctr"
    """The one metric that can make an arm the winner."""
    guardrails: list[str] | None = None
    """Metrics that a winner must not harm. Default: all the others."""
    metrics: dict[Name, Metric] = Field(default_factory=dict)
    """Your own metrics. One named ctr, atu or arpu replaces the built-in one."""
    alpha: float = Field(0.05, gt=0, lt=0.5)
    """The chance that any arm is called better or worse on a metric where none is."""
    days: PositiveInt = 28
    """How long a phase is expected to run. Intervals stay valid after that, but are wider."""
    checked_daily: bool = True
    """False gives narrower intervals, which are valid for one look only."""
    smallest_lift: PositiveFloat = 0.02
    """A lift too small to matter. 0.02 is 2%."""
    cap_percentile: float = Field(99, gt=0, le=100)
    """Capped figures limit each user to this percentile of all the users above zero."""
    judge_capped: bool = False
    """Base the verdict on the capped figures."""
    cuped_days: int = Field(14, ge=0)
    """Days before the experiment whose events are used to narrow the intervals. 0 turns that off."""

    @property
    def all_metrics(self) -> dict[str, Metric]:
        return {name: Metric.parse(sql) for name, sql in BUILT_IN_METRICS.items()} | self.metrics

    @model_validator(mode="after")
    def _check_metric_names(self) -> Self:
        known = {**BUILT_IN_METRICS, **self.metrics}
        for name in [self.primary, *(self.guardrails or [])]:
            if name not in known:
                raise ValueError(f"There is no metric '{name}'. {did_you_mean(name, known)}")
        return self


class Arm(Section):
    """With neither a folder nor settings, an arm gets the main model as it is."""

    share: float = Field(ge=0, le=1)
    """The arm's part of all users. 0.1 is 10%, and 0 retires the arm."""
    folder: Path | None = None
    """A model folder that is trained separately."""
    settings: dict[str, Any] = Field(default_factory=dict)
    """Tables that replace the main ones for this arm, such as model and rules."""

    @model_validator(mode="after")
    def _check_one_source(self) -> Self:
        if self.folder and self.settings:
            raise ValueError("Give an arm a folder or settings, not both.")
        return self


class Experiment(Analysis):
    name: Name
    """Salts the assignment: a new name deals all users afresh."""
    arms: dict[Name, Arm]
    control: str
    """The arm that the others are compared with."""
    enrol: Literal["exposed", "active"] | None = None
    """Count users from their first logged exposure, or everyone who is active, by the hash.
    Default: "active" if the phase's lists were published or it has no exposures, else "exposed"."""

    @property
    def shares(self) -> dict[str, float]:
        """The arms that get traffic."""
        return {name: arm.share for name, arm in self.arms.items() if arm.share}

    @model_validator(mode="after")
    def _check_arms(self) -> Self:
        if len(self.arms) < 2:
            raise ValueError("An experiment needs at least two arms.")
        if self.control not in self.arms:
            raise ValueError(
                f"The control '{self.control}' is no arm. {did_you_mean(self.control, self.arms)}"
            )
        total = sum(self.shares.values())
        if abs(total - 1) > 0.002:  # Lets thirds be written 0.333.
            raise ValueError(f"The arms' shares add up to {total:g}. Make them add up to 1.")
        return self
