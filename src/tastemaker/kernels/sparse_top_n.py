"""The best N positive entries in each row of a sparse product, which is never held whole.

Each row is summed into one dense accumulator. The fullest rows of the right side cause most of the work, so
they are kept dense and added by the vector while the accumulator is scanned.
"""

from typing import Any, NamedTuple

import numpy as np

from tastemaker.arrays import Array, Floats, Mask
from tastemaker.kernels import pool
from tastemaker.kernels.compiling import kernel, part
from tastemaker.kernels.memory import aligned_zeros, plain, round_up
from tastemaker.kernels.selection import (
    Pairs,
    Ranked,
    close,
    crowded_at,
    keep_best,
    kept_at_most,
    key_of,
    rank_into,
    score_of,
)
from tastemaker.kernels.vectors import LANES, lanes_at_least, load, lowest_bit, prefetch, splat, store

_DENSE_FLOATS = 2**22
"""More would not stay in the cache, and so gain nothing."""
_STRIP = 4 * LANES
_STRIDE = 16
"""Entries that are read between two looks at `least`."""
_CACHED_SUMS = 2**18
_AHEAD = np.uint64(48)
_TINY = np.finfo(np.float32).tiny


class _Rows(NamedTuple):
    starts: Array
    columns: Array
    values: Floats

    @classmethod
    def of(cls, matrix: Any, rows: slice) -> "_Rows":
        entries = slice(matrix.indptr[rows.start], matrix.indptr[rows.stop])
        return cls(*Pairs.of(matrix, rows), plain(matrix.data[entries], np.float32))


class PackedRows(NamedTuple):
    """The right side of the product. Build it once to rank many rows."""

    n_columns: int
    sparse: _Rows
    dense: Floats
    """The fullest rows, end to end."""
    dense_row: Array
    """Each row's place in `dense`, or -1."""
    weights: Floats
    weighted: bool
    least: float = 0.0
    """Above zero, rows are in falling order of value, and are read only until a product is under this."""


class _Work(NamedTuple):
    """`spans` and `dense_starts` list the parts of the right side that one row names, with its values."""

    sums: Floats
    strip: Floats
    spans: Array
    span_values: Floats
    dense_starts: Array
    dense_values: Floats
    keys: Array

    @classmethod
    def for_(cls, left: _Rows, right: PackedRows, candidates: int) -> "_Work":
        longest = np.diff(left.starts).max(initial=0)
        return cls(
            sums=aligned_zeros(right.weights.shape),
            strip=np.empty(_STRIP, np.float32),
            spans=np.empty((longest, 2), np.uint64),
            span_values=np.empty(longest, np.float32),
            dense_starts=np.empty(longest, np.int64),
            dense_values=np.empty(longest, np.float32),
            keys=np.empty(candidates + _STRIP, np.int64),
        )


