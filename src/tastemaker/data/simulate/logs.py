"""Event logs of a simulated world, streamed in time order. A batch never spans two days."""

from collections.abc import Callable, Iterator
from datetime import date
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from tastemaker.arrays import Array
from tastemaker.data.recipe import DAY
from tastemaker.data.simulate.world import Visits, World

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

LAST_DAY = date(2026, 1, 15)
_BATCH_ROWS = 1 << 16  # Small enough for NumPy's temporaries to stay in the cache.
_ROW_GROUP_BATCHES = 8

Columns = dict[str, pa.Array]


def shop_events(world: World, events: int, days: int = 60, last_day: date = LAST_DAY) -> pa.RecordBatchReader:
    """user_id, product_id, action (search, view or buy) and timestamp. A purchase follows a view."""

    def draw(rows: int, rng: np.random.Generator) -> Columns:
        visits = world.visits(rows, rng)
        dice = rng.random(rows)
        searches = dice > 0.9
        buys = (dice < np.where(visits.liked, 0.08, 0.02)) & ~visits.cheating
        visits, action = _steps(visits, first=1 - searches, count=1 + buys, rows=rows)
        return {
            "user_id": world.user_ids(visits.users),
            "product_id": world.item_ids(visits.items),
            "action": pa.array(["search", "view", "buy"]).take(action),
        }

    return _stream(draw, world.seed, events, days, last_day)


def live_events(
    world: World, events: int, days: int = 15, last_day: date = LAST_DAY, impressions: bool = True
) -> pa.RecordBatchReader:
    """user_id, item_id, action, watch_seconds, tip and timestamp.

    A visit goes impression, click, watch, tip, and may stop after the first or the third.
    Without `impressions` there are only watches and tips: many more pairs for the same number of rows.
    """

    def draw(rows: int, rng: np.random.Generator) -> Columns:
        visits = world.visits(rows, rng)
        dice = rng.random(rows)
        enters = (dice < 0.4) | visits.cheating if impressions else np.ones(rows, bool)
        tips = enters & (rng.random(rows) < np.where(visits.cheating, 0.2, 0.004 + 0.016 * visits.liked))
        first = np.full(rows, 0 if impressions else 2)
        visits, action = _steps(visits, first, count=1 + 2 * enters + tips - first, rows=rows)
        size = np.exp(rng.standard_normal(rows, dtype=np.float32)) * (1 + 19 * visits.cheating)
        seconds = np.minimum(1 + size * (40 + 200 * visits.liked), DAY).astype(np.int32)
        return {
            "user_id": world.user_ids(visits.users),
            "item_id": world.item_ids(visits.items),
            "action": pa.array(["impression", "click", "watch", "tip"]).take(action),
            "watch_seconds": pa.array(seconds * (action == 2)),
            "tip": pa.array(np.ceil(size) * (action == 3)),
        }

    return _stream(draw, world.seed, events, days, last_day)


def write_days(events: pa.RecordBatchReader, folder: Path) -> None:
    """Write a simulated log as Hive-style partitions: folder/day=YYYY-MM-DD/events.parquet."""
    import pyarrow.parquet as pq

    for day, batches in groupby(events, key=lambda batch: batch["timestamp"][0].as_py().date()):
        partition = folder / f"day={day}"
        partition.mkdir(parents=True, exist_ok=True)
        with pq.ParquetWriter(partition / "events.parquet", events.schema, use_dictionary=["action"]) as file:
            for _, group in groupby(enumerate(batches), key=lambda pair: pair[0] // _ROW_GROUP_BATCHES):
                file.write_table(pa.Table.from_batches([batch for _, batch in group]))


def visit_counts(world: World, visits: int) -> "csr_matrix":
    """Visits per user and item: float32, with sorted int32 indices."""
    from scipy.sparse import csr_matrix

    rng = np.random.default_rng([world.seed, 3])
    users, items = np.empty(visits, np.int32), np.empty(visits, np.int32)
    for start in range(0, visits, _BATCH_ROWS):
        stop = min(start + _BATCH_ROWS, visits)
        users[start:stop], items[start:stop], *_ = world.visits(stop - start, rng)
    return csr_matrix((np.ones(visits, np.float32), (users, items)), shape=(world.users, world.items))


def _steps(visits: Visits, first: Array, count: Array, rows: int) -> tuple[Visits, Array]:
    """Unroll each visit into `count` consecutive actions from `first`, and keep `rows` of them."""
    ends = np.cumsum(count)
    needed = np.searchsorted(ends, rows) + 1
    visit = np.repeat(np.arange(needed), count[:needed])[:rows]
    action = np.arange(rows) - (ends - count - first)[visit]
    return Visits(*(column[visit] for column in visits)), action


def _stream(
    draw: Callable[[int, np.random.Generator], Columns], seed: int, events: int, days: int, last_day: date
) -> pa.RecordBatchReader:
    first_day = (last_day - date(1970, 1, 1)).days - days + 1

    def batch(day: int, start: int, stop: int, rows_in_day: int) -> pa.RecordBatch:
        columns = draw(stop - start, np.random.default_rng([seed, 4, day, start]))
        seconds = (first_day + day) * DAY + (np.arange(start, stop) * (DAY / rows_in_day)).astype(np.int64)
        return pa.record_batch({**columns, "timestamp": pa.array(seconds * 10**6, pa.timestamp("us"))})

    def batches() -> Iterator[pa.RecordBatch]:
        for day in range(days):
            rows = events * (day + 1) // days - events * day // days
            for start in range(0, rows, _BATCH_ROWS):
                yield batch(day, start, min(start + _BATCH_ROWS, rows), rows)

    return pa.RecordBatchReader.from_batches(batch(0, 0, 1, 1).schema, batches())
