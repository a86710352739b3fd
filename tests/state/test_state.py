"""One suite for every back end."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import SecretStr

from tastemaker.errors import UserError
from tastemaker.eventlog.event import to_table
from tastemaker.eventlog.settings import IngestSettings
from tastemaker.jobs.ingest import ingest
from tastemaker.state import shared
from tastemaker.state.backend import StateUnavailable
from tests.eventlog import children
from tests.eventlog.helpers import event, items, kill, message, processes, read, rows, start


def live(state, user_id, after=0):
    return [int(row.item_id) for row in state.user(user_id, after).events]


def held(state):
    return sorted(item for user in range(7) for item in live(state, user))


def train(log):
    with log.snapshot() as snapshot:
        return snapshot.reach, read(snapshot.files)


def test_another_worker_sees_an_event_at_once_and_as_the_log_will(state, worker, log):
    user = '主播 "1"\0'
    state.append([event(1, user_id=user, item_id=2**63 + 1, tip=0.1, phase=2, page={"a": [1]}), event(2)])
    seen = worker().user(user, after=0).events
    state.flush()
    assert (seen[0].item_id, seen[0].tip, seen[0].phase) == (str(2**63 + 1), 0.1, "2")
    assert to_table(seen).to_pylist() == [row for row in rows(log) if row["user_id"] == user]


def test_a_read_starts_after_the_given_arrival_and_is_limited_to_the_latest(state, worker):
    state.append([event(number, user_id=1) for number in range(5)])
    assert live(state, 1, after=state.user("1", 0).events[1].arrival) == [2, 3, 4]
    assert live(worker(max_user_events=2), 1) == [3, 4]


def test_an_event_id_counts_once(state, worker):
    assert state.append([event(0, event_id="a"), event(0, event_id="a"), event(7), event(7)]) == (3, 1, 0)
    assert worker().append([event(0, event_id="a")]) == (0, 1, 0)
    assert state.append([]) == (0, 0, 0)
    assert live(state, 0) == [0, 7, 7]


def test_an_orders_id_may_stand_on_each_of_its_items(state):
    assert state.append([event(0, event_id="order"), event(7, event_id="order")]).accepted == 2


def test_trimming_forgets_event_ids_too(state, log):
    state.append([event(0, event_id="主播\n", user_id='"')])
    state.flush()
    state.maintain(oldest_reach=train(log)[0])
    assert state.append([event(0, event_id="主播\n", user_id='"')]).accepted == 1


def test_a_retry_just_after_a_retrain_is_still_recognised(worker, log):
    state = worker(retry_hours=1)
    state.append([event(0, event_id="a")])
    state.flush()
    state.maintain(oldest_reach=train(log)[0])
    assert state.append([event(0, event_id="a")]).duplicates == 1


def test_threads_appending_and_flushing_at_once(state, log, monkeypatch):
    monkeypatch.setattr(shared, "CHUNK", 2)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: (state.append([event(n), event(n + 20)]), state.flush()), range(20)))
    assert items(log) == held(state) == list(range(40))


def test_trimming_stops_at_the_oldest_model_and_at_what_the_log_has(state, log):
    state.append(map(event, range(5)))
    state.flush()
    oldest, _ = train(log)
    state.append(map(event, range(5, 10)))
    state.maintain(oldest)
    assert held(state) == list(range(5, 10))
    assert items(log) == list(range(10))


def test_the_state_stays_bounded_with_no_retraining(worker, log, caplog):
    state = worker(max_events=10)
    for first in range(0, 40, 8):
        state.append(map(event, range(first, first + 8)))
        state.flush()
    assert held(state) == list(range(30, 40))
    assert caplog.text.count("state.max_events") == 1
    assert items(log) == list(range(40))


def test_with_no_flushing_writes_are_refused_rather_than_dropped(worker, log):
    state = worker(max_events=2)
    state.append(map(event, range(4)))
    with pytest.raises(StateUnavailable, match="full"):
        state.append([event(4)])
    state.flush()
    state.append([event(4)])
    state.flush()
    assert items(log) == list(range(5))


def test_every_retained_model_counts_every_event_once(state, worker, log, tmp_path):
    """A server, a feeding ingest, retrains, flushes and trims in random order."""
    chance, file, models, sent = random.Random(5), tmp_path / "beacons.log", [train(log)], 0
    for _ in range(60):
        step = chance.choice(["post", "post", "ingest", "flush", "train", "maintain"])
        if step == "post":
            state.append(map(event, range(sent, sent + 3)))
            sent += 3
        elif step == "ingest":
            with file.open("ab") as opened:
                opened.writelines(message(number) + b"\n" for number in range(sent, sent + 3))
            sent += 3
            ingest(IngestSettings(files=[file]), log, worker(), once=True)
        elif step == "flush":
            state.flush()
        elif step == "train":
            models = [*models[-2:], train(log)]
        else:
            state.maintain(min(reach for reach, _ in models))
        for reach, seen in models:
            later = [item for user in range(7) for item in live(state, user, reach)]
            assert sorted([int(row["item_id"]) for row in seen] + later) == list(range(sent))
    assert len(held(state)) < sent


def test_ingesting_past_the_state_does_not_hide_what_the_server_took(state, log, tmp_path):
    state.append([event(0)])
    (tmp_path / "beacons.log").write_bytes(message(7))
    ingest(IngestSettings(files=[tmp_path / "beacons.log"]), log, once=True)
    reach, seen = train(log)
    assert ([row["item_id"] for row in seen], live(state, 0, reach)) == (["7"], [0])
    state.flush()
    assert items(log) == [0, 7]


def test_a_replaced_state_carries_on_after_the_old_one(state, worker, log, tmp_path):
    state.append([event(0)])
    state.erase(1)
    state.flush()
    reach, _ = train(log)
    fresh = worker(url=SecretStr(f"sqlite:///{tmp_path}/new.sqlite"))
    fresh.append([event(7)])
    fresh.maintain(reach)
    assert (live(fresh, 0, reach), items(log), fresh.erased()) == ([7], [0, 7], {"1"})


def test_kills_lose_no_acknowledged_event_and_repeat_none(settings, state, log, tmp_path):
    chance, acknowledged = random.Random(3), []
    for turn in range(20):
        ours, theirs = processes.Pipe(duplex=False)
        fatal_sync = turn // 2 + 1 if turn % 2 else None
        child = start(children.serving, settings, tmp_path, turn * 100_000, theirs, fatal_sync)
        assert ours.poll(30)
        if fatal_sync:
            child.join()
        time.sleep(chance.random() * 0.03)
        kill(child)
        while ours.poll():
            acknowledged.append(ours.recv())
    state.flush()
    assert items(log) == held(state) == sorted(set(items(log)))
    assert set(acknowledged) <= set(items(log))


def test_erasure_covers_the_state_the_log_and_later_events(state, worker, log):
    state.append([event(0), event(1, event_id="a")])
    state.flush()
    state.append([event(8)])
    worker().erase(1)
    assert state.append([event(15), event(7)]) == (1, 0, 1)
    state.maintain(0)
    assert state.user(1, after=0)[:2] == ([], True)
    assert not state.user(0, after=0).erased
    assert (items(log), state.erased()) == ([0, 7], {"1"})


def test_item_changes_merge_and_reach_other_workers(state, worker):
    other = worker()
    before = other.items()
    state.update_items({"a": {"available": False, "price": 9}, "主播": {"tags": ["x"]}})
    first = other.items()
    state.update_items({"a": {"colour": None}})
    assert before.revision != first.revision != other.user(1, 0).items_revision == other.items().revision
    assert other.items() is other.items()
    assert other.items().available == {"a": False}
    assert other.items().attributes == {"a": {"price": 9, "colour": None}, "主播": {"tags": ["x"]}}
    assert first.attributes["a"] == {"price": 9}


def test_exactly_these_are_on_air(state, worker):
    state.update_items({"old": {"available": True, "price": 1}})
    state.items()
    state.set_available(["!", "b", 3])
    state.update_items({"b": {"available": False}})
    for changes in (state.items(), worker().items()):
        assert (changes.available, changes.exclusive) == ({"!": True, "b": False, "3": True}, True)
        assert changes.attributes == {"old": {"price": 1}}
    state.set_available([])
    assert (state.items().available, state.items().exclusive) == ({}, True)
    state.set_available(None)
    assert (state.items().available, state.items().exclusive) == ({}, False)


@pytest.mark.parametrize("bad", [{"a": {"available": "no"}}, {"": {"x": 1}}, {"a": {"x": float("nan")}}])
def test_a_bad_item_change_changes_nothing(state, bad):
    with pytest.raises(UserError):
        state.update_items({"fine": {"price": 1}} | bad)
    assert state.items().revision == 0
