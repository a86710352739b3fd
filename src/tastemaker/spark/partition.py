"""What a task does with its events: the very reading and scoring of one machine, in its own DuckDB."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tastemaker.arrays import Array
from tastemaker.data.events import Events, open_events
from tastemaker.data.histories import Histories
from tastemaker.data.ids import IdMap
from tastemaker.data.interactions import BadRow
from tastemaker.data.limits import limit_accounts
from tastemaker.data.minimums import rare_events
from tastemaker.data.pairs import Tally, judged, tally
from tastemaker.data.reasons import Reason
from tastemaker.data.recipe import DAY
from tastemaker.data.rejects import SAMPLE_SIZE, unreadable_rows
from tastemaker.data.settings import CatalogSource, Scoring, Source
from tastemaker.data.window import Days, days_in, days_of
from tastemaker.spark.session import one_thread

SOURCE, KNOWN = "source", "known"
"""Beside these, source 0's column "tip" travels as "0:tip", so that one shuffle carries every source."""


@dataclass(frozen=True)
class Census:
    """All that the driver learns of the events. Its size depends on the items alone."""

    read: int
    dropped: Counter[Reason]
    bad_rows: list[BadRow]
    days: Days
    items: pa.Table
    """id, and its pairs, shown and clicked."""

    def __add__(self, other: Self) -> "Census":
        return Census(
            self.read + other.read,
            self.dropped + other.dropped,
            (self.bad_rows + other.bad_rows)[:SAMPLE_SIZE],
            merged_days(self.days, other.days),
            summed_by_id(self.items, other.items),
        )


@dataclass(frozen=True)
class Piece:
    """Some users' histories, with the items in a numbering of their own."""

    users: IdMap
    items: IdMap
    histories: Histories
    census: Census


@dataclass(frozen=True)
class Reader:
    sources: list[Source]
    scoring: Scoring
    listed_items: pa.Table | None
    only_listed: bool
    erased_users: list[str]
    as_of: int | None = None
    all_fans: pa.Table | None = None
    """The `fans` of each `id` over all partitions, where there is a minimum."""

    def days(self, rows: pa.Table) -> Days:
        with self._events(rows) as events:
            return days_in(events.space, events.sql)

    def fans(self, rows: pa.Table) -> pa.Table:
        with self._events(rows) as events:
            counted = self._tally(events, {})
            return pa.table({"id": counted.items.as_read, "fans": counted.histories.fans()})

    def piece(self, rows: pa.Table) -> Piece:
        """`rows` holds every event of its users."""
        with self._events(rows) as events:
            counted = self._tally(events, {})
            days = days_of(counted.histories.last_seen)
            if rare := rare_events(events.space, counted, self.scoring, self._fans_of(counted.items.as_read)):
                counted = self._tally(events, rare)
            if self.scoring.max_user_total:
                limit_accounts(counted.histories, self.scoring.max_user_total)
            unclean = events.feeds if any(reason.is_unreadable for reason in counted.dropped) else []
            bad_rows = [row for feed in unclean for row in unreadable_rows(feed, events.admission, None)]
            census = Census(counted.read, Counter(counted.dropped), bad_rows, days, _item_counts(counted))
            return Piece(counted.users.ids, counted.items.ids, counted.histories, census)

    def _tally(self, events: Events, rare: dict[Reason, str | None]) -> Tally:
        # An item that these users were only shown may be liked in another partition.
        met = f"(SELECT DISTINCT item_id AS id FROM ({events.sql}))" if events.has_actions else None
        return tally(events.space, judged(events.rows(), events.recipe, self.as_of, rare), met)

    def _fans_of(self, items: pa.Array) -> Array | None:
        if self.all_fans is None:
            return None
        return np.array(self.all_fans["fans"].take(pc.index_in(items, self.all_fans["id"])))

    @contextmanager
    def _events(self, rows: pa.Table) -> Iterator[Events]:
        with one_thread(), TemporaryDirectory(prefix="tastemaker-") as folder:
            frames, sources = zip(
                *(self._source(rows, at, Path(folder)) for at in range(len(self.sources))), strict=True
            )
            with open_events(
                sources,
                self.scoring,
                CatalogSource(only_listed=self.only_listed),
                frame=frames[0],
                more_frames=frames[1:],
                catalog_frame=self.listed_items,
                erased_users=self.erased_users,
            ) as events:
                yield events

    def _source(self, rows: pa.Table, at: int, folder: Path) -> tuple[pa.Table, Source]:
        source, prefix = self.sources[at], f"{at}:"
        if SOURCE in rows.column_names:
            rows = rows.filter(pc.equal(rows[SOURCE], at))
        if source.known_users:
            pq.write_table(pa.table({"id": rows[KNOWN].unique()}), file := folder / f"known-{at}.parquet")
            source = source.model_copy(update={"known_users": str(file)})
        own = {name.removeprefix(prefix): rows[name] for name in rows.column_names if name.startswith(prefix)}
        return pa.table(own), source


def _item_counts(counted: Tally) -> pa.Table:
    pairs = np.bincount(counted.histories.items, minlength=counted.histories.n_items)
    shown, clicked = counted.impressions.columns if counted.impressions else [np.zeros_like(pairs)] * 2
    return pa.table({"id": counted.items.as_read, "pairs": pairs, "shown": shown, "clicked": clicked})


def summed_by_id(left: pa.Table, right: pa.Table) -> pa.Table:
    names = left.column_names[1:]
    sums = pa.concat_tables([left, right]).group_by("id").aggregate([(name, "sum") for name in names])
    return pa.table({"id": sums["id"], **{name: sums[f"{name}_sum"] for name in names}})


def merged_days(left: Days, right: Days) -> Days:
    """Each day's newest second, and its count."""
    days: dict[int, tuple[int, int]] = {}
    for newest, count in sorted(left + right):
        days[newest // DAY] = newest, count + days.get(newest // DAY, (0, 0))[1]
    return list(days.values())
