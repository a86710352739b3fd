import os
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tastemaker.errors import UserError
from tastemaker.eventlog.log import EventLog
from tastemaker.eventlog.settings import IngestSettings
from tastemaker.jobs import ingest as job
from tastemaker.jobs.ingest import ingest
from tastemaker.state.settings import StateSettings
from tastemaker.state.shared import open_state
from tests import collectors
from tests.collectors import eventually
from tests.eventlog import children
from tests.eventlog.helpers import dead_letters, items, kill, message, rows, start
from tests.servers import free_port

QUICK = {"heartbeat.interval.ms": 100, "fetch.wait.max.ms": 20, "reconnect.backoff.max.ms": 200}


@pytest.fixture
def kafka():
    with collectors.kafka() as broker:
        yield broker


@pytest.fixture
def log(tmp_path):
    return EventLog(tmp_path / "events")


def reading(kafka, /, **changes):
    usual = {"brokers": kafka.brokers, "topic": kafka.topic, "batch_seconds": 0.05, "kafka": QUICK}
    return IngestSettings(**usual | changes)


@contextmanager
def in_background(settings, log):
    stop = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(ingest, settings, log, stop=stop)
        try:
            yield running
        finally:
            stop.set()
            running.result()


def offsets(log):
    return sum(at for source, at in log.positions().items() if source.startswith("kafka"))


def test_each_run_takes_up_where_the_log_ends(kafka, log):
    kafka.send([message(0), b"oops", message(1)])
    counts = ingest(reading(kafka), log, once=True)
    assert (counts.messages, counts.stored, counts.rejected) == (3, 2, 1)
    [letter] = dead_letters(log)
    assert letter["message"] == "oops" and "offset 0" in letter["origin"] and "JSON" in letter["reason"]
    kafka.send([message(2, timestamp=None)], timestamp=1_700_000_000_000)
    assert ingest(reading(kafka, group="another"), log, once=True).stored == 1
    assert items(log) == [0, 1, 2]
    assert min(row["timestamp"] for row in rows(log)).timestamp() == 1_700_000_000


@pytest.mark.parametrize(("kills", "feeding"), [(50, None), (16, StateSettings())], ids=["direct", "feeding"])
def test_random_kills_lose_and_repeat_nothing(kafka, log, tmp_path, kills, feeding):
    """Two consumers at a time. Being in separate groups, each is sure that it owns every partition."""
    chance, sent, alive = random.Random(6), 0, []

    def progressed(beyond):
        return lambda: offsets(log) > beyond or not any(child.is_alive() for child in alive)

    for number in range(kills):
        before = offsets(log)
        kafka.send([*map(message, range(sent, sent + 200)), f"bad {number}".encode()])
        sent += 200
        settings = reading(kafka, group=f"group-{number}", batch_size=chance.randint(40, 150))
        fatal_sync = chance.choice([None, chance.randint(1, 25)])
        alive.append(start(children.ingesting, settings, tmp_path, feeding, fatal_sync))
        if len(alive) == 2:
            eventually(progressed(before))
            time.sleep(chance.random() * 0.03)
            kill(alive.pop(0))
    kill(alive.pop())
    assert offsets(log) > 10 * kills
    ingest(reading(kafka), log, feeding and open_state(feeding, tmp_path, log), once=True)
    assert items(log) == list(range(sent))
    assert sorted(letter["message"] for letter in dead_letters(log)) == sorted(
        f"bad {n}" for n in range(kills)
    )


def test_members_joining_and_leaving_a_group(kafka, log, monkeypatch):
    storing, store = set(), job._Sink.store

    def note_who_stores(sink, batch):
        store(sink, batch)
        storing.add(sink)
        return batch

    monkeypatch.setattr(job._Sink, "store", note_who_stores)
    settings, sent = reading(kafka, batch_size=20, kafka=QUICK | {"session.timeout.ms": 2000}), 0

    def send_until(condition):
        nonlocal sent
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline
            kafka.send(map(message, range(sent, sent + 8)))
            sent += 8
            time.sleep(0.05)

    with in_background(settings, log):
        send_until(lambda: offsets(log))
        with in_background(settings, log) as second:
            send_until(lambda: len(storing) == 2)
        kafka.send(map(message, range(sent, sent + 8)))
        eventually(lambda: offsets(log) == sent + 8)
    assert second.result().stored > 0
    assert items(log) == list(range(sent + 8))


def test_a_broker_outage_only_delays(kafka, log, caplog):
    kafka.send(map(message, range(300)))
    with in_background(reading(kafka, batch_size=50), log):
        eventually(lambda: offsets(log))
        with kafka.outage():
            eventually(lambda: "Kafka:" in caplog.text)
        kafka.send(map(message, range(300, 400)))
        eventually(lambda: offsets(log) == 400)
    assert items(log) == list(range(400))


def test_a_full_disk_only_delays(kafka, log, tmp_path):
    kafka.send([*map(message, range(300)), b"bad"])
    child = start(children.ingesting_without_room, reading(kafka), tmp_path)
    try:
        eventually((tmp_path / "refused").exists)
        assert items(log) == []
        os.kill(child.pid, signal.SIGUSR1)
        eventually(lambda: offsets(log) == 301)
    finally:
        kill(child)
    assert items(log) == list(range(300))
    assert len(dead_letters(log)) == 1


def test_security_settings_reach_the_client_and_passwords_stay_hidden(log, monkeypatch, caplog):
    monkeypatch.setattr(job, "_PATIENCE_SECONDS", 0.5)
    secure = {
        "security.protocol": "SASL_SSL",
        "sasl": {"mechanism": "PLAIN", "username": "u", "password": "hush"},
    }
    settings = IngestSettings(brokers=f"127.0.0.1:{free_port()}", kafka=secure)
    with pytest.raises(UserError, match="Cannot read the topic 'events'") as error:
        ingest(settings, log, once=True)
    assert "sasl_ssl://" in caplog.text
    assert "hush" not in f"{error.value}{caplog.text}{settings}{settings.model_dump_json()}"


@pytest.mark.parametrize("key", ["sasl.pasword", "auto.offset.reset"])
def test_a_wrong_property_is_named(log, key):
    with pytest.raises(UserError, match=key):
        ingest(IngestSettings(brokers=f"127.0.0.1:{free_port()}", kafka={key: "latest"}), log, once=True)
