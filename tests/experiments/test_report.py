from dataclasses import asdict
from datetime import date

import numpy as np
import pandas as pd
import pytest

from tastemaker.data.settings import Source
from tastemaker.errors import UserError
from tastemaker.experiments.logs import measure_traffic, report_log
from tastemaker.experiments.plan import plan
from tastemaker.experiments.settings import Analysis

START = pd.Timestamp("2026-03-01")


def simulate(users, click=None, stay=None, days=4, seed=0):
    """`users` is each arm's size; `click` and `stay` multiply an arm's click rate and watch time."""
    rng = np.random.default_rng(seed)
    arms = pd.Series(np.repeat(list(users), list(users.values())))
    rate = rng.beta(2, 6, len(arms)) * arms.map(click or {}).fillna(1).to_numpy(float)
    who = np.repeat(np.arange(len(arms)), 1 + rng.poisson(3 * days, len(arms)))
    when = START + pd.to_timedelta(rng.integers(days * 86_400, size=len(who)), "s")
    shown = pd.DataFrame({"user_id": who, "item_id": 1, "timestamp": when, "group": arms.to_numpy()[who]})
    clicks = shown[rng.random(len(who)) < rate[who]]
    seconds = rng.exponential(100, len(clicks)) * clicks["group"].map(stay or {}).fillna(1).to_numpy(float)
    tips = clicks[rng.random(len(clicks)) < 0.1]
    steps = [
        shown.assign(action="impression"),
        clicks.assign(action="click"),
        clicks.assign(action="watch", watch_seconds=seconds.round()),
        tips.assign(action="tip", tip=rng.integers(1, 20, len(tips))),
    ]
    return pd.concat(steps, ignore_index=True)


def report(log, shares=None, start=None, **analysis):
    return report_log(
        Source(), "group", "old", Analysis.parse(analysis), shares=shares, start=start, frame=log
    )


def by_hand(rows):
    count = rows["action"].value_counts()
    return {
        "ctr": count["click"] / count["impression"],
        "atu": rows["watch_seconds"].sum() / count["click"],
        "arpu": rows["tip"].sum() / rows["user_id"].nunique(),
    }


def values(figures):
    return {metric: figure.value for metric, figure in figures.items()}


def test_values_per_arm_and_per_day_match_pandas_and_a_planted_lift_wins():
    log = simulate({"old": 4000, "new": 1000}, click={"new": 1.2})
    found = report(log, {"old": 0.8, "new": 0.2})
    for arm, rows in log.groupby("group"):
        assert values(found.arms[arm]) == pytest.approx(by_hand(rows))
        for day, (when, part) in zip(found.days, rows.groupby(rows["timestamp"].dt.date), strict=True):
            assert day.day == str(when) and values(day.arms[arm]) == pytest.approx(by_hand(part))
    low, high = found.arms["new"]["ctr"].lift_interval
    assert 0 < low < 0.2 < high
    assert found.days[-1].arms["new"]["ctr"].lift_interval == (low, high)
    assert (found.verdict.outcome, found.verdict.winner) == ("better", "new")
    assert found.verdict.next_shares == {"old": 0.5, "new": 0.5}
    assert found.rows_counted == len(log)


def test_each_days_interval_is_what_that_days_report_gave():
    log = simulate({"old": 500, "new": 500})
    then = report(log[log["timestamp"] < "2026-03-03"]).arms["new"]["atu"].lift_interval
    assert report(log).days[1].arms["new"]["atu"].lift_interval == pytest.approx(then)


def test_a_harmed_guardrail_stops_a_winner_and_losers_give_up_their_traffic():
    sizes = dict.fromkeys(["old", "bait", "dull", "good", "same"], 1500)
    log = simulate(sizes, click={"bait": 1.6, "dull": 0.7, "good": 1.3}, stay={"bait": 0.5})
    verdict = report(log).verdict
    outcomes = {arm: one.outcome for arm, one in verdict.arms.items()}
    assert outcomes == {"bait": "worse", "dull": "worse", "good": "better", "same": "too early"}
    assert "guardrail atu" in verdict.arms["bait"].text
    assert verdict.next_shares == {"old": 0.3, "bait": 0, "dull": 0, "good": 0.5, "same": 0.2}
    assert report(log, guardrails=[]).verdict.winner == "bait"


def test_too_early_says_how_many_more_users_and_a_tight_interval_says_no_difference():
    log = simulate({"old": 1000, "new": 1000}, seed=1)
    early = report(log).verdict
    assert early.outcome == "too early" and f"{early.arms['new'].more_users:,} more users" in early.text
    assert early.next_shares == {"old": 0.5, "new": 0.5}
    assert report(log, smallest_lift=0.25).verdict.outcome == "no difference"


@pytest.mark.parametrize(
    ("old", "new", "passed", "outcome"),
    [
        (9000, 1000, True, "too early"),
        (9000, 800, False, "withheld"),
        (900, 0, False, "withheld"),
        (2, 0, True, "too early"),
    ],
)
def test_the_sample_ratio_check_goes_by_the_planned_shares(old, new, passed, outcome):
    found = report(simulate({"old": old, "new": new}, days=1), {"old": 0.9, "new": 0.1})
    assert found.users == {"old": old, "new": new}
    assert (found.sample_ratio.passed, found.verdict.outcome) == (passed, outcome)


def test_users_in_two_arms_are_reported_and_many_withhold_the_verdict():
    log = simulate({"old": 500, "new": 500})
    stray = log.drop_duplicates("user_id").assign(group="new", timestamp=START + pd.Timedelta(days=4))
    few = report(pd.concat([log, stray[:7]]))
    assert (few.users_in_two_arms, few.users) == (7, {"old": 500, "new": 500})
    assert report(pd.concat([log, stray])).verdict.outcome == "withheld"


