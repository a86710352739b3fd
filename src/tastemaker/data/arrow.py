"""Between NumPy and Arrow by their buffers. Arrow's own conversions would import pandas, which is slow."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tastemaker.arrays import Array


def as_arrow(numbers: Array) -> pa.Array:
    buffer = pa.py_buffer(np.ascontiguousarray(numbers))
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), [None, buffer])


def numbers_in(column: pa.Array, kind: type[np.generic]) -> Array:
    """Nulls hold any value."""
    return np.frombuffer(
        column.buffers()[1] or b"", kind, len(column), column.offset * np.dtype(kind).itemsize
    )


def texts(values: Sequence[str]) -> pa.Array:
    encoded = [value.encode() for value in values]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.Array.from_buffers(
        pa.string(), len(values), [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    )


def text_buffers(column: pa.Array) -> tuple[Array, Array]:
    """A large_string column's offsets, and the bytes that they point into."""
    _, starts, text = column.buffers()
    offsets = np.frombuffer(starts, np.int64, len(column) + 1, column.offset * 8)
    return offsets, np.frombuffer(text or b"", np.uint8, offsets[-1])


def text_column(offsets: Array, utf8: Array | pa.Buffer) -> pa.Array:
    """The reverse of `text_buffers`."""
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(utf8)]
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)
