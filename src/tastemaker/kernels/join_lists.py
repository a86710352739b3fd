"""Spell out lists of ids as bytes, eight at a time.

Entry i of a list becomes: labels[i], then the id's length in bytes and `after_length` (unless that is empty),
then the id, then `after_id`. Text travels as Arrow holds it: a pair of offsets and bytes.
"""

import numpy as np
from numba import types

from tastemaker.arrays import Array
from tastemaker.kernels.compiling import kernel, part
from tastemaker.kernels.llvm import ARRAY, I64, Builder, Value, emits, read, write

Text = tuple[Array, Array]
Word = tuple[int, int]
"""Up to seven bytes as a little-endian number, and how many they are."""

LONGEST_NUMBER = 20
OVERRUN = 8
"""A write may spill this far past its end, where the next one covers it."""

_POWERS = np.array([10**power for power in range(20)], np.uint64)
_FOUR_DIGITS = (np.arange(10_000)[:, None] // [1000, 100, 10, 1] % 10 + ord("0")).astype(np.uint8)
_QUADS = _FOUR_DIGITS.view(np.uint32).ravel()


def word(text: str) -> Word:
    return int.from_bytes(text.encode(), "little"), len(text)


@kernel
def join_lists(
    bounds: Array,
    numbers: Array,
    texts: Text,
    labels: Text,
    after_length: Word,
    after_id: Word,
    out: Array,
    starts: Array,
) -> None:
    """Fill `out` from `numbers`, or from `texts` if there are none, and note where each list starts."""
    label_starts, label_bytes = labels
    text_starts, text_bytes = texts
    at = starts[0] = 0
    for row in range(len(bounds) - 1):
        first = bounds[row]
        for position in range(bounds[row + 1] - first):
            entry = first + position
            at = _copy(label_bytes, label_starts[position], label_starts[position + 1], out, at)
            length = _width(numbers[entry]) if len(numbers) else text_starts[entry + 1] - text_starts[entry]
            if after_length[1]:
                at = _put(after_length, out, _spell(length, _width(length), out, at))
            if len(numbers):
                at = _spell(numbers[entry], length, out, at)
            else:
                at = _copy(text_bytes, text_starts[entry], text_starts[entry + 1], out, at)
            at = _put(after_id, out, at)
        starts[row + 1] = at


@part
def _put(text: Word, out: Array, at: int) -> int:
    _store(out, at, text[0])
    return at + text[1]


@part
def _copy(source: Array, start: int, stop: int, out: Array, at: int) -> int:
    if stop - start <= 16 and start + 16 <= len(source):
        _store(out, at, _load(source, start))
        if stop - start > 8:
            _store(out, at + 8, _load(source, start + 8))
    else:
        for offset in range(stop - start):
            out[np.uint64(at + offset)] = source[np.uint64(start + offset)]  # Unsigned: no wrap-around test.
    return at + stop - start


@part
def _width(number: int) -> int:
    magnitude, digits = np.uint64(abs(number)), 1
    for power in range(1, 8):  # Without a branch, since the widths of ids cannot be predicted.
        digits += magnitude >= _POWERS[power]
    while magnitude >= _POWERS[digits]:
        digits += 1
    return digits + (number < 0)


@part
def _spell(number: int, width: int, out: Array, at: int) -> int:
    rest, ten, myriad = np.uint64(abs(number)), np.uint64(10), np.uint64(10_000)
    if 0 <= number < 10**8:
        digits = np.int64(_QUADS[rest // myriad]) | np.int64(_QUADS[rest % myriad]) << 32
        _store(out, at, digits >> 8 * (8 - width))
        return at + width
    for place in range(width):
        out[np.uint64(at + width - 1 - place)] = np.uint64(48) + rest % ten
        rest //= ten
    if number < 0:
        out[at] = 45
    return at + width


@emits(types.int64, ARRAY, types.int64)
def _load(builder: Builder, source: Value, at: Value) -> Value:
    return read(builder, source.data, at, I64)


@emits(types.void, ARRAY, types.int64, types.int64)
def _store(builder: Builder, out: Value, at: Value, value: Value) -> None:
    write(builder, out.data, at, value)
