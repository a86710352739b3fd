"""The statistics, against tea-tasting and against simulated experiments whose truth is known."""

from math import log1p

import numpy as np
import pyarrow as pa
import pytest
import tea_tasting
from scipy.stats import binomtest

from tastemaker.experiments.boundaries import alpha_per_arm, daily_looks, single_look
from tastemaker.experiments.inference import Totals, cap, compare, estimates, sample_ratio_p_value
from tastemaker.experiments.plan import Traffic, plan
from tastemaker.experiments.settings import Analysis

ONCE = single_look(0.05)


def lift(totals, controls, boundary=ONCE, before=None):
    control, arm = estimates(totals, [slice(0, controls), slice(controls, None)], before)
    return compare(arm, control, boundary)


def is_significant(found):
    return found.interval is not None and not found.interval[0] <= 0 <= found.interval[1]


def unequal_users(rng, users, days, boost=1.0):
    """Running totals of impressions, clicks and watch time. The busiest tenth make over half of them."""
    activity, rate, stay = rng.lognormal(0, 1.5, users), rng.beta(2, 10, users), rng.lognormal(4, 0.8, users)
    impressions = rng.poisson(activity, (days, users))
    clicks = rng.binomial(impressions, np.minimum(rate * boost, 1))
    return (np.cumsum(daily, axis=0, dtype=float) for daily in (impressions, clicks, rng.gamma(clicks, stay)))


@pytest.mark.parametrize("ratio", [False, True])
@pytest.mark.parametrize("cuped", [False, True])
def test_lifts_and_intervals_match_tea_tasting(ratio, cuped):
    data = tea_tasting.make_users_data(n_users=40_000, covariates=True, rng=1).sort_by("variant")
    data = data.append_column("one", pa.array(np.ones(len(data))))
    names = ["orders", "sessions" if ratio else "one"]
    earlier = ["orders_covariate", "sessions_covariate" if ratio else "one"]
    if ratio:
        metric = tea_tasting.RatioOfMeans(*names, *(earlier if cuped else []))
    else:
        metric = tea_tasting.Mean(names[0], earlier[0] if cuped else None)
    expected = tea_tasting.Experiment(metric=metric).analyze(data)["metric"]

    totals, before = (Totals(*(data[name].to_numpy() * 1.0 for name in pair)) for pair in (names, earlier))
    found = lift(totals, data["variant"].to_pylist().count(0), before=before if cuped else None)
    assert found.lift == pytest.approx(expected.rel_effect_size, abs=1e-5)
    interval = expected.rel_effect_size_ci_lower, expected.rel_effect_size_ci_upper
    assert found.interval == pytest.approx(interval, abs=5e-5)


def test_a_thousand_experiments_with_no_effect_give_five_percent_false_alarms_and_no_more_if_checked_daily():
    rng, widths = np.random.default_rng(0), daily_looks(0.05, range(1, 29), 28)
    once, daily = np.zeros(2), np.zeros(2)
    for _ in range(1000):
        impressions, clicks, seconds = unequal_users(rng, 600, 28)
        for at, (above, below) in enumerate([(clicks, impressions), (seconds, clicks)]):
            once[at] += is_significant(lift(Totals(above[-1], below[-1]), 300))
            looks = (lift(Totals(above[day], below[day]), 300, widths[day]) for day in range(28))
            daily[at] += any(map(is_significant, looks))
    assert once / 1000 == pytest.approx([0.05, 0.05], abs=0.02)
    assert (daily / 1000 <= 0.05).all()


@pytest.mark.parametrize("controls", [1000, 1800])
def test_a_planted_lift_is_covered(controls):
    rng, covered = np.random.default_rng(1), 0
    for _ in range(500):
        impressions, clicks, _ = unequal_users(rng, 2000, 3, np.where(np.arange(2000) < controls, 1, 1.2))
        low, high = lift(Totals(clicks[-1], impressions[-1]), controls).interval
        covered += low <= 0.2 <= high
    assert 0.93 <= covered / 500 <= 0.99


