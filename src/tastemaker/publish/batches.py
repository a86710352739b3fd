"""Streams of lists. A batch has a row for each entry: its owner's id, the item's id, rank, score, source.

The owner is a user, or an item for lists of similar items. A list is in rank order and never spans batches.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import pyarrow as pa

from tastemaker.arrays import Array

T = TypeVar("T")


def list_bounds(batch: pa.RecordBatch) -> Array:
    """The row at which each list starts, and then the number of rows."""
    return np.append(np.flatnonzero(np.from_dlpack(batch["rank"]) == 1), len(batch))


def pieces(batches: Iterable[pa.RecordBatch], rows: int) -> Iterator[pa.RecordBatch]:
    """Cut batches between lists, into pieces of about `rows` rows. None is empty."""
    for batch in batches:
        bounds = list_bounds(batch)
        cuts = np.unique(bounds[np.searchsorted(bounds, [*range(0, len(batch), rows), len(batch)])])
        for start, length in zip(cuts, np.diff(cuts), strict=False):
            yield batch.slice(start, length)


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
