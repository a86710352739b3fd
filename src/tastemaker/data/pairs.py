"""Add events up by user and item, in one pass that also counts the rows that it drops.

DuckDB reads, cleans and scores the rows. Kernels encode their ids and take the sums.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tastemaker.arrays import Array
from tastemaker.data.arrow import as_arrow, numbers_in
from tastemaker.data.histories import Histories
from tastemaker.data.numbering import Numbering, encoder_for, ids_in, number_ids, values_of
from tastemaker.data.reasons import Reason, first_reason
from tastemaker.data.recipe import CLICKS, IMPRESSIONS, SEARCHES, Recipe, is_one_of
from tastemaker.data.runs import Runs, check_size, open_runs
from tastemaker.data.workspace import Workspace
from tastemaker.kernels.memory import plain
from tastemaker.kernels.pair_sums import Batch, Numbers

# A row's facts are one byte: the Reason that it does not count, or 0, and these two flags.
HIDES, IS_CLICK = 32, 64
_FACTS = np.arange(2 * IS_CLICK)
_REASON = _FACTS % HIDES
# A row that does not count may still hide its item, and so make a pair.
_MAY_HIDE = (_REASON > Reason.DUPLICATE) & (_REASON != Reason.TOO_NEW)
_MAKES_PAIR = (_REASON == 0) | (_MAY_HIDE & (_FACTS & HIDES > 0))
_IS_SHOWN = _REASON == Reason.IMPRESSION
_IS_CLICKED = (_FACTS >= IS_CLICK) & ((_REASON == 0) | (_REASON >= Reason.NO_WEIGHT))


@dataclass(frozen=True)
class Tally:
    users: Numbering
    items: Numbering
    histories: Histories
    read: int
    dropped: dict[Reason, int]
    impressions: pa.Table | None
    """Each item's shown and clicked, where any was either."""


def judged(events: str, recipe: Recipe, as_of: int | None, rare: dict[Reason, str | None]) -> str:
    """What `tally` reads. `as_of` is None when it is not yet known; nothing depends on it then."""
    start = recipe.window_start(as_of)
    is_bounded = start is not None or recipe.scoring.as_of is not None
    uncounted = first_reason(
        {Reason.IMPRESSION: is_one_of(IMPRESSIONS), Reason.SEARCH: is_one_of(SEARCHES)},
        str(int(Reason.NO_WEIGHT)),
    )
    late = first_reason(
        {
            Reason.TOO_NEW: f"time > {as_of}" if is_bounded and as_of is not None else None,
            Reason.TOO_OLD: f"time < {start}" if start is not None else None,
        },
        f"CASE WHEN score IS NULL THEN {uncounted} ELSE {first_reason(rare, '0')} END",
    )
    flags = f"CAST(hides AS TINYINT) * {HIDES} + CAST({is_one_of(CLICKS)} AS TINYINT) * {IS_CLICK}"
    return f"""
        SELECT user_id, item_id, coalesce(time, 0) AS time, CAST(reason + {flags} AS TINYINT) AS facts,
            CASE WHEN reason = 0 THEN {recipe.decayed("score", as_of)} ELSE 0 END AS worth
        FROM (SELECT *, coalesce(dropped, {late}) AS reason FROM ({events}))"""


def tally(space: Workspace, rows: str, catalog: str | None) -> Tally:
    """`rows` comes from `judged`. The items include every `id` in the table `catalog`."""
    with open_runs(space) as runs:
        reading = _Reading(space.connection.sql(rows).limit(0).to_arrow_table().schema, runs)
        for batch in space.batches(rows):
            reading.add(batch)
        if catalog:
            for batch in space.batches(f"SELECT id FROM {catalog}"):
                reading.items.encode(values_of(batch["id"]), np.arange(len(batch)))
        users, items = number_ids(space, "user", reading.users), number_ids(space, "item", reading.items)
        counts = [int(reading.rows[reason::HIDES].sum()) for reason in range(HIDES)]
        impressions = reading.exposure.in_order_of(space, items) if len(reading.exposure.items) else None
        del reading
        numbers = Numbers(users.numbers, items.numbers, len(items.ids).bit_length())
        histories = runs.add_up(numbers, len(users.ids), len(items.ids))
    dropped = {reason: counts[reason] for reason in Reason if counts[reason]}
    return Tally(users, items, histories, sum(counts), dropped, impressions)


def impressions_of(space: Workspace, items: Numbering, counts: str) -> pa.Table:
    """One row an item, in order, from a table of id, shown and clicked."""
    return space.arrow(
        "SELECT coalesce(shown, 0) AS shown, coalesce(clicked, 0) AS clicked "
        f"FROM {items.table(space)} LEFT JOIN {counts} USING (id) ORDER BY number"
    )


class _Reading:
    def __init__(self, schema: pa.Schema, runs: Runs) -> None:
        self.users, self.items = (encoder_for(schema.field(name).type) for name in ("user_id", "item_id"))
        self.exposure = _Exposure(schema.field("item_id").type)
        self.runs = runs
        self.rows = np.zeros(len(_FACTS), np.int64)
        """How many rows have each set of facts."""

    def add(self, batch: pa.RecordBatch) -> None:
        facts = numbers_in(batch["facts"], np.uint8)
        counts = np.bincount(facts, minlength=len(_FACTS))
        self.rows += counts
        if counts[_IS_SHOWN | _IS_CLICKED].any():
            self.exposure.add(batch["item_id"], facts)
        rows = (
            np.flatnonzero(_MAKES_PAIR.take(facts)) if counts[~_MAKES_PAIR].any() else np.arange(len(batch))
        )
        users = self.users.encode(values_of(batch["user_id"]), rows)
        items = self.items.encode(values_of(batch["item_id"]), rows)
        check_size(max(len(self.users), len(self.items)))
        worths = plain(numbers_in(batch["worth"], np.float64), np.float64)
        times = numbers_in(batch["time"], np.int64).astype(np.uint32)
        self.runs.add(Batch(rows, users, items, facts & HIDES > 0, worths, times))


class _Exposure:
    """How often each item was shown and clicked. It has its own codes, since neither need make a pair."""

    def __init__(self, kind: pa.DataType) -> None:
        self.items = encoder_for(kind)
        self.counts = np.zeros(0, np.int64)
        """Shown, then clicked, for each code."""

    def add(self, ids: pa.Array, facts: Array) -> None:
        rows = np.flatnonzero((_IS_SHOWN | _IS_CLICKED).take(facts))
        codes = self.items.encode(values_of(ids), rows)
        if 2 * len(self.items) > len(self.counts):
            self.counts = np.pad(self.counts, (0, 2 * len(self.items)))
        np.add.at(self.counts, 2 * codes.astype(np.int64) + _IS_CLICKED.take(facts.take(rows)), 1)

    def in_order_of(self, space: Workspace, items: Numbering) -> pa.Table:
        shown, clicked = map(as_arrow, self.counts[: 2 * len(self.items)].reshape(-1, 2).T)
        counts = space.register(pa.table({"id": ids_in(self.items), "shown": shown, "clicked": clicked}))
        return impressions_of(space, items, counts)
