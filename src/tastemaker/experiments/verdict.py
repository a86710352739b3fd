"""From intervals to a decision in plain words."""

from dataclasses import dataclass
from math import ceil, floor, log1p, log10

from tastemaker.experiments.inference import MIN_USERS, Lift
from tastemaker.experiments.results import ArmVerdict, Outcome, SampleRatio, Verdict
from tastemaker.experiments.settings import Analysis

POWER_MARGIN = 0.84
"""Standard errors beyond the boundary that give an 80% chance of crossing it."""
_MOST_IN_TWO_ARMS = 0.05
_CONTROL_KEEPS = 0.1


def withhold(
    users: dict[str, int], control: str, sample_ratio: SampleRatio | None, in_two_arms: int
) -> Verdict | None:
    """The verdict on an experiment whose intervals should not be read at all, if this is one."""
    total = sum(users.values())
    empty = [arm for arm, count in users.items() if not count]
    if total < MIN_USERS:
        return Verdict(
            "too early", f"Too early: {total} users so far, and each arm needs {MIN_USERS} at least."
        )
    if empty:
        reason = f"arm '{empty[0]}' has no users. Check that it is served and that its exposures are logged."
    elif control not in users or len(users) == 1:
        reason = f"a comparison needs traffic in the control, '{control}', and in another arm."
    elif sample_ratio and not sample_ratio.passed:
        split = ", ".join(
            f"{arm} {users[arm] / total:.1%} for {share:.1%}" for arm, share in sample_ratio.planned.items()
        )
        reason = f"the arms are not the size planned ({split}). Look for users or events that one arm loses."
    elif in_two_arms > _MOST_IN_TWO_ARMS * total:
        reason = f"{in_two_arms / total:.0%} of users were in two arms. Assign by user, and report one phase."
    else:
        return None
    return Verdict("withheld", f"No verdict: {reason}")


@dataclass(frozen=True)
class Judge:
    analysis: Analysis
    control: str
    guardrails: list[str]
    users: int
    boundary: float

    def decide(self, lifts: dict[str, dict[str, Lift]], shares: dict[str, float]) -> Verdict:
        """`lifts` is by challenging arm, then by metric."""
        primary = self.analysis.primary
        arms = {arm: self._decide_arm(arm, metrics) for arm, metrics in lifts.items()}
        better = [arm for arm in arms if arms[arm].outcome == "better"]
        winner = max(better, key=lambda arm: self._gain(primary, lifts[arm][primary]), default=None)
        order: list[Outcome] = ["better", "too early", "no difference", "worse"]
        leading = winner or min(
            arms, key=lambda arm: (order.index(arms[arm].outcome), arms[arm].more_users or 0)
        )
        following = self._next_shares(shares, arms, winner)
        return Verdict(arms[leading].outcome, arms[leading].text, winner, arms, following)

    def _decide_arm(self, arm: str, lifts: dict[str, Lift]) -> ArmVerdict:
        primary, smallest = self.analysis.primary, self.analysis.smallest_lift
        for metric in [primary, *self.guardrails]:
            if self._gain(metric, lifts[metric])[1] < 0:
                role = "" if metric == primary else "the guardrail "
                return ArmVerdict(
                    "worse", f"{arm} is worse than {self.control}: {role}{_show(metric, lifts)}."
                )
        low, high = self._gain(primary, lifts[primary])
        if low > 0:
            return ArmVerdict("better", f"{arm} is better than {self.control}: {_show(primary, lifts)}.")
        if -smallest < low and high < smallest:
            text = f"{arm} is within {smallest * 100:g}% of {self.control}: {_show(primary, lifts)}."
            return ArmVerdict("no difference", text)
        return self._too_early(arm, lifts)

    def _too_early(self, arm: str, lifts: dict[str, Lift]) -> ArmVerdict:
        primary = self.analysis.primary
        lift, error = lifts[primary].lift, lifts[primary].standard_error
        if lift is None or error is None:
            text = f"Too early for {arm}: too few users have added to {primary}, or one outweighs the rest."
            return ArmVerdict("too early", text)
        size = max(abs(lift), self.analysis.smallest_lift)
        growth = ((self.boundary + POWER_MARGIN) * error / log1p(size)) ** 2
        more = roughly(self.users * max(growth - 1, 0.1))
        advice = f"Roughly {more:,} more users would settle a change of {size:.1%}."
        return ArmVerdict("too early", f"Too early for {arm}: {_show(primary, lifts)}. {advice}", more)

    def _gain(self, metric: str, lift: Lift) -> tuple[float, float]:
        """The interval, turned so that higher is better."""
        low, high = lift.interval or (-float("inf"), float("inf"))
        return (-high, -low) if self.analysis.all_metrics[metric].lower_is_better else (low, high)

    def _next_shares(
        self, shares: dict[str, float], arms: dict[str, ArmVerdict], winner: str | None
    ) -> dict[str, float]:
        """A winner goes to half of the traffic, then to all of it. Losers give theirs to the control."""
        following = {arm: 0.0 if arms[arm].outcome == "worse" else shares[arm] for arm in arms}
        if winner:
            raised = 0.5 if shares[winner] < 0.45 else 1.0
            others = sum(following.values()) - following[winner]
            room = max(1 - raised - _CONTROL_KEEPS, 0)
            squeeze = room / others if others > room else 1
            following = {arm: share * squeeze for arm, share in following.items()} | {winner: raised}
        following = {arm: round(share, 4) for arm, share in following.items()}
        return {self.control: round(1 - sum(following.values()), 4), **following}


def roughly(count: float) -> int:
    """Rounded up to two significant figures."""
    unit: int = 10 ** max(floor(log10(max(count, 1))) - 1, 0)
    return ceil(count / unit) * unit


def describe(lift: float | None, interval: tuple[float, float] | None) -> str:
    if lift is None:
        return ""
    return f"{lift:+.1%} ({interval[0]:+.1%} to {interval[1]:+.1%})" if interval else f"{lift:+.1%}"


def _show(metric: str, lifts: dict[str, Lift]) -> str:
    return f"{metric} {describe(lifts[metric].lift, lifts[metric].interval)}"
