"""Streams of lists. A batch has a row for each entry: its owner's id, the item's id, rank, score, source.

The owner is a user, or an item for lists of similar items. A list is in rank order and never spans batches.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import TypeVar

import numpy as np
import pyarrow as pa

from tastemaker.arrays import Array
from tastemaker.data.arrow import texts
from tastemaker.data.ids import Id, as_integer

T = TypeVar("T")


def list_bounds(batch: pa.RecordBatch) -> Array:
    """The row at which each list starts, and then the number of rows."""
    return np.append(np.flatnonzero(np.from_dlpack(batch["rank"]) == 1), len(batch))


def pieces(batches: Iterable[pa.RecordBatch], rows: int) -> Iterator[pa.RecordBatch]:
    """Cut batches between lists, into pieces of about `rows` rows. None is empty."""
    for batch in batches:
        bounds = list_bounds(batch)
        cuts = np.unique(bounds[np.searchsorted(bounds, [*range(0, len(batch), rows), len(batch)])])
        for start, stop in pairwise(cuts):
            yield batch.slice(start, stop - start)


def write_behind(write: Callable[[T], object], parts: Iterable[T]) -> None:
    """Write each part, in order, on a second thread while this one makes the next."""
    with ThreadPoolExecutor(1) as writer:
        pending: Future[object] | None = None
        for part in parts:
            if pending:
                pending.result()
            pending = writer.submit(write, part)
        if pending:
            pending.result()


def without_owners(batches: Iterable[pa.RecordBatch], owners: Sequence[Id]) -> Iterator[pa.RecordBatch]:
    if not owners:
        yield from batches
        return
    import pyarrow.compute as pc

    @cache
    def ids(kind: pa.DataType) -> pa.Array:
        return id_array(owners, kind)

    for batch in batches:
        column = batch.column(0)
        yield batch.filter(pc.invert(pc.is_in(column, ids(column.type))))


def id_array(ids: Sequence[Id], kind: pa.DataType) -> pa.Array:
    return texts([str(one) for one in ids_of_type(ids, pa.types.is_integer(kind))]).cast(kind)


def ids_of_type(ids: Sequence[Id], integer: bool) -> list[Id]:
    """The ids as a column of integers or of text holds them."""
    if not integer:
        return [str(one) for one in ids]
    return [number for number in map(as_integer, ids) if number is not None]
