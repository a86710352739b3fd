"""One side of ALS, by preconditioned conjugate gradient.

Each row's factors x minimise  x'Dx + sum over its entries of (weight * (x.y)^2 - 2 * target * x.y),
where y is the entry's row of the fixed side and D is diagonal. The caller makes D diagonal by rotating both
sides onto the eigenvectors of the fixed side's Gram matrix, so that no step multiplies by a matrix.
"""

from typing import NamedTuple

import numpy as np

from tastemaker.arrays import Array, Floats
from tastemaker.kernels.compiling import kernel, part
from tastemaker.kernels.memory import aligned_zeros, plain, round_up, unsigned
from tastemaker.kernels.vectors import (
    FETCHED,
    GROUP,
    LANES,
    add_rows,
    lane_sum,
    load,
    prefetch_rows,
    row_dots,
    splat,
    store,
)

_L1_FLOATS = 4096
_L2_FLOATS = 65536


class Accuracy(NamedTuple):
    reduction: float
    """A row is solved once the way left is provably under this share of the way come."""
    steps: int
    long_step: float = np.inf
    """Or after a step this long, since a step takes at least its length's share of all there is to gain."""
    stretch: float = 1.0
    """The row then moves this many times as far. Between 1 and 2, that speeds the alternation up."""


class _Entries(NamedTuple):
    """One row's entries, padded with zero weights to whole vectors."""

    columns: Array
    weights: Floats
    targets: Floats
    errors: Floats


class _Work(NamedTuple):
    diagonal: Floats
    inverse: Floats
    residual: Floats
    direction: Floats
    product: Floats
    move: Floats


def solve_rows(
    starts: Array,
    columns: Array,
    values: Array,
    alpha: float | None,
    fixed: Floats,
    spectrum: Floats,
    penalties: Array,
    solved: Floats,
    accuracy: Accuracy,
) -> tuple[float, float]:
    """Improve `solved` in place, for the CSR rows that `starts` spans.

    With `alpha`, an entry's weight is alpha * value and its target one more; without, they are 1 and the
    value. D is `spectrum` plus the row's penalty. Returns the summed objective, and the penalties' part.
    """
    room = round_up(int((starts[1:] - starts[:-1]).max(initial=0)), LANES) + LANES
    first, stop = starts[0], starts[-1]
    return _solve_rows(
        plain(starts - first, np.int64),
        unsigned(columns[first:stop]),
        plain(values[first:stop], np.float32),
        alpha is not None,
        np.float32(alpha or 0),
        fixed,
        spectrum,
        plain(penalties, np.float32),
        solved,
        Accuracy._make(map(float, accuracy)),
        _Entries(np.zeros(room, np.uint32), *aligned_zeros((3, room))),
        _Work(*aligned_zeros((len(_Work._fields), fixed.shape[1]))),
    )


