"""Dot products between chosen rows of one sparse matrix."""

import numpy as np

from tastemaker.arrays import Array, Floats, Indices
from tastemaker.kernels.compiling import kernel
from tastemaker.kernels.csr import Csr
from tastemaker.kernels.memory import plain, unsigned
from tastemaker.kernels.vectors import prefetch


def row_products(matrix: Csr, rows: Array, partners: Indices) -> Floats:
    """The product of each of `rows` with each of its partners. A partner of -1 gives 0."""
    products, spread = np.zeros(partners.shape, np.float32), np.zeros(matrix.shape[1], np.float32)
    entries = unsigned(matrix.indices), plain(matrix.data, np.float32)
    _multiply(matrix.indptr, *entries, plain(rows, np.int64), partners, spread, products)
    return products


@kernel
def _multiply(
    starts: Array,
    columns: Array,
    values: Floats,
    rows: Array,
    partners: Indices,
    spread: Floats,
    products: Floats,
) -> None:
    for at in range(len(rows)):
        for place in range(partners.shape[1]):
            prefetch(starts, partners[at, place])
        for entry in range(starts[rows[at]], starts[rows[at] + 1]):
            spread[columns[entry]] = values[entry]
        for place in range(partners.shape[1]):
            first = np.int64(starts[max(partners[at, place], 0)])
            for ahead in (first, first + 12):
                prefetch(columns, ahead)
                prefetch(values, ahead)
        for place in range(partners.shape[1]):
            partner, total = partners[at, place], np.float32(0)
            if partner >= 0:
                for other in range(np.uint64(starts[partner]), np.uint64(starts[partner + 1])):
                    total += spread[columns[other]] * values[other]
            products[at, place] = total
        for entry in range(starts[rows[at]], starts[rows[at] + 1]):
            spread[columns[entry]] = 0
