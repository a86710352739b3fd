from collections import Counter
from contextlib import contextmanager
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pytest

from tastemaker.data.events import open_events
from tastemaker.data.settings import Scoring
from tastemaker.errors import UserError
from tastemaker.evaluation import splits
from tastemaker.evaluation.targets import targets_of
from tastemaker.models.als import ALS
from tastemaker.recommender.building import build_recommender
from tests.evaluation.logs import DAY, START, table, tastes

SPLITTERS = [splits.default_split, splits.time_split, splits.random_split, splits.leave_last_out]


@contextmanager
def opened(frame, **scoring):
    with open_events([], Scoring(**scoring), frame=frame) as events:
        yield events


def rows(events):
    return sorted(events.space.rows(f"SELECT user_id, item_id, time FROM ({events.sql})"))


@pytest.mark.parametrize("splitter", SPLITTERS)
def test_every_event_is_on_one_side_whatever_the_row_order(splitter):
    log, tests = tastes(), []
    for frame in (log, log.take(np.random.default_rng(1).permutation(len(log)))):
        with opened(frame) as events:
            split = splitter(events)
            tests.append(rows(split.test))
            assert sorted(rows(split.train) + tests[-1]) == rows(events)
    assert tests[0] == tests[1] != []


@pytest.mark.parametrize("splitter", SPLITTERS)
def test_a_training_set_can_be_split_again(splitter):
    with opened(tastes()) as events:
        outer = splitter(events.cached())
        assert len(rows(splitter(outer.train).test)) > len(rows(outer.test)) / 2


def test_the_default_holds_out_the_newest_fifth():
    with opened(tastes()) as events:
        split = splits.default_split(events)
        train, test = ([time for *_, time in rows(side)] for side in (split.train, split.test))
    assert max(train) < min(test)
    assert len(test) == pytest.approx(1200, abs=2)


@pytest.mark.parametrize("times", [None, [START] * 6000])
def test_a_log_without_useful_times_is_split_by_pair(times):
    log = tastes().drop_columns("timestamp")
    with opened(log.append_column("timestamp", pa.array(times)) if times else log) as events:
        split, other = splits.default_split(events), splits.default_split(events, seed=1)
        train, test, reseeded = (
            {row[:2] for row in rows(one)} for one in (split.train, split.test, other.test)
        )
        with pytest.raises(UserError, match="--split random"):
            splits.time_split(events)
    assert not train & test
    assert len(test) / len(train | test) == pytest.approx(0.2, abs=0.03)
    assert test != reseeded


def test_windows_follow_each_other_and_train_on_all_before():
    with opened(table(*((1, day, day) for day in range(10)))) as events:
        found = [
            (len(rows(s.train)), [r[1] for r in rows(s.test)]) for s in splits.rolling_splits(events, 3, 2)
        ]
        with pytest.raises(UserError, match="nothing to train on"):
            splits.rolling_splits(events, 5, 2)
    assert found == [(4, [4, 5]), (6, [6, 7]), (8, [8, 9])]


def test_leave_last_out_takes_one_item_and_never_a_users_only_one():
    log = table((1, 1, 0), (1, 2, 5), (1, 3, 2), (2, 1, 0), (2, 1, 1), (3, 1, 4), (3, 2, 4))
    with opened(log) as events:
        test = rows(splits.leave_last_out(events).test)
    assert test[0] == (1, 2, START + 5 * DAY)
    assert Counter(user for user, *_ in test) == {1: 1, 3: 1}


@pytest.mark.parametrize("as_of", [None, datetime.fromtimestamp(START + 20 * DAY, UTC)])
def test_events_after_the_split_change_nothing_in_the_model(as_of):
    def past_and(future):
        past, cut = tastes(), START + 15 * DAY
        parts = [past.filter(past["timestamp"].to_numpy() <= cut)]
        return pa.concat_tables([*parts, future.filter(future["timestamp"].to_numpy() > cut)])

    scoring = {"scale": "minmax", "window_days": 10, "half_life_days": 5, "min_item_users": 2, "as_of": as_of}
    snapshots = []
    for future in (tastes(), tastes(seed=1, events=60_000)):
        with opened(past_and(future), **scoring) as events:
            data = splits.time_split(events, days=5).train.interactions()
        snapshots.append(build_recommender(data, ALS(factors=8), Scoring(**scoring)).snapshot)
    one, other = snapshots
    assert one.data.as_of == other.data.as_of <= START + 15 * DAY
    assert one.data.scaling == other.data.scaling
    for role, model in one.models.items():
        np.testing.assert_equal(dict(model.learned), dict(other.models[role].learned))


def test_targets_number_known_items_and_count_the_rest():
    past = [("ann", "a", 0), ("bob", "b", 0), ("bob", "c", 1)]
    future = [("ann", "a", 9), ("ann", "c", 9), ("ann", "new", 9), ("bob", "b", 9), ("stranger", "a", 9)]
    with opened(table(*past, *future), hide_seen=False) as events:
        split = splits.time_split(events, days=2)
        data = split.train.interactions()
        first, every = (targets_of(split.test, data, repeats=repeats) for repeats in (False, True))
    assert (first.users.tolist(), first.relevant.indices.tolist(), first.counts.tolist()) == ([0], [2], [2])
    assert every.relevant.to_scipy().toarray().tolist() == [[1, 0, 1], [0, 1, 0]]
    assert every.counts.tolist() == [3, 1]
