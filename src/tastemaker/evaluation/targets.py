"""What users went on to like, numbered to match a training set."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from tastemaker.arrays import Array, Mask
from tastemaker.data.arrow import as_arrow
from tastemaker.data.events import Events
from tastemaker.data.ids import IdMap
from tastemaker.data.interactions import Interactions
from tastemaker.data.workspace import Workspace
from tastemaker.evaluation.metrics import contains
from tastemaker.kernels.csr import Csr, starts_of
from tastemaker.recommender.audience import Audience


class Targets(NamedTuple):
    users: Array
    """Numbers at training, ascending."""
    relevant: Csr
    """A row for each of `users`, with the items that training knows."""
    counts: Array
    """Each user's relevant items, known to training or not. Never 0."""


def targets_of(
    test: Events, data: Interactions, *, repeats: bool = False, max_users: int | None = None, seed: int = 0
) -> Targets:
    """The known users' first-time likes; with `repeats`, also the repeats that their lists may show."""
    held = HeldOut.of(test, data, max_users, seed, new_users=False)
    wanted = held.likes.keep(~overlap(held.likes, held.hidden(None if repeats else True)))
    rows = np.flatnonzero(wanted.lengths)
    wanted = wanted.take(rows)._replace(shape=(len(rows), len(data.items)))
    return Targets(held.users[rows], wanted.keep(wanted.indices < len(data.items)), wanted.lengths)


@dataclass(frozen=True)
class HeldOut:
    """A row for each test user. Items that training never saw are numbered after those that it did."""

    test: Events
    data: Interactions
    users: Array
    """Each row's number at training, ascending, or -1 for a new user."""
    n_items: int
    all_users: int
    """How many there were before sampling."""
    user_table: str
    item_table: str
    """Both hold `id`, as text, and `number`."""

    @classmethod
    def of(
        cls,
        test: Events,
        data: Interactions,
        max_users: int | None = None,
        seed: int = 0,
        *,
        new_users: bool = True,
    ) -> Self:
        space, known_items = test.space, _numbered(test.space, data.items)
        everyone = space.store(
            "tested",
            f"SELECT id, coalesce(number, -1) AS trained FROM ({_ids(test, 'user_id')}) "
            f"{'LEFT' if new_users else 'INNER'} JOIN ({_numbered(space, data.users)}) USING (id)",
        )
        sample = f"ORDER BY hash(concat(id, '|', {seed})), id LIMIT {max_users}" if max_users else ""
        users = space.store(
            "test_users",
            "SELECT *, row_number() OVER (ORDER BY trained, id) - 1 AS number "
            f"FROM (FROM {everyone} {sample})",
        )
        items = space.store(
            "test_items",
            f"{known_items} UNION ALL SELECT id, row_number() OVER (ORDER BY id) + {len(data.items) - 1} "
            f"FROM ({_ids(test, 'item_id')}) ANTI JOIN ({known_items}) USING (id)",
        )
        [trained] = columns_of(space, f"SELECT trained FROM {users} ORDER BY number")
        n_items, all_users = (space.value(f"SELECT count(*) FROM {table}") for table in (items, everyone))
        return cls(test, data, trained, n_items, all_users, users, items)

    def matrix(self, value: str, keep: str = "value > 0") -> Csr:
        """An aggregate of each pair's test events, for the pairs where that `value` meets `keep`."""
        pairs = f"SELECT user_id, item_id, {value} AS value FROM ({self.test.sql}) GROUP BY 1, 2"
        rows, items, values = columns_of(
            self.test.space,
            f"""
            SELECT u.number, CAST(i.number AS INTEGER), CAST(value AS FLOAT) FROM ({pairs})
            JOIN {self.user_table} u ON CAST(user_id AS VARCHAR) = u.id
            JOIN {self.item_table} i ON CAST(item_id AS VARCHAR) = i.id
            WHERE {keep} ORDER BY 1, 2""",
        )
        lengths = np.bincount(rows, minlength=len(self.users))
        return Csr(starts_of(lengths), items, values, (len(self.users), self.n_items))

    @cached_property
    def likes(self) -> Csr:
        """The pairs whose test events add up to more than nothing."""
        return self.matrix(self.test.recipe.total("score"))

    def hidden(self, hide_seen: bool | None) -> Csr:
        """What each row's lists never show under `rules.hide_seen`. With True, that is the whole history."""
        known = self.users >= 0
        past = Audience.known(self.data, self.users[known]).hidden(hide_seen)
        lengths = np.zeros(len(known), np.int64)
        lengths[known] = past.lengths
        return Csr(starts_of(lengths), past.indices, past.data, (len(known), self.n_items))

    def identities(self) -> Array:
        """A number for each row's user that is the same in every split."""
        return columns_of(self.test.space, f"SELECT hash(id) FROM {self.user_table} ORDER BY number")[0]


def overlap(pairs: Csr, others: Csr) -> Mask:
    """For each entry of `pairs`, whether `others` has it too."""
    return contains(others, pairs.per_entry(np.arange(pairs.shape[0])), pairs.indices)


def columns_of(space: Workspace, query: str) -> list[Array]:
    """A query's numeric columns, which hold no nulls."""
    return [np.from_dlpack(column.combine_chunks()) for column in space.arrow(query).columns]


def _ids(events: Events, column: str) -> str:
    return f"SELECT CAST({column} AS VARCHAR) AS id FROM (SELECT DISTINCT {column} FROM ({events.sql}))"


def _numbered(space: Workspace, known: IdMap) -> str:
    table = pa.Table.from_arrays([known.ids, as_arrow(np.arange(len(known)))], ["id", "number"])
    return f"SELECT CAST(id AS VARCHAR) AS id, number FROM {space.register(table)}"
