"""Arrays in the form that kernels expect."""

from math import prod

import numpy as np
from numpy.typing import DTypeLike

from tastemaker.arrays import Array, Floats
from tastemaker.kernels.cpu import SIMD

CACHE_LINE = 64


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def plain(array: Array, dtype: DTypeLike) -> Array:
    """Contiguous and writable, copying only if need be. Numba would compile anew for any other kind."""
    array = np.ascontiguousarray(array, dtype)
    return array if array.flags.writeable else array.copy()


def unsigned(indices: Array) -> Array:
    """Numba checks every signed index for wrap-around, and no unsigned one."""
    return plain(indices, np.int32).view(np.uint32)


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> Array:
    size = prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + CACHE_LINE, np.uint8)
    start = -raw.__array_interface__["data"][0] % CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)


def padded(factors: Array, multiple: int = SIMD.float_lanes) -> Floats:
    """Float32 rows that are a whole number of vectors wide."""
    rows, rank = factors.shape
    if rank % multiple == 0:
        return plain(factors, np.float32)
    wider = aligned_zeros((rows, round_up(rank, multiple)))
    wider[:, :rank] = factors
    return wider