@kernel
def _solve_rows(
    starts: Array,
    columns: Array,
    values: Floats,
    implicit: bool,
    alpha: np.float32,
    fixed: Floats,
    spectrum: Floats,
    penalties: Floats,
    solved: Floats,
    accuracy: Accuracy,
    entries: _Entries,
    work: _Work,
) -> tuple[float, float]:
    width, stretch = fixed.shape[1], accuracy.stretch
    objective, penalty, last_penalty = 0.0, 0.0, np.float32(np.nan)
    for row in range(len(solved)):
        x, first, count = solved[row], starts[row], starts[row + 1] - starts[row]
        if count == 0:
            for at in range(0, width, LANES):
                store(x, at, splat(0))
            continue
        if penalties[row] != last_penalty:
            last_penalty = penalties[row]
            for at in range(0, width, LANES):
                store(work.diagonal, at, load(spectrum, at) + splat(last_penalty))
                store(work.inverse, at, splat(1) / load(work.diagonal, at))
        _stage(columns[first:], values[first:], count, implicit, alpha, entries)
        ahead = max(min(count, _L1_FLOATS // width), 2 * GROUP)
        objective += _start(fixed, entries, count, x, work, columns[first + ahead :])
        # Only a long row's vectors have left the cache by its second pass.
        upcoming = columns[first + ahead :] if count * width > _L2_FLOATS else columns[:0]
        objective -= stretch * (2 - stretch) * _descend(fixed, entries, count, work, accuracy, upcoming)
        squares = splat(0)
        for at in range(0, width, LANES):
            moved = load(x, at) + splat(stretch) * load(work.move, at)
            store(x, at, moved)
            squares += moved * moved
        penalty += penalties[row] * lane_sum(squares)
    return objective, penalty


@part
def _stage(
    columns: Array, values: Floats, count: int, implicit: bool, alpha: np.float32, entries: _Entries
) -> None:
    for at in range(count):
        entries.columns[at] = columns[at]
        entries.weights[at] = alpha * values[at] if implicit else np.float32(1)
        entries.targets[at] = alpha * values[at] + np.float32(1) if implicit else values[at]
    for at in range(LANES):
        entries.columns[np.uint64(count + at)] = columns[0]
    store(entries.weights, count, splat(0))
    store(entries.targets, count, splat(0))


@part
def _start(fixed: Floats, entries: _Entries, count: int, x: Floats, work: _Work, upcoming: Array) -> float:
    """Find the residual at x, and return the objective there.

    Works in runs of entries that fit the first cache level, because each y is read twice.
    """
    objective = splat(0)
    for at in range(0, len(x), LANES):
        pull = load(work.diagonal, at) * load(x, at)
        store(work.residual, at, splat(0) - pull)
        objective += pull * load(x, at)
    run = max(_L1_FLOATS // len(x) // LANES, 1) * LANES
    for first in range(0, count, run):
        stop = min(first + run, count)
        for at in range(first, stop, GROUP):
            _prefetch(fixed, upcoming, at)
            row_dots(fixed, entries.columns, at, x, entries.errors)
        for at in range(first, stop, LANES):
            dots, target = load(entries.errors, at), load(entries.targets, at)
            error = target - load(entries.weights, at) * dots
            objective = objective - dots * (error + target)
            store(entries.errors, at, error)
        for at in range(first, stop, GROUP):
            _prefetch(fixed, upcoming, at + FETCHED)
            add_rows(fixed, entries.columns, at, entries.errors, work.residual)
    return float(lane_sum(objective))


@part
def _descend(
    fixed: Floats, entries: _Entries, count: int, work: _Work, accuracy: Accuracy, upcoming: Array
) -> float:
    """Conjugate gradient from the residual, into `work.move`. Returns how much the objective falls."""
    diagonal, inverse, residual, direction, product, move = work
    width, sums = len(move), splat(0)
    for at in range(0, width, LANES):
        store(direction, at, splat(0))
        store(move, at, splat(0))
        sums += load(residual, at) * load(residual, at) * load(inverse, at)
    size = lane_sum(sums)
    momentum, fall = np.float32(0), 0.0
    for taken in range(1, int(accuracy.steps) + 1):
        # The entries only add curvature, so `size` bounds what is left to gain.
        if not size > max(fall * accuracy.reduction**2, 1e-30):
            break
        curvature = splat(0)
        for at in range(0, width, LANES):
            heading = load(residual, at) * load(inverse, at) + splat(momentum) * load(direction, at)
            store(direction, at, heading)
            store(product, at, load(diagonal, at) * heading)
            curvature += load(diagonal, at) * heading * heading
        for at in range(0, count, GROUP):
            _prefetch(fixed, upcoming, at)
            _prefetch(fixed, upcoming, at + FETCHED)
            row_dots(fixed, entries.columns, at, direction, entries.errors)
        for at in range(0, count, LANES):
            weighted = load(entries.weights, at) * load(entries.errors, at)
            curvature += weighted * load(entries.errors, at)
            store(entries.errors, at, weighted)
        step = size / lane_sum(curvature)
        fall += step * size
        for at in range(0, width, LANES):
            store(move, at, load(move, at) + splat(step) * load(direction, at))
        if step >= accuracy.long_step or taken == accuracy.steps:
            break
        for at in range(0, count, GROUP):
            _prefetch(fixed, upcoming, at)
            _prefetch(fixed, upcoming, at + FETCHED)
            add_rows(fixed, entries.columns, at, entries.errors, product)
        sums = splat(0)
        for at in range(0, width, LANES):
            left = load(residual, at) - splat(step) * load(product, at)
            store(residual, at, left)
            sums += left * left * load(inverse, at)
        momentum, size = lane_sum(sums) / size, lane_sum(sums)
    return fall


@part
def _prefetch(fixed: Floats, upcoming: Array, at: int) -> None:
    if at + FETCHED <= len(upcoming):
        prefetch_rows(fixed, upcoming, at)
