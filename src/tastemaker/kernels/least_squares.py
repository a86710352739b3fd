"""One side of ALS, by preconditioned conjugate gradient.

Each row's factors x minimise  x'Dx + sum over its entries of (weight * (x.y)^2 - 2 * target * x.y),
where y is the entry's row of the fixed side and D is diagonal. The caller makes D diagonal by rotating both
sides onto the eigenvectors of the fixed side's Gram matrix, so that no step multiplies by a matrix.
"""

from typing import Any, NamedTuple

import numpy as np

from tastemaker.arrays import Array, Floats
from tastemaker.kernels.compiling import kernel, part
from tastemaker.kernels.gathering import GROUP, add_rows, prefetch_rows, row_dots
from tastemaker.kernels.memory import aligned_zeros, plain, unsigned
from tastemaker.kernels.vectors import LANES, first_lanes, lane_sum, load, splat, store

_AHEAD = 8 * GROUP
"""How many entries early a fixed row is fetched."""
_OVERRUN = _AHEAD + LANES
_CACHED_WORDS = 2**16


class Accuracy(NamedTuple):
    reduction: float
    """A row is solved once the way left is provably under this share of the way come."""
    steps: int
    long_step: float = np.inf
    """Or after a step this long, since a step takes at least its length's share of all there is to gain."""
    stretch: float = 1.0
    """The row then moves this many times as far. Between 1 and 2, that speeds the alternation up."""


class _Entries(NamedTuple):
    """A weight is `slope * value + 1 - implicit`, and a target `target_slope * value + implicit`."""

    columns: Array
    values: Floats
    slope: np.float32
    target_slope: np.float32
    implicit: np.float32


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
    fixed: Array,
    spectrum: Floats,
    penalties: Array,
    solved: Floats,
    accuracy: Accuracy,
) -> tuple[float, float]:
    """Improve `solved` in place, for the CSR rows that `starts` spans.

    With `alpha`, an entry's weight is alpha * value and its target one more; without, they are 1 and the
    value. D is `spectrum` plus the row's penalty. Returns the summed objective, and the penalties' part.
    """
    entries = slice(starts[0], starts[-1] + _OVERRUN)
    columns, values = columns[entries], values[entries]
    if missing := entries.stop - entries.start - len(columns):
        columns, values = (np.append(own, np.zeros(missing, own.dtype)) for own in (columns, values))
    slopes = (0, 1, 0) if alpha is None else (alpha, alpha, 1)
    return _solve_rows(
        plain(starts - starts[0], np.int64),
        _Entries(unsigned(columns), plain(values, np.float32), *map(np.float32, slopes)),
        fixed,
        spectrum,
        plain(penalties, np.float32),
        solved,
        Accuracy._make(map(float, accuracy)),
        _Work(*aligned_zeros((len(_Work._fields), solved.shape[1]))),
    )


@kernel
def _solve_rows(
    starts: Array,
    entries: _Entries,
    fixed: Array,
    spectrum: Floats,
    penalties: Floats,
    solved: Floats,
    accuracy: Accuracy,
    work: _Work,
) -> tuple[float, float]:
    width, stretch = solved.shape[1], accuracy.stretch
    objective, penalty, last_penalty = 0.0, 0.0, np.float32(np.nan)
    for row in range(len(solved)):
        x, first, stop = solved[row], starts[row], starts[row + 1]
        if first == stop:
            for at in range(0, width, LANES):
                store(x, at, splat(0))
            continue
        if penalties[row] != last_penalty:
            last_penalty = penalties[row]
            for at in range(0, width, LANES):
                store(work.diagonal, at, load(spectrum, at) + splat(last_penalty))
                store(work.inverse, at, splat(1) / load(work.diagonal, at))
        objective += _start(fixed, entries, first, stop, x, work)
        objective -= stretch * (2 - stretch) * _descend(fixed, entries, first, stop, work, accuracy)
        squares = splat(0)
        for at in range(0, width, LANES):
            moved = load(x, at) + splat(stretch) * load(work.move, at)
            store(x, at, moved)
            squares += moved * moved
        penalty += penalties[row] * lane_sum(squares)
    return objective, penalty


@part
def _weights_and_targets(entries: _Entries, at: int, stop: int) -> tuple[Any, Any]:
    """A row's last group runs on into the next row, whose entries count for nothing."""
    values, implicit, count = load(entries.values, at), splat(entries.implicit), min(stop - at, GROUP)
    return (
        first_lanes(splat(entries.slope) * values + (splat(1) - implicit), count),
        first_lanes(splat(entries.target_slope) * values + implicit, count),
    )


@part
def _start(fixed: Array, entries: _Entries, first: int, stop: int, x: Floats, work: _Work) -> float:
    """Find the residual at x, and return the objective there."""
    objective = splat(0)
    for at in range(0, len(x), LANES):
        pull = load(work.diagonal, at) * load(x, at)
        store(work.residual, at, splat(0) - pull)
        objective += pull * load(x, at)
    for at in range(first, stop, GROUP):
        prefetch_rows(fixed, entries.columns, at + _AHEAD)
        weights, targets = _weights_and_targets(entries, at, stop)
        dots = row_dots(fixed, entries.columns, at, x)
        errors = targets - weights * dots
        objective = objective - dots * (errors + targets)
        add_rows(fixed, entries.columns, at, errors, work.residual)
    return float(lane_sum(objective))


@part
def _descend(
    fixed: Array, entries: _Entries, first: int, stop: int, work: _Work, accuracy: Accuracy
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
    cached = (stop - first) * fixed.shape[1] <= _CACHED_WORDS
    for taken in range(int(accuracy.steps)):
        # The entries only add curvature, so `size` bounds what is left to gain.
        if not size > max(fall * accuracy.reduction**2, 1e-30):
            break
        curvature = splat(0)
        for at in range(0, width, LANES):
            heading = load(residual, at) * load(inverse, at) + splat(momentum) * load(direction, at)
            store(direction, at, heading)
            store(product, at, load(diagonal, at) * heading)
            curvature += load(diagonal, at) * heading * heading
        # A last step needs no product, and a short row's first step is usually its last.
        hopeful = cached and taken == 0 and accuracy.long_step < 1
        step = size / lane_sum(curvature + _sweep(fixed, entries, first, stop, work, not hopeful, cached))
        fall += step * size
        for at in range(0, width, LANES):
            store(move, at, load(move, at) + splat(step) * load(direction, at))
        if step >= accuracy.long_step:
            break
        if hopeful:
            _sweep(fixed, entries, first, stop, work, True, cached)
        sums = splat(0)
        for at in range(0, width, LANES):
            left = load(residual, at) - splat(step) * load(product, at)
            store(residual, at, left)
            sums += left * left * load(inverse, at)
        momentum, size = lane_sum(sums) / size, lane_sum(sums)
    return fall


@part
def _sweep(
    fixed: Array, entries: _Entries, first: int, stop: int, work: _Work, multiply: bool, cached: bool
) -> Any:
    """The entries' curvature along `work.direction`, by lane. May add their part of `work.product` too."""
    curvature = splat(0)
    for at in range(first, stop, GROUP):
        if not cached:
            prefetch_rows(fixed, entries.columns, at + _AHEAD)
        dots = row_dots(fixed, entries.columns, at, work.direction)
        weighted = _weights_and_targets(entries, at, stop)[0] * dots
        curvature += weighted * dots
        if multiply:
            add_rows(fixed, entries.columns, at, weighted, work.product)
    return curvature
