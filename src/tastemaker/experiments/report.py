"""An experiment's report, from its users' daily totals."""

from itertools import accumulate

from tastemaker.experiments import boundaries
from tastemaker.experiments.inference import Lift, Totals, cap, compare, estimates, sample_ratio_p_value
from tastemaker.experiments.results import Day, Figure, MetricResult, Report, SampleRatio
from tastemaker.experiments.settings import Analysis
from tastemaker.experiments.tally import Cohort, Tally
from tastemaker.experiments.verdict import Judge, withhold

_SAMPLE_RATIO_ALPHA = 0.001  # Strict, since it too is checked every day.


def build_report(
    tally: Tally, analysis: Analysis, control: str, planned: dict[str, float] | None, phase: str | None = None
) -> Report:
    checked_daily = analysis.checked_daily and tally.timed
    alpha = boundaries.alpha_per_arm(analysis.alpha, len(tally.arms) - 1)
    widths = [boundaries.single_look(alpha)] * len(tally.active_by_day)
    if checked_daily:
        widths = boundaries.daily_looks(alpha, list(accumulate(tally.active_by_day.values())), analysis.days)

    days, everyone, width = [], tally.nobody(), 0.0
    for (day, active, everyone), width in zip(tally.by_day(), widths, strict=True):
        days.append(_day(str(day), active, everyone, control, width))

    arms: dict[str, dict[str, MetricResult]] = {arm: {} for arm in sorted(tally.arms, key=control.__ne__)}
    judged: dict[str, dict[str, Lift]] = {arm: {} for arm in arms if arm != control}
    caps = {}
    for metric, totals in everyone.totals.items():
        before = everyone.before.get(metric)
        capped, caps[metric] = cap(totals, analysis.cap_percentile)
        raw_lifts = _lifts(everyone, totals, before, control, width)
        plain_lifts = _lifts(everyone, totals, None, control, width) if before else raw_lifts
        capped_before = before and cap(before, analysis.cap_percentile)[0]
        capped_lifts = _lifts(everyone, capped, capped_before, control, width)
        for arm, users in everyone.arms.items():
            lift, capped_lift = raw_lifts[arm], capped_lifts[arm]
            arms[arm][metric] = MetricResult(
                totals[users].value,
                lift.lift,
                lift.interval,
                Figure(capped[users].value, capped_lift.lift, capped_lift.interval),
                _variance_removed(lift, plain_lifts[arm]),
            )
            if arm != control:
                judged[arm][metric] = capped_lift if analysis.judge_capped else lift

    sizes = {arm: everyone.sizes[arm] for arm in arms}
    total = sum(sizes.values())
    sample_ratio = _check_sample_ratio(sizes, planned) if planned else None
    guardrails = list(caps) if analysis.guardrails is None else analysis.guardrails
    guardrails = [metric for metric in guardrails if metric != analysis.primary]
    verdict = withhold(sizes, control, sample_ratio, tally.users_in_two_arms)
    if verdict is None:
        shares = planned or {arm: round(size / total, 2) for arm, size in sizes.items()}
        verdict = Judge(analysis, control, guardrails, total, width).decide(judged, shares)
    return Report(
        phase=phase,
        control=control,
        primary=analysis.primary,
        guardrails=guardrails,
        confidence=1 - analysis.alpha,
        checked_daily=checked_daily,
        users=sizes,
        arms=arms,
        caps=caps,
        days=days if tally.timed else [],
        sample_ratio=sample_ratio,
        users_in_two_arms=tally.users_in_two_arms,
        rows_counted=tally.rows_counted,
        rows_left_out=tally.rows_left_out,
        verdict=verdict,
    )


def _day(day: str, active: Cohort, everyone: Cohort, control: str, width: float) -> Day:
    arms: dict[str, dict[str, Figure]] = {arm: {} for arm in active.arms}
    for metric, totals in everyone.totals.items():
        for arm, lift in _lifts(everyone, totals, everyone.before.get(metric), control, width).items():
            arms[arm][metric] = Figure(
                active.totals[metric][active.arms[arm]].value, lift.lift, lift.interval
            )
    return Day(day, active.sizes, arms)


def _lifts(
    cohort: Cohort, totals: Totals, before: Totals | None, control: str, width: float
) -> dict[str, Lift]:
    found = dict(zip(cohort.arms, estimates(totals, list(cohort.arms.values()), before), strict=True))
    return {
        arm: compare(estimate, found[control], width) if arm != control and control in found else Lift()
        for arm, estimate in found.items()
    }


def _variance_removed(adjusted: Lift, plain: Lift) -> float:
    if adjusted.standard_error is None or not plain.standard_error:
        return 0.0
    return 1 - (adjusted.standard_error / plain.standard_error) ** 2


def _check_sample_ratio(sizes: dict[str, int], planned: dict[str, float]) -> SampleRatio:
    p_value = sample_ratio_p_value(sizes, planned)
    return SampleRatio(planned, p_value, p_value >= _SAMPLE_RATIO_ALPHA)