def pack_rows(matrix: Any, weights: Array | None = None, dense_share: float = 1 / 8) -> PackedRows:
    """Prepare to rank by `weights[column] * (left @ matrix)[row, column]`. Weights are not negative."""
    n_rows, n_columns = matrix.shape
    width = round_up(max(n_columns, 1), _STRIP)
    lengths = np.diff(matrix.indptr)
    fullest = np.flatnonzero(lengths > max(dense_share * n_columns, _STRIP))
    fullest = fullest[np.argsort(-lengths[fullest], kind="stable")[: max(_DENSE_FLOATS // width, 16)]]
    dense = aligned_zeros((len(fullest), width))
    for place, row in enumerate(fullest):
        entries = slice(matrix.indptr[row], matrix.indptr[row + 1])
        dense[place, matrix.indices[entries]] = matrix.data[entries]
    dense_row = np.full(n_rows, -1, np.int32)
    dense_row[fullest] = np.arange(len(fullest))
    padded_weights = aligned_zeros((width,))
    padded_weights[:n_columns] = 1 if weights is None else weights
    sparse = _Rows.of(matrix, slice(0, n_rows))
    return PackedRows(n_columns, sparse, dense.ravel(), dense_row, padded_weights, weights is not None)


def sparse_top_n(
    left: Any,
    right: PackedRows,
    n: int,
    exclude: Any = None,
    allowed: Mask | None = None,
    title: str | None = None,
) -> Ranked:
    """Each row's best columns. `exclude` is a CSR matrix of pairs to skip; `allowed` holds for all rows."""
    ranked = Ranked.empty(left.shape[0], n)
    n = max(min(n, right.n_columns), 1)
    most, crowded = kept_at_most(n), crowded_at(n)
    mask = np.zeros(0, np.bool_) if allowed is None else plain(allowed, np.bool_)

    def rank(rows: slice) -> None:
        keys = np.empty((rows.stop - rows.start, most), np.int64)
        own = _Rows.of(left, rows)
        _search(own, right, Pairs.of(exclude, rows), mask, n, crowded, _Work.for_(own, right, crowded), keys)
        rank_into(ranked, rows, keys, most, np.ones(len(keys)))

    pool.run(rank, pool.even_spans(left.shape[0], task_size(right, n)), title)
    return ranked


def task_size(right: PackedRows, n: int) -> int:
    """Enough rows to pay for a fresh accumulator."""
    return min(max(2**18 // kept_at_most(n), 1), max(right.n_columns // 2048, 256))


def sparse_pairs(left: Any, right: PackedRows, pairs: Any) -> Floats:
    """The scores of the entries of `pairs`, a CSR matrix with a row for each of `left`'s."""
    scores = np.empty(len(pairs.indices), np.float32)

    def score(rows: slice) -> None:
        own, entries = _Rows.of(left, rows), slice(pairs.indptr[rows.start], pairs.indptr[rows.stop])
        _score_pairs(own, right, Pairs.of(pairs, rows), _Work.for_(own, right, 0), scores[entries])

    pool.run(score, pool.even_spans(left.shape[0], 256))
    return scores


@kernel
def _score_pairs(left: _Rows, right: PackedRows, pairs: Pairs, work: _Work, scores: Floats) -> None:
    for row in range(len(left.starts) - 1):
        touched, n_spans, n_dense = _accumulate(left, row, right, work)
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


@kernel
def _search(
    left: _Rows,
    right: PackedRows,
    excluded: Pairs,
    allowed: Mask,
    n: int,
    crowded: int,
    work: _Work,
    best: Array,
) -> None:
    most = best.shape[1]
    for row in range(len(best)):
        touched, n_spans, n_dense = _accumulate(left, row, right, work)
        hidden = excluded.columns[excluded.starts[row] : excluded.starts[row + 1]]
        for at in range(len(hidden)):
            work.sums[hidden[at]] = -np.inf
        if n_dense or touched * LANES > right.n_columns:
            count = _scan_all(right, n_dense, allowed, n, most, crowded, work)
        else:
            count = _scan_touched(right, n_spans, allowed, n, most, crowded, work)
        for at in range(len(hidden)):
            work.sums[hidden[at]] = 0
        close(work.keys, count, n, most)
        for at in range(most):
            best[row, at] = work.keys[at]


@part
def _accumulate(left: _Rows, row: int, right: PackedRows, work: _Work) -> tuple[int, int, int]:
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
        rest = _end_of_fetching(right, first, stop)
        for at in range(first, rest):
            prefetch(work.sums, columns[at + _AHEAD])
            work.sums[columns[at]] += value * values[at]
        for at in range(rest, stop):
            work.sums[columns[at]] += value * values[at]
    return touched, n_spans, n_dense


@part
def _end_of_fetching(right: PackedRows, first: np.uint64, stop: np.uint64) -> np.uint64:
    """A wide accumulator is far from the cache, so each sum is fetched some entries early."""
    return max(stop, first + _AHEAD) - _AHEAD if right.n_columns > _CACHED_SUMS else first


@part
def _scan_all(
    right: PackedRows, n_dense: int, allowed: Mask, n: int, most: int, crowded: int, work: _Work
) -> int:
    sums, weights, dense = work.sums, right.weights, right.dense
    count, floor = 0, _TINY
    for first in range(0, len(sums), _STRIP):
        # Four vectors at once hide the latency of each addition.
        a, b = load(sums, first), load(sums, first + LANES)
        c, d = load(sums, first + 2 * LANES), load(sums, first + 3 * LANES)
        for at in range(n_dense):
            start, value = work.dense_starts[at] + first, splat(work.dense_values[at])
            a, b = a + value * load(dense, start), b + value * load(dense, start + LANES)
            c, d = c + value * load(dense, start + 2 * LANES), d + value * load(dense, start + 3 * LANES)
        bits = np.uint64(0)
        for lane, total in ((0, a), (LANES, b), (2 * LANES, c), (3 * LANES, d)):
            scores = total * load(weights, first + lane) if right.weighted else total
            store(work.strip, lane, scores)
            store(sums, first + lane, splat(0))
            bits |= lanes_at_least(scores, splat(floor)) << np.uint64(lane)
        while bits:
            at = lowest_bit(bits)
            bits &= bits - np.uint64(1)
            work.keys[count] = key_of(work.strip[at], first + at)
            count += len(allowed) == 0 or allowed[first + at]
        if count >= crowded:
            count, worst = keep_best(work.keys, count, n, most)
            # Columns come in rising order, so a later tie loses.
            floor = score_of(worst - 2**32)
    return count


@part
def _scan_touched(
    right: PackedRows, n_spans: int, allowed: Mask, n: int, most: int, crowded: int, work: _Work
) -> int:
    count, floor = 0, _TINY
    for span in range(n_spans):
        first, stop = work.spans[span, 0], work.spans[span, 1]
        rest = _end_of_fetching(right, first, stop)
        for at in range(first, stop):
            if at < rest:
                prefetch(work.sums, right.sparse.columns[at + _AHEAD])
            column = right.sparse.columns[at]
            score = work.sums[column] * right.weights[column] if right.weighted else work.sums[column]
            work.sums[column] = 0
            work.keys[np.uint64(count)] = key_of(score, column)
            count += (score >= floor) & (len(allowed) == 0 or allowed[column])
            if count >= crowded:
                count, worst = keep_best(work.keys, count, n, most)
                floor = score_of(worst)
    return count
