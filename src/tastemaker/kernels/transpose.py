"""Turn a sparse matrix's rows into columns, a share of the rows on each thread."""

import numpy as np

from tastemaker.arrays import Array, Floats, Indices
from tastemaker.kernels import pool
from tastemaker.kernels.compiling import kernel
from tastemaker.kernels.memory import plain, unsigned
from tastemaker.resources import thread_count


def transpose(starts: Array, columns: Array, values: Array, n_columns: int) -> tuple[Array, Indices, Floats]:
    """From the three arrays of a CSR matrix to those of its transpose, whose rows are sorted."""
    starts, columns, values = plain(starts, np.int64), unsigned(columns), plain(values, np.float32)
    # Each share keeps a place for every column, so it must have more entries than that.
    shares = pool.weighted_spans(starts, max(len(columns) // thread_count() + 1, 4 * n_columns, 2**17))
    places = np.zeros((len(shares), n_columns), np.int64)
    each = pool.even_spans(len(shares), 1)
    own_starts = [starts[share.start : share.stop + 1] for share in shares]
    pool.run(lambda one: _count(own_starts[one.start], columns, places[one.start]), each)
    new_starts = np.zeros(n_columns + 1, np.int64)
    np.cumsum(places.sum(axis=0), out=new_starts[1:])
    places = new_starts[:-1] + places.cumsum(axis=0) - places
    rows, moved = np.empty(len(columns), np.int32), np.empty_like(values)

    def move(one: slice) -> None:
        at = one.start
        _move(own_starts[at], shares[at].start, columns, values, places[at], rows, moved)

    pool.run(move, each)
    return new_starts, rows, moved


@kernel
def _count(starts: Array, columns: Array, counts: Array) -> None:
    for entry in range(np.uint64(starts[0]), np.uint64(starts[-1])):
        counts[columns[entry]] += 1


@kernel
def _move(
    starts: Array, first: int, columns: Array, values: Floats, places: Array, rows: Indices, moved: Floats
) -> None:
    for row in range(len(starts) - 1):
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            place = np.uint64(places[columns[entry]])
            places[columns[entry]] += 1
            rows[place], moved[place] = first + row, values[entry]
