"""Compressed sparse rows, without SciPy's import time and its checks on every construction."""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from tastemaker.arrays import Array, Mask
from tastemaker.kernels import pool
from tastemaker.kernels.transpose import transpose


class Csr(NamedTuple):
    """Has the attributes of SciPy's CSR types, so kernels take either."""

    indptr: Array
    indices: Array
    data: Array
    shape: tuple[int, int]

    @classmethod
    def of(cls, matrix: Any) -> "Csr":
        return cls(matrix.indptr, matrix.indices, matrix.data, matrix.shape)

    @classmethod
    def from_padded(cls, indices: Array, values: Array, n_columns: int) -> "Csr":
        """From rows of equal length in which an index of -1 means nothing."""
        real = indices >= 0
        if real.all():
            starts = np.arange(len(indices) + 1) * indices.shape[1]
            return cls(starts, indices.ravel(), values.ravel(), (len(indices), n_columns))
        return cls(starts_of(real.sum(axis=1)), indices[real], values[real], (len(indices), n_columns))

    @classmethod
    def identity(cls, size: int) -> "Csr":
        return cls(
            np.arange(size + 1), np.arange(size, dtype=np.int32), np.ones(size, np.float32), (size, size)
        )

    @property
    def lengths(self) -> Array:
        return self.indptr[1:] - self.indptr[:-1]

    def with_data(self, data: Array) -> "Csr":
        return Csr(self.indptr, self.indices, data.astype(np.float32, copy=False), self.shape)

    def per_entry(self, per_row: Array) -> Array:
        return np.repeat(per_row, self.lengths)

    def row_sums(self) -> Array:
        sums, filled = np.zeros(self.shape[0]), self.lengths > 0
        sums[filled] = np.add.reduceat(self.data, self.indptr[:-1][filled], dtype=np.float64)
        return sums

    def column_counts(self, weights: Array | None = None) -> Array:
        return self.column_sums(lambda entries: None if weights is None else weights[entries])

    def column_sums(self, weights: Callable[[slice], Array | None]) -> Array:
        """A few entries at a time, since NumPy takes 16 bytes for each."""
        spans = pool.even_spans(len(self.indices), max(2**20, 4 * self.shape[1])) or [slice(0, 0)]
        parts = pool.results(
            lambda span: np.bincount(self.indices[span], weights(span), self.shape[1]), spans
        )
        return reduce(np.add, parts)

    def keep(self, wanted: Mask) -> "Csr":
        """Only the wanted entries."""
        if wanted.all():
            return self
        return Csr(starts_of(wanted)[self.indptr], self.indices[wanted], self.data[wanted], self.shape)

    def entries_of(self, rows: Array) -> tuple[Array, Array]:
        """The `indptr` of some rows taken together, and where their entries are now."""
        lengths = self.indptr[rows + 1] - self.indptr[rows]
        starts = starts_of(lengths)
        return starts, np.repeat(self.indptr[rows] - starts[:-1], lengths) + np.arange(starts[-1])

    def entries_in(self, rows: slice) -> slice:
        return slice(self.indptr[rows.start], self.indptr[rows.stop])

    def span(self, rows: slice) -> "Csr":
        """Consecutive rows, without copying their entries."""
        starts = self.indptr[rows.start : rows.stop + 1]
        entries = slice(starts[0], starts[-1])
        return Csr(
            starts - starts[0], self.indices[entries], self.data[entries], (len(starts) - 1, self.shape[1])
        )

    def take(self, rows: Array) -> "Csr":
        starts, entries = self.entries_of(rows)
        return Csr(starts, self.indices[entries], self.data[entries], (len(rows), self.shape[1]))

    def entries_apart(self) -> "Csr":
        """A row of its own for each entry."""
        return Csr(np.arange(len(self.data) + 1), self.indices, self.data, (len(self.data), self.shape[1]))

    def beside(self, other: "Csr") -> "Csr":
        """Each row's entries, followed by those of the same row of `other`."""
        runs = np.column_stack([self.lengths, other.lengths]).ravel()
        own = np.repeat(np.tile([True, False], self.shape[0]), runs)
        indices, data = np.empty(len(own), self.indices.dtype), np.empty(len(own), self.data.dtype)
        indices[own], data[own] = self.indices, self.data
        indices[~own], data[~own] = other.indices, other.data
        return Csr(self.indptr + other.indptr, indices, data, self.shape)

    def to_scipy(self) -> Any:
        from scipy.sparse import csr_array

        # SciPy would widen every index to match a 64-bit indptr.
        narrow = self.indptr.astype(np.int32, copy=False) if len(self.data) < 2**31 else self.indptr
        return csr_array((self.data, self.indices, narrow), shape=self.shape)

    def transposed(self) -> "Csr":
        return Csr(*transpose(*self[:3], self.shape[1]), self.shape[::-1])


def starts_of(lengths: Array) -> Array:
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts
