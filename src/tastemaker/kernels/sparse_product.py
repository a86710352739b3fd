"""The rows of a sparse product, one at a time, each summed into a dense accumulator.

The fullest rows of the right side cause most of the work, so they are kept dense, and left for whoever reads
the accumulator to add by the vector.
"""

from typing import Any, NamedTuple

import numpy as np

from tastemaker.arrays import Array, Floats
from tastemaker.kernels import pool
from tastemaker.kernels.compiling import kernel, part
from tastemaker.kernels.memory import aligned_zeros, plain, round_up
from tastemaker.kernels.selection import Pairs
from tastemaker.kernels.vectors import LANES, prefetch, splat, store

STRIP = 4 * LANES
"""The accumulator's length is a multiple of this."""
AHEAD = np.uint64(48)

_CACHED_SUMS = 2**18
_DENSE_FLOATS = 2**22
"""More would not stay in the cache, and so gain nothing."""
_STRIDE = 16
"""Entries that are read between two looks at `least`."""


class Rows(NamedTuple):
    starts: Array
    columns: Array
    values: Floats

    @classmethod
    def of(cls, matrix: Any, rows: slice) -> "Rows":
        entries = slice(matrix.indptr[rows.start], matrix.indptr[rows.stop])
        return cls(*Pairs.of(matrix, rows), plain(matrix.data[entries], np.float32))


class PackedRows(NamedTuple):
    """The right side of the product. Build it once to rank many rows."""

    n_columns: int
    sparse: Rows
    dense: Floats
    """The fullest rows, end to end."""
    dense_row: Array
    """Each row's place in `dense`, or -1."""
    weights: Floats
    weighted: bool
    least: float = 0.0
    """Above zero, rows are in falling order of value, and are read only until a product is under this."""


class Sums(NamedTuple):
    """One row of the product. `spans` and `dense_starts` list the parts of the right side that it names."""

    sums: Floats
    spans: Array
    span_values: Floats
    dense_starts: Array
    dense_values: Floats

    @classmethod
    def for_(cls, left: Rows, right: PackedRows) -> "Sums":
        longest = np.diff(left.starts).max(initial=0)
        return cls(
            sums=aligned_zeros(right.weights.shape),
            spans=np.empty((longest, 2), np.uint64),
            span_values=np.empty(longest, np.float32),
            dense_starts=np.empty(longest, np.int64),
            dense_values=np.empty(longest, np.float32),
        )


def pack_rows(matrix: Any, weights: Array | None = None, dense_share: float = 1 / 8) -> PackedRows:
    """Prepare to rank by `weights[column] * (left @ matrix)[row, column]`. Weights are not negative."""
    n_rows, n_columns = matrix.shape
    width = round_up(max(n_columns, 1), STRIP)
    lengths = np.diff(matrix.indptr)
    fullest = np.flatnonzero(lengths > max(dense_share * n_columns, STRIP))
    fullest = fullest[np.argsort(-lengths[fullest], kind="stable")[: max(_DENSE_FLOATS // width, 16)]]
    dense = aligned_zeros((len(fullest), width))
    for place, row in enumerate(fullest):
        entries = slice(matrix.indptr[row], matrix.indptr[row + 1])
        dense[place, matrix.indices[entries]] = matrix.data[entries]
    dense_row = np.full(n_rows, -1, np.int32)
    dense_row[fullest] = np.arange(len(fullest))
    padded_weights = aligned_zeros((width,))
    padded_weights[:n_columns] = 1 if weights is None else weights
    sparse = Rows.of(matrix, slice(0, n_rows))
    return PackedRows(n_columns, sparse, dense.ravel(), dense_row, padded_weights, weights is not None)


def sparse_pairs(left: Any, right: PackedRows, pairs: Any) -> Floats:
    """The scores of the entries of `pairs`, a CSR matrix with a row for each of `left`'s."""
    scores = np.empty(len(pairs.indices), np.float32)

    def score(rows: slice) -> None:
        own, entries = Rows.of(left, rows), slice(pairs.indptr[rows.start], pairs.indptr[rows.stop])
        _score_pairs(own, right, Pairs.of(pairs, rows), Sums.for_(own, right), scores[entries])

    pool.run(score, pool.even_spans(left.shape[0], 256))
    return scores


@kernel
def _score_pairs(left: Rows, right: PackedRows, pairs: Pairs, work: Sums, scores: Floats) -> None:
    for row in range(len(left.starts) - 1):
        touched, n_spans, n_dense = accumulate(left, row, right, work)
        for entry in range(pairs.starts[row], pairs.starts[row + 1]):
            column = pairs.columns[entry]
            total = work.sums[column]
            for at in range(n_dense):
                total += work.dense_values[at] * right.dense[work.dense_starts[at] + column]
            scores[entry] = total * right.weights[column]
        if touched * LANES > right.n_columns:
            for first in range(0, len(work.sums), LANES):
                store(work.sums, first, splat(0))
        else:
            for span in range(n_spans):
                for at in range(work.spans[span, 0], work.spans[span, 1]):
                    work.sums[right.sparse.columns[at]] = 0


@part
def accumulate(left: Rows, row: int, right: PackedRows, work: Sums) -> tuple[int, int, int]:
    """List the rows that `row` names, and add up the sparse ones. Returns (entries added, sparse, dense)."""
    starts, columns, values = right.sparse
    touched = n_spans = n_dense = 0
    for entry in range(left.starts[row], left.starts[row + 1]):
        middle, value = left.columns[entry], left.values[entry]
        if right.dense_row[middle] >= 0:
            work.dense_starts[n_dense] = right.dense_row[middle] * len(right.weights)
            work.dense_values[n_dense] = value
            n_dense += 1
        else:
            work.spans[n_spans, 0], work.spans[n_spans, 1] = starts[middle], starts[middle + 1]
            work.span_values[n_spans] = value
            n_spans += 1
            for ahead in (0, _STRIDE):
                prefetch(columns, starts[middle] + ahead)
                prefetch(values, starts[middle] + ahead)
    for span in range(n_spans):
        first, stop, value = work.spans[span, 0], work.spans[span, 1], work.span_values[span]
        if right.least:
            reach = first + np.uint64(_STRIDE)
            while reach < stop and value * values[reach] >= right.least:
                reach += np.uint64(_STRIDE)
            work.spans[span, 1] = stop = min(reach, stop)
        touched += int(np.int64(stop - first))
        rest = end_of_fetching(right, first, stop)
        for at in range(first, rest):
            prefetch(work.sums, columns[at + AHEAD])
            work.sums[columns[at]] += value * values[at]
        for at in range(rest, stop):
            work.sums[columns[at]] += value * values[at]
    return touched, n_spans, n_dense


@part
def end_of_fetching(right: PackedRows, first: np.uint64, stop: np.uint64) -> np.uint64:
    """A wide accumulator is far from the cache, so each sum is fetched some entries early."""
    return max(stop, first + AHEAD) - AHEAD if right.n_columns > _CACHED_SUMS else first
