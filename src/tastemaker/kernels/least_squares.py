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
_PREFETCH_AHEAD = 16


class Accuracy(NamedTuple):
    """A row is solved once its residual has shrunk to `reduction` of its first, or after `steps`."""

    reduction: float
    steps: int


class _Entries(NamedTuple):
    """One row's entries, padded with zero weights to whole vectors."""

    columns: Array
    weights: Floats
    targets: Floats
    dots: Floats


class _Work(NamedTuple):
    diagonal: Floats
    inverse: Floats
    residual: Floats
    direction: Floats
    product: Floats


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
    room = round_up(int(np.diff(starts).max(initial=0)), LANES) + LANES
    floats = aligned_zeros((3, room))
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
        np.float32(accuracy.reduction**2),
        accuracy.steps,
        _Entries(np.zeros(room, np.uint32), *floats),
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
    squared_reduction: np.float32,
    steps: int,
    entries: _Entries,
    work: _Work,
) -> tuple[float, float]:
    width = fixed.shape[1]
    objective = penalty = 0.0
    for row in range(len(solved)):
        x, first, count = solved[row], starts[row], starts[row + 1] - starts[row]
        if count == 0:
            for at in range(0, width, LANES):
                store(x, at, splat(0))
            continue
        _stage(columns[first:], values[first:], count, implicit, alpha, entries)
        upcoming = columns[first + _PREFETCH_AHEAD :]
        squares = splat(0)
        for at in range(0, width, LANES):
            diagonal = load(spectrum, at) + splat(penalties[row])
            store(work.diagonal, at, diagonal)
            store(work.inverse, at, splat(1) / diagonal)
            store(work.residual, at, splat(0) - diagonal * load(x, at))
            squares += diagonal * load(x, at) * load(x, at)
        objective += lane_sum(squares) + _add_entries(fixed, entries, count, x, work.residual, 1, upcoming)
        if count * width < _L2_FLOATS:
            upcoming = upcoming[:0]  # This row's vectors are now cached.
        objective -= _descend(fixed, entries, count, x, work, squared_reduction, steps, upcoming)
        squares = splat(0)
        for at in range(0, width, LANES):
            squares += load(x, at) * load(x, at)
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
def _add_entries(
    fixed: Floats, entries: _Entries, count: int, vector: Floats, total: Floats, pull: float, upcoming: Array
) -> np.float32:
    """Add (pull * target - weight * y.vector) * y to `total` for each entry.

    Returns the sum of weight * (y.vector)^2 - 2 * pull * target * y.vector. Works in runs that fit the first
    cache level, because each y is read twice.
    """
    run = max(_L1_FLOATS // fixed.shape[1] // LANES, 1) * LANES
    objective = splat(0)
    for first in range(0, count, run):
        stop = min(first + run, count)
        for at in range(first, stop, GROUP):
            if at + GROUP <= len(upcoming):
                prefetch_rows(fixed, upcoming, at)
            row_dots(fixed, entries.columns, at, vector, entries.dots)
        for at in range(first, stop, LANES):
            dots, target = load(entries.dots, at), splat(pull) * load(entries.targets, at)
            error = target - load(entries.weights, at) * dots
            objective = objective - dots * (error + target)
            store(entries.dots, at, error)
        for at in range(first, stop, GROUP):
            add_rows(fixed, entries.columns, at, entries.dots, total)
    return np.float32(lane_sum(objective))


@part
def _descend(
    fixed: Floats,
    entries: _Entries,
    count: int,
    x: Floats,
    work: _Work,
    squared_reduction: np.float32,
    steps: int,
    upcoming: Array,
) -> float:
    """Conjugate gradient from `x` and its residual. Returns how much the objective fell."""
    diagonal, inverse, residual, direction, product = work
    width = len(x)
    sums = splat(0)
    for at in range(0, width, LANES):
        store(direction, at, splat(0))
        sums += load(residual, at) * load(residual, at) * load(inverse, at)
    size = lane_sum(sums)
    goal, momentum, fall = max(size * squared_reduction, np.float32(1e-30)), np.float32(0), 0.0
    for _ in range(steps):
        if not size > goal:
            break
        sums = splat(0)
        for at in range(0, width, LANES):
            heading = load(residual, at) * load(inverse, at) + splat(momentum) * load(direction, at)
            store(direction, at, heading)
            store(product, at, splat(0) - load(diagonal, at) * heading)
            sums += load(diagonal, at) * heading * heading
        step = size / (lane_sum(sums) + _add_entries(fixed, entries, count, direction, product, 0, upcoming))
        sums = splat(0)
        for at in range(0, width, LANES):
            left = load(residual, at) + splat(step) * load(product, at)
            store(x, at, load(x, at) + splat(step) * load(direction, at))
            store(residual, at, left)
            sums += left * left * load(inverse, at)
        fall += step * size
        momentum, size = lane_sum(sums) / size, lane_sum(sums)
    return fall
