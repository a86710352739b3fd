import errno
import os

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tastemaker.data import runs
from tastemaker.data.events import open_events
from tastemaker.data.settings import Scoring
from tastemaker.errors import UserError
from tastemaker.resources import Resources, limited_to
from tests.data.reading import by_pair, read, saved

NOW = 1_767_225_600
COLUMNS = ("totals", "hidden", "last_seen", "counts")


def simulated(size, text_ids=False):
    random = np.random.default_rng(size)
    users, items = (random.zipf(1.3, size) % most - 5 for most in (3000, 500))
    return pa.table(
        {
            "user": [f"user-{user}" for user in users] if text_ids else users * 2**40,
            "item": [f"é{item}" for item in items] if text_ids else items,
            "time": NOW + random.integers(10**6, size=size),
            "action": random.choice(["view", "buy", "click", "dislike", "impression"], size),
            "x": random.lognormal(0, 8, size).clip(max=1e17) * random.choice([1, 1, 0, -1], size),
        }
    )


@pytest.fixture
def spills(monkeypatch):
    """Small runs and buckets, of which few are held. Lists the size of each write to disk."""
    writes, write = [], os.pwrite

    def write_some(file, data, place):
        writes.append(write(file, data[:30_000], place))
        return writes[-1]

    for name, value in {"RUN_EVENTS": 3001, "BUCKET_EVENTS": 500, "SAMPLE_STEP": 7}.items():
        monkeypatch.setattr(runs, name, value)
    monkeypatch.setattr(runs, "memory_budget", lambda: 500_000)
    monkeypatch.setattr(os, "pwrite", write_some)
    return writes


@pytest.mark.parametrize(("text_ids", "threads"), [(False, 1), (True, 3)])
def test_spilled_sums_equal_sql_bit_for_bit(spills, text_ids, threads):
    scoring = Scoring(score="x", hide_seen=["buy"])
    with (
        limited_to(Resources(threads=threads)),
        open_events([], scoring, frame=simulated(60_000, text_ids)) as events,
    ):
        data = events.interactions()
        expected = events.space.rows(f"""
            SELECT user_id, item_id, CAST({events.recipe.total("score")} AS FLOAT), bool_or(hides),
                max(if(score > 0, time, 0)), count_if(score > 0)
            FROM ({events.sql}) WHERE score IS NOT NULL GROUP BY 1, 2 ORDER BY 1, 2""")
        exposure = events.space.rows(f"""
            SELECT count_if(action = 'impression'), count_if(action = 'click') FROM ({events.sql})
            GROUP BY item_id HAVING count(score) > 0 ORDER BY item_id""")
    assert sum(spills) > 1_000_000
    for at, column in enumerate(COLUMNS, 2):
        assert list(by_pair(data, column).items()) == [(row[:2], row[at]) for row in expected]
    assert list(zip(*data.impressions.to_pydict().values(), strict=True)) == exposure


def test_a_full_disk_is_explained(spills, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "pwrite", refuse)
    with pytest.raises(UserError, match=r"(?s)No space left.*TMPDIR"):
        read(frame=simulated(20_000))


@pytest.mark.parametrize("side", [10, 100])
def test_more_pairs_than_the_limit_are_refused(monkeypatch, side):
    assert np.iinfo(np.int32).max >= runs.MAX_PAIRS
    events = pa.table({"user": np.arange(200) % side, "item": np.arange(200) % 100 // side})
    monkeypatch.setattr(runs, "MAX_PAIRS", 100)
    assert len(read(frame=events).histories.items) == 100
    monkeypatch.setattr(runs, "MAX_PAIRS", 99)
    with pytest.raises(UserError, match=r"more than 99 user-item pairs.*window_days"):
        read(frame=events)


def test_pairs_past_32_bits_keep_their_place():
    ids = np.arange(70_000)
    histories = read(frame=pa.table({"user": ids, "item": ids[::-1]})).histories
    assert np.array_equal(histories.items, ids[::-1]) and np.array_equal(histories.starts[:-1], ids)


def test_one_busy_pair_saturates_its_count_but_not_its_total():
    data = read(frame=pa.table({"user": [1] * 200_000, "item": [2] * 200_000}))
    assert (by_pair(data), by_pair(data, "counts")) == ({(1, 2): 200_000}, {(1, 2): 65535})


def test_minimum_counts_match_sql():
    events = simulated(5000).select(["user", "item"])
    data = read(frame=events, min_item_users=4, min_user_items=3, hide_seen=False)
    kept = duckdb.sql("""
        FROM (SELECT user, item, count(*) FROM events GROUP BY 1, 2
              QUALIFY count(*) OVER (PARTITION BY item) >= 4)
        QUALIFY count(*) OVER (PARTITION BY user) >= 3""").fetchall()
    assert by_pair(data) == {(user, item): total for user, item, total in kept}
    assert data.rows.kept == sum(total for _, _, total in kept)
    assert set(data.rows.dropped) == {"item has too few users", "user has too few items"}


def test_damage_late_in_a_file_is_the_users_error(tmp_path):
    path = tmp_path / "events.parquet"
    ids = np.arange(1_500_000)
    pq.write_table(pa.table({"user": ids, "item": ids}), path, row_group_size=100_000, use_dictionary=False)
    with path.open("r+b") as file:
        file.seek(pq.read_metadata(path).row_group(14).column(0).data_page_offset)
        file.write(b"\xff" * 1000)
    with pytest.raises(UserError, match="cannot be read"):
        read(path)


def test_full_width_actions_are_the_usual_ones(tmp_path):
    path = saved(tmp_path, "user,item,action\n1,1,ｂｕｙ\n1,1,ＶＩＥＷ\n1,1,view\n")
    assert by_pair(read(path, weights={"buy": 50, "ｖｉｅｗ": 1})) == {(1, 1): 52}


@pytest.mark.parametrize(
    ("rows", "items"),
    [
        ("1,Mug,2\nTotal,,2\n,,\n", [1]),
        ("1,Mug,2\nTotal,Toothpaste,3\n", ["1", "Total"]),
        ("Total,,3\n1,Mug,2\n", ["1", "Total"]),
    ],
)
def test_a_catalogs_closing_total_is_no_item(tmp_path, rows, items):
    catalog = saved(tmp_path, "id,title,price\n" + rows, "items.csv")
    assert read(saved(tmp_path, "user,item\n1,1\n"), catalog={"path": catalog}).items.ids.to_pylist() == items


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("as_of", ["2026-01-31", "2026-01-31T00:00:00", "2026-01-31T10:00:00+08:00", None])
def test_as_of_survives_json(as_of):
    scoring = Scoring(as_of=as_of)
    assert Scoring.model_validate_json(scoring.model_dump_json()) == scoring
