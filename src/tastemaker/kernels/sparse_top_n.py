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
from tastemaker.kernels.vectors import LANES, lanes_at_least, load, lowest_bit, splat, store

_DENSE_SHARE = 1 / 8
_DENSE_FLOATS = 2**22
"""More would not stay in the cache, and so gain nothing."""
_STRIP = 4 * LANES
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


class _Work(NamedTuple):
    sums: Floats
    strip: Floats
    dense_starts: Array
    dense_values: Floats
    keys: Array

    @classmethod
    def for_(cls, right: PackedRows, candidates: int) -> "_Work":
        return cls(
            sums=aligned_zeros(right.weights.shape),
            strip=np.empty(_STRIP, np.float32),
            dense_starts=np.empty(len(right.dense) // len(right.weights), np.int64),
            dense_values=np.empty(len(right.dense) // len(right.weights), np.float32),
            keys=np.empty(candidates + _STRIP, np.int64),
        )


def pack_rows(matrix: Any, weights: Array | None = None) -> PackedRows:
    """Prepare to rank by `weights[column] * (left @ matrix)[row, column]`. Weights are not negative."""
    n_rows, n_columns = matrix.shape
    width = round_up(max(n_columns, 1), _STRIP)
    lengths = np.diff(matrix.indptr)
    fullest = np.flatnonzero(lengths > max(_DENSE_SHARE * n_columns, _STRIP))
    fullest = fullest[np.argsort(-lengths[fullest], kind="stable")[: max(_DENSE_FLOATS // width, 16)]]
    dense = aligned_zeros((len(fullest), width))
    for place, row in enumerate(fullest):
        entries = slice(matrix.indptr[row], matrix.indptr[row + 1])
        dense[place, matrix.indices[entries]] = matrix.data[entries]
    dense_row = np.full(n_rows, -1, np.int32)
    dense_row[fullest] = np.arange(len(fullest))
    padded_weights = aligned_zeros((width,))
    padded_weights[:n_columns] = 1 if weights is None else weights
    return PackedRows(n_columns, _Rows.of(matrix, slice(0, n_rows)), dense.ravel(), dense_row, padded_weights)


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
        work = _Work.for_(right, crowded)
        _search(_Rows.of(left, rows), right, Pairs.of(exclude, rows), mask, n, crowded, work, keys)
        rank_into(ranked, rows, keys, most, np.ones(len(keys)))

    pool.run(rank, pool.even_spans(left.shape[0], min(max(2**18 // most, 1), 256)), title)
    return ranked


def sparse_pairs(left: Any, right: PackedRows, pairs: Any) -> Floats:
    """The scores of the entries of `pairs`, a CSR matrix with a row for each of `left`'s."""
    scores = np.empty(len(pairs.indices), np.float32)

    def score(rows: slice) -> None:
        own = scores[pairs.indptr[rows.start] : pairs.indptr[rows.stop]]
        _score_pairs(_Rows.of(left, rows), right, Pairs.of(pairs, rows), _Work.for_(right, 0), own)

    pool.run(score, pool.even_spans(left.shape[0], 256))
    return scores


@kernel
def _score_pairs(left: _Rows, right: PackedRows, pairs: Pairs, work: _Work, scores: Floats) -> None:
    starts, columns, _ = right.sparse
    for row in range(len(left.starts) - 1):
        touched, n_dense = _accumulate(left, row, right, work)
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
            for entry in range(left.starts[row], left.starts[row + 1]):
                middle = left.columns[entry]
                if right.dense_row[middle] < 0:
                    for at in range(np.uint64(starts[middle]), np.uint64(starts[middle + 1])):
                        work.sums[columns[at]] = 0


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
        touched, n_dense = _accumulate(left, row, right, work)
        hidden = excluded.columns[excluded.starts[row] : excluded.starts[row + 1]]
        for at in range(len(hidden)):
            work.sums[hidden[at]] = -np.inf
        if n_dense or touched * LANES > right.n_columns:
            count = _scan_all(right, n_dense, allowed, n, most, crowded, work)
        else:
            count = _scan_touched(left, row, right, allowed, n, most, crowded, work)
        for at in range(len(hidden)):
            work.sums[hidden[at]] = 0
        close(work.keys, count, n, most)
        for at in range(most):
            best[row, at] = work.keys[at]


@part
def _accumulate(left: _Rows, row: int, right: PackedRows, work: _Work) -> tuple[int, int]:
    """Add up the sparse rows that `row` names, and list the dense ones. Returns (entries added, listed)."""
    starts, columns, values = right.sparse
    touched = n_dense = 0
    for entry in range(left.starts[row], left.starts[row + 1]):
        middle, value = left.columns[entry], left.values[entry]
        if right.dense_row[middle] >= 0:
            work.dense_starts[n_dense] = right.dense_row[middle] * len(right.weights)
            work.dense_values[n_dense] = value
            n_dense += 1
        else:
            touched += starts[middle + 1] - starts[middle]
            for at in range(np.uint64(starts[middle]), np.uint64(starts[middle + 1])):
                work.sums[columns[at]] += value * values[at]
    return touched, n_dense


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
            scores = total * load(weights, first + lane)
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
    left: _Rows, row: int, right: PackedRows, allowed: Mask, n: int, most: int, crowded: int, work: _Work
) -> int:
    starts, columns, _ = right.sparse
    count, floor = 0, _TINY
    for entry in range(left.starts[row], left.starts[row + 1]):
        middle = left.columns[entry]
        for at in range(np.uint64(starts[middle]), np.uint64(starts[middle + 1])):
            column = columns[at]
            score = work.sums[column] * right.weights[column]
            work.sums[column] = 0
            work.keys[np.uint64(count)] = key_of(score, column)
            count += (score >= floor) & (len(allowed) == 0 or allowed[column])
            if count >= crowded:
                count, worst = keep_best(work.keys, count, n, most)
                floor = score_of(worst)
    return count
