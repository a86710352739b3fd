import codecs
import gzip
import json
import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tastemaker.errors import UserError
from tastemaker.eventlog.log import EventLog
from tastemaker.eventlog.settings import IngestSettings
from tastemaker.jobs.ingest import ingest
from tests import collectors
from tests.collectors import eventually
from tests.eventlog import children
from tests.eventlog.helpers import dead_letters, items, message, rows, start


@pytest.fixture
def log(tmp_path):
    return EventLog(tmp_path / "events")


@pytest.fixture
def file(tmp_path):
    return tmp_path / "events.log"


def write(file, numbers):
    with file.open("ab") as opened:
        opened.writelines(message(number) + b"\n" for number in numbers)


def catch_up(file, log):
    return ingest(IngestSettings(files=[file], batch_size=3), log, once=True)


def test_files_renamed_compressed_or_truncated_between_runs(file, log):
    write(file, range(10))
    catch_up(file, log)
    write(file, range(10, 20))
    file.with_name("events.log.2.gz").write_bytes(gzip.compress(file.read_bytes()))
    file.unlink()
    write(file, range(20, 30))
    catch_up(file, log)
    write(file, range(30, 40))
    file.with_name("events.log-20260501").write_bytes(file.read_bytes())
    os.truncate(file, 0)
    write(file, range(40, 70))
    catch_up(file, log)
    assert catch_up(file, log).messages == 0
    assert items(log) == list(range(70))


def test_files_that_begin_alike_are_both_read(file, log):
    write(file, [0, *range(1, 9)])
    catch_up(file, log)
    file.rename(file.with_name("events.log.1"))
    write(file, [0, *range(11, 29)])
    catch_up(file, log)
    assert catch_up(file, log).messages == 0
    assert items(log) == [0, 0, *range(1, 9), *range(11, 29)]


def test_half_a_line_waits_for_its_other_half(file, log):
    file.write_bytes(message(0) + b"\n" + message(1)[:20])
    assert catch_up(file, log).messages == 1
    with file.open("ab") as opened:
        opened.write(message(1)[20:] + b"\n")
    assert catch_up(file, log).rejected == 0
    assert items(log) == [0, 1]


def test_half_a_line_that_was_abandoned_is_a_dead_letter(file, log):
    file.write_bytes(message(0) + b"\n" + b'{"user')
    os.utime(file, (0, 0))
    catch_up(file, log)
    assert [letter["message"] for letter in dead_letters(log)] == ['{"user']


def test_a_file_as_an_editor_saves_it(file, log):
    file.write_bytes(codecs.BOM_UTF8 + message(0) + b"\r\n\r\n" + message(1))
    assert catch_up(file, log).rejected == 0
    assert items(log) == [0, 1]


def test_a_damaged_archive_is_reported_and_does_not_stall_the_rest(file, log, caplog):
    file.with_name("events.log.1.gz").write_bytes(b"not gzip")
    write(file, range(3))
    assert catch_up(file, log).stored == 3
    assert "events.log.1.gz" in caplog.text


def test_a_missing_file_is_named(file, log):
    with pytest.raises(UserError, match=r"no log file .*events\.log"):
        catch_up(file, log)


def test_kills_between_rotations(file, log, tmp_path):
    chance = random.Random(2)
    for turn in range(8):
        write(file, range(turn * 100, turn * 100 + 100))
        settings = IngestSettings(files=[file], batch_size=5)
        start(children.ingesting, settings, tmp_path, None, chance.randint(1, 40)).join()
        if turn % 2:
            file.rename(file.with_name(f"events.log.{turn}"))
    assert 0 < len(items(log)) < 800
    ingest(IngestSettings(files=[file]), log, once=True)
    assert items(log) == list(range(800))


def test_following_a_real_nginx_through_rotation(log, tmp_path):
    stop = threading.Event()
    with (
        collectors.nginx(tmp_path) as nginx,
        httpx.Client(trust_env=False) as app,
        ThreadPoolExecutor() as pool,
    ):
        running = pool.submit(ingest, IngestSettings(files=[nginx.log], batch_seconds=0.01), log, stop=stop)
        try:
            for number in range(90):
                assert app.post(nginx.url, content=message(number)).status_code == 204
                if number % 30 == 15:
                    nginx.rotate(f"events.log.{number}")
            eventually(lambda: len(items(log)) >= 90)
        finally:
            stop.set()
    assert running.result().stored == 90
    assert items(log) == list(range(90))


def test_from_a_beacon_through_nginx_rsyslog_and_kafka(log, tmp_path):
    name = '主播 "1"\\\n%41'
    many = b"[" + b",".join(message(number) for number in range(2, 700)) + b"]"
    stop = threading.Event()
    with (
        collectors.kafka() as kafka,
        collectors.nginx(tmp_path) as nginx,
        collectors.rsyslog(tmp_path, kafka),
        httpx.Client(trust_env=False) as app,
        ThreadPoolExecutor() as pool,
    ):
        first = json.dumps({"user_id": name, "item_id": 0, "action": "view"}, ensure_ascii=False, indent=1)
        statuses = [
            app.post(nginx.url, content=first).status_code,
            app.get(nginx.url, params={"user_id": name, "item_id": 1, "action": "view"}).status_code,
            app.post(nginx.url, content=iter([many[:100], many[100:]])).status_code,
            app.post(nginx.url, content=b"\xff").status_code,
            app.options(nginx.url).status_code,
            app.put(nginx.url, content=message(0)).status_code,
            app.post(nginx.url, content=many * 2).status_code,
        ]
        assert statuses == [204, 204, 204, 204, 204, 405, 413]
        settings = IngestSettings(brokers=kafka.brokers, topic=kafka.topic, batch_seconds=0.05)
        pool.submit(ingest, settings, log, stop=stop)
        try:
            eventually(lambda: len(items(log)) >= 700)
            with kafka.outage():
                nginx.rotate("events.log.1")
                app.post(nginx.url, content=message(700))
            eventually(lambda: len(items(log)) > 700 and log.dead_letters.exists())
        finally:
            stop.set()
    assert items(log) == list(range(701))
    assert [row["user_id"] for row in rows(log) if row["action"] == "view"] == [name, name]
    assert [letter["reason"] for letter in dead_letters(log)] == ["not UTF-8"]
