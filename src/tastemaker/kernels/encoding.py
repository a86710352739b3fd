"""Give each distinct integer or byte string a code: 0 for the first one met, 1 for the next, and so on.

Values are looked up in one open hash table by a 64-bit key. An integer or a string of under eight bytes is
its own key. A longer string's key is a hash, so its bytes are compared as well.
"""

from typing import NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import types

from tastemaker.arrays import Array, Indices
from tastemaker.kernels import llvm
from tastemaker.kernels.compiling import kernel, part
from tastemaker.kernels.llvm import ARRAY, I32, I64, Builder, Value, emits
from tastemaker.kernels.memory import plain

_WORD = 8
_FULLEST = 0.7
_AHEAD = 16
_MIXER = -0x61C8864680B583EB
_HASHED = 0xFF
"""The low byte of a key that is a hash. In a short string's key, that byte is the length."""
_KEY, _ENTRY, _START = range(3)
"""A slot's words. Its entry is 0 while it is free, and then `length << 32 | code + 1`."""


class Values(NamedTuple):
    """Integers, with no `text`; or else where each string starts in `text`, and where the last one ends."""

    numbers: Array
    text: Array

    @classmethod
    def of(cls, numbers: Array, text: Array | None = None) -> "Values":
        # Strings are read by the word, which may reach past the last one's end.
        padded = np.zeros(0, np.uint8) if text is None else np.concatenate([text, np.zeros(_WORD, np.uint8)])
        return cls(plain(numbers, np.int64), padded)


class Encoder:
    def __init__(self, *, is_text: bool) -> None:
        self.is_text = is_text
        self._count = 0
        self._known = Values(np.zeros(1, np.int64), np.zeros(0, np.uint8))
        self._slots = np.zeros((0, 2 + is_text), np.int64)

    def __len__(self) -> int:
        return self._count

    @property
    def known(self) -> Values:
        """The distinct values, in the order of their codes."""
        return self._known._replace(numbers=self._known.numbers[: self._count + self.is_text])

    def encode(self, values: Values, rows: Array) -> Indices:
        """The codes of the values at `rows`."""
        most = self._count + len(rows)
        used = self._known.numbers[self._count] if self.is_text else 0
        self._known = Values(
            _at_least(self._known.numbers, most + 1), _at_least(self._known.text, used + len(values.text))
        )
        if most >= _FULLEST * len(self._slots):
            self._slots = np.zeros((1 << int(most / _FULLEST + 1).bit_length(), 2 + self.is_text), np.int64)
            # Met again in the same order, the known values take the same codes and the same places.
            known, count, self._count = self.known, self._count, 0
            self._look_up(known, np.arange(count))
        return self._look_up(values, rows)

    def _look_up(self, values: Values, rows: Array) -> Indices:
        keys, codes = np.zeros(len(rows) + 2 * _AHEAD, np.int64), np.empty(len(rows), np.int32)
        shift = 65 - len(self._slots).bit_length()
        self._count = _encode(values, rows, keys, self._slots, shift, self._known, self._count, codes)
        return codes


def _at_least(array: Array, size: int) -> Array:
    if size <= len(array):
        return array
    grown = np.zeros(2 * size, array.dtype)
    grown[: len(array)] = array
    return grown


@kernel
def _encode(
    values: Values,
    rows: Array,
    keys: Array,
    slots: Array,
    shift: int,
    known: Values,
    count: int,
    codes: Array,
) -> int:
    is_text, width = len(values.text) > 0, slots.shape[1]
    for at in range(len(rows)):
        number = values.numbers[rows[at]]
        keys[at] = _key(values.text, number, values.numbers[rows[at] + 1] - number) if is_text else number
    for at in range(len(rows)):
        _prefetch(slots, _home(keys[at + 2 * _AHEAD], shift) * width)
        key, start, length = keys[at], 0, 0
        if is_text:
            _prefetch(known.text, slots[_home(keys[at + _AHEAD], shift), _START])
            start = values.numbers[rows[at]]
            length = values.numbers[rows[at] + 1] - start
        slot = _home(key, shift)
        while slots[slot, _ENTRY]:
            is_match = slots[slot, _KEY] == key and slots[slot, _ENTRY] >> 32 == length
            if is_match and (
                length < _WORD or _same(values.text, start, known.text, slots[slot, _START], length)
            ):
                break
            slot = (slot + 1) & (len(slots) - 1)
        if not slots[slot, _ENTRY]:
            slots[slot, _KEY], slots[slot, _ENTRY] = key, length << 32 | count + 1
            if is_text:
                end = slots[slot, _START] = known.numbers[count]
                for offset in range(length):
                    known.text[end + offset] = values.text[start + offset]
                known.numbers[count + 1] = end + length
            else:
                known.numbers[count] = key
            count += 1
        codes[at] = (slots[slot, _ENTRY] & 0xFFFFFFFF) - 1
    return count


@part
def _home(key: int, shift: int) -> int:
    return np.int64(np.uint64(_mixed(key) * _MIXER) >> np.uint64(shift))  # type: ignore[return-value]


@part
def _mixed(bits: int) -> int:
    bits *= _MIXER
    return bits ^ (bits >> 32 & 0xFFFFFFFF)


@part
def _key(text: Array, start: int, length: int) -> int:
    if length < _WORD:
        return (_word(text, start) & ((1 << 8 * length) - 1)) << 8 | length  # type: ignore[no-any-return]
    hashed = length
    for offset in range(0, length - _WORD, _WORD):
        hashed = _mixed(hashed ^ _word(text, start + offset))
    return _mixed(hashed ^ _word(text, start + length - _WORD)) | _HASHED


@part
def _same(left: Array, left_start: int, right: Array, right_start: int, length: int) -> bool:
    differences = 0
    for offset in range(0, length, _WORD):
        within = min(offset, length - _WORD)
        differences |= _word(left, left_start + within) ^ _word(right, right_start + within)
        if differences:
            break
    return differences == 0


@emits(types.int64, ARRAY, types.int64)
def _word(builder: Builder, text: Value, at: Value) -> Value:
    return llvm.read(builder, text.data, at, I64)


@emits(types.void, ARRAY, types.int64)
def _prefetch(builder: Builder, array: Value, at: Value) -> None:
    line = builder.bitcast(builder.gep(array.data, [at]), llvm.F32.as_pointer())
    llvm.call(builder, "llvm.prefetch.p0", ir.VoidType(), line, I32(0), I32(3), I32(1))
