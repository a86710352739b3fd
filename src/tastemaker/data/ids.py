"""The users' own ids, and the row or column number of each."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from tastemaker.arrays import Array, Indices
from tastemaker.data.arrow import as_arrow, numbers_in

Id = int | str

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")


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
        text = str(given)
        if not self.is_integer:
            at = bisect_left(self.ids, text, key=lambda scalar: scalar.as_py())
            return at if at < len(self) and self.ids[at].as_py() == text else -1
        if (whole := as_integer(text)) is None:
            return -1
        at = int(self._integers.searchsorted(np.int64(whole)))
        return at if at < len(self) and self._integers[at] == whole else -1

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
        if self.is_integer:
            return as_arrow(self._integers.take(numbers))
        return self.ids.take(as_arrow(numbers))

    def repeat(self, numbers: Array, times: Array) -> pa.Array:
        if self.is_integer:
            return as_arrow(np.repeat(self._integers[numbers], times))
        return self.take(np.repeat(numbers, times))

    def to_list(self, numbers: Array) -> list[Id]:
        if self.is_integer:
            return list(self._integers[numbers].tolist())
        return [self.ids[number].as_py() for number in numbers.tolist()]

    @cached_property
    def _integers(self) -> Array:
        return numbers_in(self.ids, np.int64)


def as_integer(given: Id) -> int | None:
    """The id as a column of integers would hold it. None for one such as "007" or "abc", which it cannot."""
    text = str(given)
    return int(text) if _INTEGER.fullmatch(text) and -(2**63) <= int(text) < 2**63 else None
