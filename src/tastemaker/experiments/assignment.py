"""Which arm a user is in.

A user's bucket is the first four bytes of MD5("experiment:user"), big-endian, modulo 10,000.
MD5 because PHP, every database and Spark have it built in; nothing here is secret.
"""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Self

import numpy as np
import pyarrow as pa

from tastemaker.arrays import Array, Indices
from tastemaker.errors import UserError
from tastemaker.resources import thread_count

BUCKETS = 10_000
_FREE = ""
_IDS_PER_TASK = 1 << 16


def bucket(experiment: str, user_id: int | str) -> int:
    digest = hashlib.md5(f"{experiment}:{user_id}".encode(), usedforsecurity=False).digest()
    return int.from_bytes(digest[:4]) % BUCKETS


def bucket_sql(experiment: str, user_id: str) -> str:
    """The same in DuckDB, from two SQL expressions."""
    return f"('0x' || md5({experiment} || ':' || {user_id}::VARCHAR)[:8])::UINTEGER % {BUCKETS}"


def buckets(experiment: str, user_ids: pa.Array | pa.ChunkedArray) -> Array:
    from tastemaker.data.workspace import ArrowStream, connect, literal

    users = pa.table({"id": user_ids})
    batches = users.to_batches(_IDS_PER_TASK)  # DuckDB shares whole batches among its threads.
    with connect(threads=thread_count()) as db:
        db.register("users", ArrowStream(pa.Table.from_batches(batches, users.schema)))
        query = f"SELECT ({bucket_sql(literal(experiment), 'id')})::SMALLINT AS bucket FROM users"
        return np.asarray(db.execute(query).fetchnumpy()["bucket"])


@dataclass(frozen=True)
class Assignment:
    experiment: str
    ranges: list[tuple[int, str]]
    """(end, arm), ascending. A bucket belongs to the first range whose end is above it."""

    @classmethod
    def deal(cls, experiment: str, shares: dict[str, float], earlier: Self | None = None) -> Self:
        """Move as few users as possible from `earlier`: only an arm that shrinks gives any up."""
        sizes = _sizes(shares)
        owners = []
        for owner in earlier.owners if earlier else [_FREE] * BUCKETS:
            keeps = sizes.get(owner, 0) > 0
            owners.append(owner if keeps else _FREE)
            if keeps:
                sizes[owner] -= 1
        waiting = (arm for arm in sorted(sizes) for _ in range(sizes[arm]))
        dealt = enumerate((owner or next(waiting) for owner in owners), start=1)
        return cls(experiment, [list(run)[-1] for _, run in groupby(dealt, key=lambda pair: pair[1])])

    @cached_property
    def owners(self) -> list[str]:
        """The arm of each bucket."""
        owners: list[str] = []
        for end, arm in self.ranges:
            owners += [arm] * (end - len(owners))
        return owners

    @cached_property
    def arms(self) -> list[str]:
        return sorted({arm for _, arm in self.ranges})

    @property
    def shares(self) -> dict[str, float]:
        return {arm: self.owners.count(arm) / BUCKETS for arm in self.arms}

    def arm(self, user_id: int | str) -> str:
        return self.owners[bucket(self.experiment, user_id)]

    def arm_numbers(self, user_ids: pa.Array | pa.ChunkedArray) -> Indices:
        """Each user's arm, as a position in `arms`. Pass many ids at once: a call starts DuckDB."""
        numbers = np.searchsorted(self.arms, self.owners).astype(np.int32)
        return numbers[buckets(self.experiment, user_ids)]


def _sizes(shares: dict[str, float]) -> dict[str, int]:
    """Whole buckets for each arm. The largest arm absorbs the rounding."""
    sizes = {arm: round(share * BUCKETS) for arm, share in sorted(shares.items())}
    sizes[max(sizes, key=sizes.__getitem__)] += BUCKETS - sum(sizes.values())
    for arm, size in sizes.items():
        if size <= 0 < shares[arm]:
            raise UserError(f"The share of arm '{arm}' is too small. Make it at least {1 / BUCKETS}, or 0.")
    return sizes
