"""The best N positive entries in each row of a sparse product, which is never held whole."""

from typing import Any, NamedTuple

import numpy as np

from tastemaker.arrays import Array, Floats, Mask
from tastemaker.kernels import pool
from tastemaker.kernels.compiling import kernel, part
from tastemaker.kernels.memory import aligned_zeros, plain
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
from tastemaker.kernels.sparse_product import (
    AHEAD,
    STRIP,
    PackedRows,
    Rows,
    Sums,
    accumulate,
    end_of_fetching,
)
from tastemaker.kernels.vectors import LANES, lanes_at_least, load, lowest_bit, prefetch, splat, store

_STRETCH = 4096
_TINY = np.finfo(np.float32).tiny


class _Scan(NamedTuple):
    """A row's candidates, and what is needed to find them in one stretch of its accumulator."""

    keys: Array
    scores: Floats
    marks: Array
    marked: Array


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
        own, marks = Rows.of(left, rows), np.empty((2, _STRETCH // STRIP), np.uint64)
        scan = _Scan(np.empty(crowded + _STRETCH, np.int64), aligned_zeros((_STRETCH,)), *marks)
        _search(own, right, Pairs.of(exclude, rows), mask, n, crowded, Sums.for_(own, right), scan, keys)
        rank_into(ranked, rows, keys, most, np.ones(len(keys)))

    pool.run(rank, pool.even_spans(left.shape[0], task_size(right, n)), title)
    return ranked


def task_size(right: PackedRows, n: int) -> int:
    """Enough rows to pay for a fresh accumulator."""
    return min(max(2**18 // kept_at_most(n), 1), max(right.n_columns // 2048, 256))


@kernel
def _search(
    left: Rows,
    right: PackedRows,
    excluded: Pairs,
    allowed: Mask,
    n: int,
    crowded: int,
    work: Sums,
    scan: _Scan,
    best: Array,
) -> None:
    most = best.shape[1]
    for row in range(len(best)):
        touched, n_spans, n_dense = accumulate(left, row, right, work)
        hidden = excluded.columns[excluded.starts[row] : excluded.starts[row + 1]]
        for at in range(len(hidden)):
            work.sums[hidden[at]] = -np.inf
        if n_dense or touched * 2 * LANES > right.n_columns:
            count = _scan_all(right, n_dense, allowed, n, most, crowded, work, scan)
        else:
            count = _scan_touched(right, n_spans, allowed, n, most, crowded, work, scan)
        for at in range(len(hidden)):
            work.sums[hidden[at]] = 0
        close(scan.keys, count, n, most)
        for at in range(most):
            best[row, at] = scan.keys[at]


@part
def _scan_all(
    right: PackedRows, n_dense: int, allowed: Mask, n: int, most: int, crowded: int, work: Sums, scan: _Scan
) -> int:
    """Stretches double in length, so each brings about as many candidates as the floor has let by so far."""
    count, floor, first = 0, _TINY, 0
    while first < len(work.sums):
        stop = min(first + min(max(first, STRIP), _STRETCH), len(work.sums))
        n_strips, at = _mark(right, n_dense, first, stop, floor, work, scan), 0
        while at < n_strips:  # One flat loop, as a loop for each strip would mispredict its end.
            bits = scan.marks[at]
            place = scan.marked[at] + np.uint64(lowest_bit(bits))
            scan.keys[count] = key_of(scan.scores[place], first + np.int64(place))
            count += len(allowed) == 0 or allowed[first + np.int64(place)]
            scan.marks[at] = bits = bits & (bits - np.uint64(1))
            at += bits == 0
        if count >= (n + 1 if floor == _TINY else crowded):
            count, worst = keep_best(scan.keys, count, n, most)
            # Columns come in rising order, so a later tie loses.
            floor = score_of(worst - 2**32)
        first = stop
    return count


@part
def _mark(
    right: PackedRows, n_dense: int, first: int, stop: int, floor: np.float32, work: Sums, scan: _Scan
) -> int:
    """Move a stretch's scores out of the accumulator, and list its strips with any that reach the floor."""
    sums, dense, n_strips = work.sums, right.dense, 0
    for strip in range(first, stop, STRIP):
        # Four vectors at once hide the latency of each addition.
        a, b = load(sums, strip), load(sums, strip + LANES)
        c, d = load(sums, strip + 2 * LANES), load(sums, strip + 3 * LANES)
        for at in range(n_dense):
            start, value = work.dense_starts[at] + strip, splat(work.dense_values[at])
            a, b = a + value * load(dense, start), b + value * load(dense, start + LANES)
            c, d = c + value * load(dense, start + 2 * LANES), d + value * load(dense, start + 3 * LANES)
        bits = np.uint64(0)
        for lane, total in ((0, a), (LANES, b), (2 * LANES, c), (3 * LANES, d)):
            scores = total * load(right.weights, strip + lane) if right.weighted else total
            store(scan.scores, strip - first + lane, scores)
            store(sums, strip + lane, splat(0))
            bits |= lanes_at_least(scores, splat(floor)) << np.uint64(lane)
        scan.marks[np.uint64(n_strips)], scan.marked[np.uint64(n_strips)] = bits, strip - first
        n_strips += bits != 0
    return n_strips


@part
def _scan_touched(
    right: PackedRows, n_spans: int, allowed: Mask, n: int, most: int, crowded: int, work: Sums, scan: _Scan
) -> int:
    count, floor = 0, _TINY
    for span in range(n_spans):
        first, stop = work.spans[span, 0], work.spans[span, 1]
        rest = end_of_fetching(right, first, stop)
        for at in range(first, stop):
            if at < rest:
                prefetch(work.sums, right.sparse.columns[at + AHEAD])
            column = right.sparse.columns[at]
            score = work.sums[column] * right.weights[column] if right.weighted else work.sums[column]
            work.sums[column] = 0
            scan.keys[np.uint64(count)] = key_of(score, column)
            count += (score >= floor) & (len(allowed) == 0 or allowed[column])
            if count >= crowded:
                count, worst = keep_best(scan.keys, count, n, most)
                floor = score_of(worst)
    return count