def test_five_payers_one_huge_share_one_cap_that_keeps_their_revenue():
    log = pd.DataFrame({"user_id": range(1000), "group": ["old", "new"] * 500, "action": "tip", "tip": 0.0})
    log.loc[:4, "tip"] = [10, 20, 30, 1_000_000, 40]
    found = report(log, primary="arpu")
    assert found.caps["arpu"] == 40
    old, new = found.arms["old"]["arpu"], found.arms["new"]["arpu"]
    assert (old.value, new.value) == (80 / 500, 1_000_020 / 500)
    assert (old.capped.value, new.capped.value) == pytest.approx((80 / 500, 60 / 500))
    assert found.verdict.outcome == "too early"


def test_a_cheat_hides_a_win_from_the_raw_figure_but_not_from_the_capped_one():
    log = simulate({"old": 1000, "new": 1000}, stay={"new": 1.3})
    log.loc[log["watch_seconds"].first_valid_index(), "watch_seconds"] = 1e6
    assert report(log, primary="atu").verdict.outcome == "too early"
    assert report(log, primary="atu", judge_capped=True).verdict.outcome == "better"


def test_days_before_the_start_narrow_the_interval_and_leave_the_values_alone():
    log = simulate({"old": 1500, "new": 1500}, days=10)
    during = log["timestamp"] >= "2026-03-07"
    plain = report(log[during]).arms["new"]["ctr"]
    for found in report(log, start=date(2026, 3, 7)), report(log.assign(group=log["group"].where(during))):
        adjusted = found.arms["new"]["ctr"]
        assert adjusted.value == plain.value and adjusted.cuped_variance_removed > 0.25
        assert np.ptp(adjusted.lift_interval) < 0.87 * np.ptp(plain.lift_interval)
        assert found.rows_left_out == {"before or outside the experiment": (~during).sum()}


def test_rows_without_an_arm_are_joined_by_user():
    log = simulate({"old": 300, "new": 300})
    sparse = log.assign(group=log["group"].where(log["action"] == "impression"))
    assert report(sparse).arms == report(log).arms


def test_own_metrics_are_sql():
    log = simulate({"old": 1000, "new": 1000}, stay={"new": 0.6})
    metrics = {
        "payers": {"numerator": "tip > 0", "once_per_user": True},
        "score": {"numerator": "1000 * tip + watch_seconds"},
        "bounces": {
            "numerator": "action = 'watch' AND watch_seconds < 30",
            "denominator": "action = 'watch'",
            "lower_is_better": True,
        },
    }
    found, new = report(log, metrics=metrics, primary="bounces", guardrails=[]), log[log["group"] == "new"]
    assert found.arms["new"]["payers"].value == new[new["tip"] > 0]["user_id"].nunique() / 1000
    assert found.arms["new"]["score"].value == (1000 * new["tip"].sum() + new["watch_seconds"].sum()) / 1000
    assert found.arms["new"]["bounces"].lift > 0 and found.verdict.outcome == "worse"


def test_a_messy_file_gives_the_clean_result_and_counts_what_it_drops(tmp_path):
    log = simulate({"old": 200, "new": 200}).reset_index(names="event_id")
    messy = pd.concat([log, log[:5], log[:2].assign(user_id=None)]).sample(frac=1, random_state=0)
    messy = messy.assign(action=messy["action"].str.upper(), tip=messy["tip"] + 0.0)
    messy.rename(columns={"user_id": "User ID"}).to_csv(
        tmp_path / "log.csv", sep=";", index=False, encoding="utf-16"
    )
    found = report_log(Source(path=tmp_path / "log.csv"), "Group", "old")
    assert found.rows_left_out == {"no user": 2, "duplicate event": 5}
    expected = report(log).arms["new"]
    assert values(found.arms["new"]) == values(expected)
    assert found.arms["new"]["ctr"].lift_interval == pytest.approx(expected["ctr"].lift_interval)


def test_a_log_without_times_or_tips_gets_one_look_at_what_it_has():
    found = asdict(report(simulate({"old": 100, "new": 100}).drop(columns=["timestamp", "tip"])))
    assert (found["days"], found["checked_daily"], list(found["arms"]["new"])) == ([], False, ["ctr", "atu"])


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda log: log.rename(columns={"group": "groups"}), {}, "Did you mean 'groups'"),
        (lambda log: log.replace("old", "olde"), {}, "Did you mean 'olde'"),
        (lambda log: log.assign(group=log["user_id"]), {}, "more than 50 arms"),
        (lambda log: log[:0], {}, "No row"),
        (lambda log: log.assign(tip=np.inf), {}, "'arpu' is infinite"),
        (lambda log: log.assign(timestamp="soon"), {}, "unreadable time"),
        (lambda log: log.drop(columns="tip"), {"primary": "arpu"}, "needs a column 'tip'"),
        (lambda log: log, {"shares": {"old": 0.5, "neu": 0.5}}, "'new' with no planned share"),
        (lambda log: log, {"metrics": {"m": {"numerator": "sum(tip)"}}}, "metrics.m.numerator fails"),
    ],
)
def test_mistakes_are_named(change, options, message):
    with pytest.raises(UserError, match=message):
        report(change(simulate({"old": 50, "new": 50})), **options)


def test_a_plan_from_a_log_knows_that_returning_users_add_little():
    traffic = measure_traffic(Source(), Analysis(), frame=simulate({"old": 2000}, days=8))
    assert traffic.baseline == pytest.approx(0.25, abs=0.01)
    days = [
        plan(traffic, lift, Analysis(), {"old": 0.5, "new": 0.5}, "old").days for lift in (0.3, 0.12, 0.01)
    ]
    assert days[0] == 1 and 4 <= days[1] <= 14 and days[2] is None
