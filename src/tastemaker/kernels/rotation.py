"""Multiply tall factors by a small square matrix, in place. BLAS spends a third of that on copying."""

import numpy as np

from tastemaker.arrays import Floats
from tastemaker.kernels import pool
from tastemaker.kernels.compiling import kernel
from tastemaker.kernels.memory import aligned_zeros
from tastemaker.kernels.vectors import LANES, load, splat, store

_ROWS = 4
_WIDEST = 96
"""Above this the square matrix leaves the first cache level, and BLAS's copying pays."""


def rotate(factors: Floats, rotation: Floats) -> None:
    width = factors.shape[1]
    done = len(factors) // _ROWS * _ROWS if width <= _WIDEST else 0
    if done:
        _rotate(factors[:done], rotation, aligned_zeros((_ROWS, width)))
    for rows in pool.even_spans(len(factors) - done, 512):
        factors[done:][rows] = factors[done:][rows] @ rotation


@kernel
def _rotate(factors: Floats, rotation: Floats, rotated: Floats) -> None:
    width = factors.shape[1]
    for row in range(0, len(factors), _ROWS):
        a, b, c, d = factors[row], factors[row + 1], factors[row + 2], factors[row + 3]
        for left in range(0, width, 2 * LANES):
            right = min(left + LANES, width - LANES)
            a0 = a1 = b0 = b1 = c0 = c1 = d0 = d1 = splat(0)
            for at in range(np.uint64(width)):
                first, second = load(rotation[at], left), load(rotation[at], right)
                a0, a1 = a0 + splat(a[at]) * first, a1 + splat(a[at]) * second
                b0, b1 = b0 + splat(b[at]) * first, b1 + splat(b[at]) * second
                c0, c1 = c0 + splat(c[at]) * first, c1 + splat(c[at]) * second
                d0, d1 = d0 + splat(d[at]) * first, d1 + splat(d[at]) * second
            for place, (one, other) in enumerate(((a0, a1), (b0, b1), (c0, c1), (d0, d1))):
                store(rotated, place * width + left, one)
                store(rotated, place * width + right, other)
        for at in range(0, _ROWS * width, LANES):
            store(factors, row * width + at, load(rotated, at))
