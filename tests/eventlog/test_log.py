import itertools
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import duckdb
import pyarrow.parquet as pq
import pytest

from tastemaker.errors import UserError
from tastemaker.eventlog.event import SCHEMA
from tastemaker.eventlog.log import EventLog
from tastemaker.eventlog.rewriting import worth_merging
from tastemaker.eventlog.writer import Overtaken, writing
from tests.eventlog import children
from tests.eventlog.helpers import NOW, append, event, items, read, rows, start

TODAY = datetime.fromtimestamp(NOW, UTC).date()


@pytest.fixture
def log(tmp_path):
    """Items 0 to 29, over three days, in three files a day."""
    log = EventLog(tmp_path / "events")
    for first in (0, 10, 20):
        append(log, map(event, range(first, first + 10)))
    return log


def file_count(log):
    return len(list(log.folder.rglob("*.parquet")))


def test_duckdb_reads_the_folder_as_it_stands_with_late_events_in_their_own_day(log):
    found = duckdb.sql(f"SELECT item_id::INT, day FROM '{log.folder}/**/*.parquet' ORDER BY 1").fetchall()
    assert found == [(number, TODAY - timedelta(number % 3)) for number in range(30)]


def test_a_snapshot_covers_the_days_asked_for(log):
    with log.snapshot(TODAY - timedelta(1), TODAY - timedelta(1)) as snapshot:
        assert sorted(int(row["item_id"]) for row in read(snapshot.files)) == list(range(1, 30, 3))


def test_reading_a_log_that_was_never_written_creates_nothing(tmp_path):
    assert rows(EventLog(tmp_path / "events")) == []
    assert not list(tmp_path.iterdir())


def test_writers_at_once_get_distinct_arrivals(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: append(EventLog(tmp_path), [event(n), event(n + 20)]), range(20)))
    assert items(EventLog(tmp_path)) == list(range(40))
    assert len({row["arrival"] for row in rows(EventLog(tmp_path))}) == 40


def test_a_writer_that_was_overtaken_is_refused(log):
    with writing(log) as writer:
        writer.append(SCHEMA.empty_table(), {"source": 5})
    with writing(log) as writer, pytest.raises(Overtaken):
        writer.expect({"source": 0})


def test_tidying_merges_each_day_and_changes_no_row(log):
    before = sorted(rows(log), key=lambda row: row["arrival"])
    log.tidy()
    assert file_count(log) == 3
    assert sorted(rows(log), key=lambda row: row["arrival"]) == before
    assert all(pq.read_schema(file).equals(SCHEMA) for file in log.folder.rglob("*.parquet"))


def test_merging_drops_a_second_delivery_but_not_a_repeat(tmp_path):
    log = EventLog(tmp_path)
    for _ in range(2):
        append(log, [event(0, event_id="once"), event(3)])
    log.tidy()
    assert items(log) == [0, 3, 3]


@pytest.mark.parametrize(
    ("megabytes", "merged"),
    [([0.1, 0.1, 30], 2), ([2, 30], 0), ([2, 3, 4], 3), ([0.1, 20, 20], 3), ([70, 70], 0)],
)
def test_a_big_file_is_not_rewritten_for_a_few_more_rows(tmp_path, megabytes, merged):
    files = [tmp_path / str(at) for at in range(len(megabytes))]
    for file, size in zip(files, megabytes, strict=True):
        with file.open("wb") as sparse:
            sparse.truncate(int(size * 2**20))
    assert worth_merging(files) == files[:merged]


def test_days_expire_only_under_a_retention(log):
    append(log, [event(99, timestamp=1)])
    log.tidy()
    assert len(log.days()) == 4
    EventLog(log.folder, retention_days=1).tidy()
    assert items(log) == [number for number in range(30) if number % 3 < 2]
    assert len(log.days()) == 2


def test_a_snapshot_outlasts_merging_expiry_erasure_and_appends(log):
    with log.snapshot() as snapshot:
        append(log, [event(30)])
        log.erase(["1"], wait=False)
        EventLog(log.folder, retention_days=1).tidy()
        assert len(read(snapshot.files)) == 30
    log.tidy()
    assert items(log) == [number for number in range(31) if number % 7 != 1]


def test_erasure_removes_rows_and_dead_letters_and_keeps_the_user_out(log):
    letters = [{"message": text} for text in ('{"user_id": 1,', "?user_id=1&", '{"user_id":"12"')]
    with writing(log) as writer:
        writer.append(SCHEMA.empty_table(), writer.set_aside(letters))
    log.erase(["1"])
    append(log, [event(36), event(37)])
    assert items(log) == [number for number in [*range(30), 37] if number % 7 != 1]
    assert json.loads(log.dead_letters.read_text()) == letters[2]
    with log.snapshot() as snapshot:
        assert snapshot.erased == {"1"}


def test_tidying_killed_at_each_step_loses_and_repeats_nothing(tmp_path):
    for step in itertools.count(1):
        log = EventLog(tmp_path / str(step))
        append(log, [event(0), event(15)])
        append(log, [event(3)])
        log.erase(["1"], wait=False)
        child = start(children.tidying, log.folder, step)
        child.join()
        assert items(log) in ([0, 3], [0, 3, 15])
        log.tidy()
        assert (items(log), file_count(log)) == ([0, 3], 1)
        if child.exitcode != -9:
            break
    assert child.exitcode == 0 and step > 10


def test_a_newer_format_is_refused(log):
    (log.folder / "_manifest.json").write_text('{"format_version": 2, "unheard_of": 1}')
    with pytest.raises(UserError, match="Upgrade"):
        rows(log)
