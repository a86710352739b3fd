"""Keep the best N of a stream of scores: the part that dense and sparse top-N share.

A candidate is one 64-bit key that sorts by falling score and then by rising index. Keys are distinct, so ties
need no special care, and NumPy's vectorised sort puts the survivors in order.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.core import types

from tastemaker.arrays import Array, Floats, Indices
from tastemaker.kernels.compiling import kernel, part
from tastemaker.kernels.llvm import F32, I32, I64, Builder, Value, emits
from tastemaker.kernels.memory import plain, unsigned

NOTHING = np.iinfo(np.int64).max


class Ranked(NamedTuple):
    """Each row's best columns, best first, padded with -1 and -inf."""

    indices: Indices
    scores: Floats

    @classmethod
    def empty(cls, rows: int, n: int) -> "Ranked":
        return cls(np.empty((rows, n), np.int32), np.empty((rows, n), np.float32))


class Pairs(NamedTuple):
    """Some columns for each row, as the two index arrays of a CSR matrix."""

    starts: Array
    columns: Array

    @classmethod
    def of(cls, matrix: Any, rows: slice) -> "Pairs":
        if matrix is None:
            return cls(np.zeros(rows.stop - rows.start + 1, np.int64), np.zeros(0, np.uint32))
        starts = matrix.indptr[rows.start : rows.stop + 1]
        return cls(plain(starts - starts[0], np.int64), unsigned(matrix.indices[starts[0] : starts[-1]]))


def kept_at_most(n: int) -> int:
    """Stopping a selection a little short of exact saves most of its passes."""
    return n + n // 8


def crowded_at(n: int) -> int:
    """How many candidates make it worth selecting again to raise the floor."""
    return n + n * 3 // 4 + 8


def _flip_negatives(builder: Builder, bits: Value) -> Value:
    """Between a float's bits and an integer that sorts like the float, in either direction."""
    return builder.xor(bits, builder.lshr(builder.ashr(bits, I32(31)), I32(1)))


@emits(types.int64, types.float32, types.uint32)
def key_of(builder: Builder, score: Value, index: Value) -> Value:
    bits = builder.bitcast(builder.fadd(score, F32(0.0)), I32)  # Adding zero makes -0 tie with 0.
    falling = builder.not_(_flip_negatives(builder, bits))
    return builder.or_(builder.shl(builder.zext(falling, I64), I64(32)), builder.zext(index, I64))


@emits(types.float32, types.int64)
def score_of(builder: Builder, key: Value) -> Value:
    rising = builder.not_(builder.trunc(builder.lshr(key, I64(32)), I32))
    return builder.bitcast(_flip_negatives(builder, rising), F32)


def floor_keys(scores: Array) -> Array:
    """Keys that only a higher score beats."""
    keys = np.empty(len(scores), np.int64)
    _floor_keys(plain(scores, np.float32), keys)
    return keys


@kernel
def _floor_keys(scores: Floats, keys: Array) -> None:
    for at in range(len(keys)):
        keys[at] = NOTHING if scores[at] == -np.inf else key_of(scores[at], 0)


@part
def keep_best(keys: Array, count: int, n: int, most: int) -> tuple[int, int]:
    """Move between `n` and `most` of the best keys to the front. Returns how many, and the worst of them."""
    low, high = 0, count
    while True:
        middle, last = (low + high) // 2, high - 1
        a, b, c = keys[low], keys[middle], keys[last]
        pivot = max(min(a, b), min(max(a, b), c))
        keys[low if a == pivot else middle if b == pivot else last] = c
        better = np.uint64(low)
        for at in range(np.uint64(low), np.uint64(last)):
            key = keys[at]
            keys[at] = keys[better]
            keys[better] = key
            better += np.uint64(key < pivot)
        keys[last] = keys[better]
        keys[better] = pivot
        kept: Any = np.int64(better) + 1
        if kept < n:
            low = kept
        elif kept > most:
            high = kept - 1
        else:
            return kept, pivot


@part
def close(keys: Array, count: int, n: int, most: int) -> None:
    """Leave the best keys in the first `most` places, with NOTHING in any that are spare."""
    if count > most:
        count, _ = keep_best(keys, count, n, most)
    for at in range(count, most):
        keys[at] = NOTHING


def rank_into(ranked: Ranked, rows: slice, keys: Array, most: int, units: Array) -> None:
    """Sort each row's closed keys and write them out, multiplying scores by the row's unit."""
    keys[:, :most].sort(axis=1)
    _unpack(keys, most, units, ranked.indices[rows], ranked.scores[rows])


def best_in_rows(indices: Indices, scores: Floats, n: int) -> Ranked:
    """The best positive scores of each row, from candidates that are already scored."""
    ranked, most = Ranked.empty(len(indices), n), min(n, indices.shape[1])
    keys = np.empty(indices.shape, np.int64)
    _select(plain(indices, np.int32), plain(scores, np.float32), most, keys)
    rank_into(ranked, slice(None), keys, most, np.ones(len(keys)))
    return ranked


@kernel
def _select(indices: Indices, scores: Floats, n: int, keys: Array) -> None:
    for row in range(len(keys)):
        count = 0
        for at in range(keys.shape[1]):
            keys[row, count] = key_of(scores[row, at], indices[row, at])
            count += scores[row, at] > 0
        close(keys[row], count, n, n)


@kernel
def _unpack(keys: Array, most: int, units: Array, indices: Indices, scores: Floats) -> None:
    for row in range(len(keys)):
        for at in range(indices.shape[1]):
            key = keys[row, at] if at < most else NOTHING
            indices[row, at] = np.int32(key)
            scores[row, at] = -np.inf if key == NOTHING else score_of(key) * units[row]