@pytest.mark.parametrize("controls", [1000, 1800])
def test_rare_and_huge_payments_give_few_false_alarms(controls):
    rng = np.random.default_rng(2)
    tips = (rng.random((1000, 2000)) < 0.08) * rng.lognormal(0, 2, (1000, 2000))
    assert np.mean([is_significant(lift(Totals(row, np.ones(2000)), controls)) for row in tips]) <= 0.06


def test_cuped_keeps_the_error_rate_among_unequal_users():
    rng, alarms = np.random.default_rng(7), 0
    for _ in range(1000):
        impressions, clicks, _ = unequal_users(rng, 2000, 2)
        during = Totals(clicks[1] - clicks[0], impressions[1] - impressions[0])
        alarms += is_significant(lift(during, 1000, before=Totals(clicks[0], impressions[0])))
    assert alarms / 1000 == pytest.approx(0.05, abs=0.02)


@pytest.mark.parametrize("growth", [0.5, 1, 2])
def test_daily_boundaries_spend_the_whole_error_rate_and_no_more(growth):
    information = np.arange(1, 57) ** growth
    steps = np.random.default_rng(3).standard_normal((60_000, 56)) * np.sqrt(np.diff(information, prepend=0))
    crossed = np.abs(steps.cumsum(axis=1) / np.sqrt(information)) > daily_looks(
        0.05, information.tolist(), 28
    )
    assert crossed[:, :28].any(axis=1).mean() == pytest.approx(0.045, abs=0.003)
    assert crossed.any(axis=1).mean() == pytest.approx(0.0475, abs=0.003)


def test_three_challengers_together_keep_the_error_rate():
    means = np.random.default_rng(4).standard_normal((50_000, 4))
    scores = np.abs(means[:, 1:] - means[:, :1]) / np.sqrt(2)
    assert 0.04 < (scores > single_look(alpha_per_arm(0.05, 3))).any(axis=1).mean() <= 0.05


def test_an_arm_where_nobody_clicks_loses():
    clicks = np.concatenate([np.random.default_rng(5).binomial(10, 0.1, 1000), np.zeros(1000)])
    found = lift(Totals(clicks, np.full(2000, 10.0)), 1000)
    assert found.lift == found.interval[0] == -1 and found.interval[1] < -0.8


def test_a_cap_keeps_a_heavy_users_own_rate():
    capped, limit = cap(Totals(np.array([1.0] * 99 + [500]), np.array([10.0] * 99 + [5000])), 99)
    assert limit == 1 and capped.value == pytest.approx(0.1) and capped.denominator.max() == 10


def test_the_sample_ratio_test_is_the_binomial_one():
    p_value = sample_ratio_p_value({"a": 5130, "b": 4870}, {"a": 0.5, "b": 0.5})
    assert p_value == pytest.approx(binomtest(5130, 10_000).pvalue)


def test_a_plan_for_one_look_matches_tea_tasting():
    data = pa.table({"bought": (np.arange(100_000) % 10 == 0) * 1.0})
    metric = tea_tasting.Mean("bought", rel_effect_size=log1p(0.05))
    expected = metric.solve_power(data, "n_obs")[0].n_obs
    found = plan(Traffic.of_rate(0.1, 10_000), 0.05, Analysis(checked_daily=False), {"a": 0.5, "b": 0.5}, "a")
    assert found.users == pytest.approx(expected, rel=0.04)
    assert found.days == np.ceil(expected / 10_000)


def test_the_planned_days_find_the_lift_at_least_four_times_in_five():
    days = plan(Traffic.of_rate(0.2, 400), 0.2, Analysis(), {"a": 0.5, "b": 0.5}, "a").days
    rng, width, each = np.random.default_rng(6), daily_looks(0.05, range(1, days + 1), 28)[-1], 200 * days
    bought = rng.random((500, 2 * each)) < np.repeat([0.2, 0.24], each)
    power = np.mean(
        [is_significant(lift(Totals(row * 1.0, np.ones(2 * each)), each, width)) for row in bought]
    )
    assert 0.78 <= power <= 0.92
