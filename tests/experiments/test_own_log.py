import pytest

from tastemaker.errors import UserError
from tastemaker.eventlog.event import Event, to_table
from tastemaker.eventlog.log import EventLog
from tastemaker.eventlog.writer import writing
from tastemaker.experiments.logs import report_phase
from tastemaker.experiments.phases import enter_phase
from tastemaker.experiments.settings import Experiment

DAY = 86_400
START = 20_000 * DAY + 3600


def experiment(share=0.5, **changes):
    arms = {"old": {"share": 1 - share}, "new": {"share": share}}
    return Experiment.parse({"name": "home", "control": "old", "arms": arms} | changes)


def event(user, action, seconds, **fields):
    return Event(user_id=user, item_id=1, action=action, timestamp=START + seconds, **fields).row(0)


def exposure(phase, user, seconds):
    return event(user, "exposure", seconds, arm=phase.assignment.arm(user), phase=phase.label)


def stored(folder, rows):
    log = EventLog(folder / "events")
    with writing(log) as writer:
        writer.append(to_table(rows), {})
    return log


def revenue(report):
    return sum((report.arms[arm]["arpu"].value or 0) * users for arm, users in report.users.items())


def test_events_count_from_a_users_first_exposure_and_only_once(tmp_path):
    phase = enter_phase(tmp_path, experiment(), now=START)
    rows = [
        event(1, "tip", 5, tip=1000),
        exposure(phase, 1, 10.7),
        event(1, "tip", 10, tip=1),  # Stamped in whole seconds, just after the exposure.
        exposure(phase, 1, 20),
        event(1, "tip", 2 * DAY, tip=2, event_id="a"),
        event(1, "tip", 2 * DAY + 1, tip=2, event_id="a"),
        exposure(phase, 2, 30),
        event("never exposed", "tip", 30, tip=1000),
    ]
    report = report_phase(tmp_path, experiment(), stored(tmp_path, rows))
    assert (report.phase, sum(report.users.values()), revenue(report)) == ("home/1", 2, 3)
    assert report.rows_left_out == {"duplicate event": 1, "before or outside the experiment": 2}


def test_going_back_to_earlier_shares_pools_nothing(tmp_path):
    rows = []
    for at, share in enumerate([0.1, 0.5, 0.1]):
        phase = enter_phase(tmp_path, experiment(share), now=START + at * 100)
        rows += [exposure(phase, 1, at * 100 + 1), event(1, "tip", at * 100 + 2, tip=10**at)]
    log = stored(tmp_path, rows)
    assert [revenue(report_phase(tmp_path, experiment(0.1), log, n)) for n in (1, 2, None)] == [1, 10, 100]
    assert report_phase(tmp_path, experiment(0.1), log, 2).sample_ratio.planned == {"old": 0.5, "new": 0.5}
    with pytest.raises(UserError, match="phases 1 to 3"):
        report_phase(tmp_path, experiment(), log, 4)


def test_published_lists_are_judged_by_the_hash_even_if_the_server_logs_a_few_exposures(tmp_path):
    phase = enter_phase(tmp_path, experiment(), publishing=True, now=START)
    rows = [exposure(phase, 0, 1), event("too soon", "tip", -1, tip=1000)]
    for user in range(300):
        rows.append(
            event(user, "tip", 60, tip=(1 + user % 3) * (2 if phase.assignment.arm(user) == "new" else 1))
        )
    report = report_phase(tmp_path, experiment(primary="arpu"), stored(tmp_path, rows))
    assert report.users["new"] == sum(phase.assignment.arm(user) == "new" for user in range(300))
    assert sum(report.users.values()) == 300 and report.verdict.winner == "new"


def test_cuped_uses_the_days_before_the_first_phase_only(tmp_path):
    enter_phase(tmp_path, experiment(0.4), now=START)
    phase = enter_phase(tmp_path, experiment(), now=START + 3 * DAY)
    during = [exposure(phase, user, 3 * DAY) for user in range(200)]
    during += [event(user, "tip", 3 * DAY + 1, tip=1 + user % 7) for user in range(200)]
    removed = []
    for seconds in DAY, -DAY:
        earlier = [event(user, "tip", seconds, tip=1 + user % 7) for user in range(200)]
        log = stored(tmp_path / str(seconds), earlier + during)
        removed.append(report_phase(tmp_path, experiment(), log).arms["new"]["arpu"].cuped_variance_removed)
    assert removed == pytest.approx([0, 1])


def test_an_experiment_with_no_events_is_too_early_and_one_not_started_says_so(tmp_path):
    log = EventLog(tmp_path / "events")
    with pytest.raises(UserError, match="has not started"):
        report_phase(tmp_path, experiment(), log)
    enter_phase(tmp_path, experiment())
    assert report_phase(tmp_path, experiment(), log).verdict.outcome == "too early"


def test_a_phase_in_which_the_winner_has_everyone_gives_no_verdict(tmp_path):
    phase = enter_phase(tmp_path, experiment(1), now=START)
    log = stored(tmp_path, [exposure(phase, user, 1) for user in range(100)])
    report = report_phase(tmp_path, experiment(1), log)
    assert (report.users, report.verdict.outcome) == ({"new": 100}, "withheld")


def test_own_metrics_reach_an_events_further_fields(tmp_path):
    selling = experiment(metrics={"revenue": {"numerator": "extra ->> 'price'"}})
    phase = enter_phase(tmp_path, selling, now=START)
    rows = [exposure(phase, 1, 1), event(1, "buy", 2, price=9.5), event(1, "view", 3, page="home")]
    report = report_phase(tmp_path, selling, stored(tmp_path, rows))
    assert report.arms[phase.assignment.arm(1)]["revenue"].value == 9.5
