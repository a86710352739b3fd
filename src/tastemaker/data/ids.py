"""The users' own ids, and the row or column number of each."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tastemaker.arrays import Array, Indices

Id = int | str


@dataclass(frozen=True)
class IdMap:
    """Distinct ids in ascending order, as int64 or large_string. An id's number is its position."""

    ids: pa.Array

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def is_integer(self) -> bool:
        return bool(pa.types.is_integer(self.ids.type))

    def find(self, given: Id) -> int:
        """The number of one id, or -1. 42 and "42" are the same id; "042" is another."""
        wanted: Id = str(given)
        if self.is_integer:
            try:
                wanted = int(wanted)
            except ValueError:
                return -1
            if str(wanted) != str(given):
                return -1
        at = bisect_left(self.ids, wanted, key=lambda scalar: scalar.as_py())
        return at if at < len(self) and self.ids[at].as_py() == wanted else -1

    def find_all(self, given: Sequence[Id] | pa.Array | pa.ChunkedArray) -> Indices:
        """The number of each id, or -1."""
        if not isinstance(given, pa.Array | pa.ChunkedArray):
            # Hashing every known id pays only for a long list.
            if len(given) * 200 < len(self) or len(given) < 20:
                return np.array([self.find(one) for one in given], np.int32)
            given = pa.array([str(one) for one in given], pa.large_string())
        known = self.ids
        if given.type != known.type:
            given, known = given.cast(pa.large_string()), known.cast(pa.large_string())
        import pyarrow.compute as pc

        return np.array(pc.index_in(given, value_set=known).fill_null(-1), np.int32)

    def take(self, numbers: Array) -> pa.Array:
        return self.ids.take(numbers)
