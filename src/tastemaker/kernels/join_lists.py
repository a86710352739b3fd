"""Spell out lists of ids as bytes.

Entry i of a list becomes: labels[i], then the id's length in bytes and `after_length` (unless that is empty),
then the id, then `after_id`. Text travels as Arrow holds it: a pair of offsets and bytes.
"""

import numpy as np

from tastemaker.arrays import Array
from tastemaker.kernels.compiling import kernel, part

Text = tuple[Array, Array]

LONGEST_NUMBER = 20
_POWERS = np.array([10**power for power in range(20)], np.uint64)


@kernel
def join_lists(
    bounds: Array,
    numbers: Array,
    texts: Text,
    labels: Text,
    after_length: Array,
    after_id: Array,
    out: Array,
    starts: Array,
) -> None:
    """Fill `out` from `numbers`, or from `texts` if there are none, and note where each list starts."""
    label_starts, label_bytes = labels
    text_starts, text_bytes = texts
    at = starts[0] = 0
    for row in range(len(bounds) - 1):
        for entry in range(bounds[row], bounds[row + 1]):
            position = entry - bounds[row]
            at = _copy(label_bytes, label_starts[position], label_starts[position + 1], out, at)
            length = _width(numbers[entry]) if len(numbers) else text_starts[entry + 1] - text_starts[entry]
            if len(after_length):
                at = _spell(length, _width(length), out, at)
                at = _copy(after_length, 0, len(after_length), out, at)
            if len(numbers):
                at = _spell(numbers[entry], length, out, at)
            else:
                at = _copy(text_bytes, text_starts[entry], text_starts[entry + 1], out, at)
            at = _copy(after_id, 0, len(after_id), out, at)
        starts[row + 1] = at


@part
def _copy(source: Array, start: int, stop: int, out: Array, at: int) -> int:
    for offset in range(stop - start):
        out[np.uint64(at + offset)] = source[np.uint64(start + offset)]  # Unsigned: no wrap-around test.
    return at + stop - start


@part
def _width(number: int) -> int:
    magnitude = np.uint64(abs(number))
    digits = 1
    while magnitude >= _POWERS[digits]:
        digits += 1
    return digits + (number < 0)


@part
def _spell(number: int, width: int, out: Array, at: int) -> int:
    rest, ten = np.uint64(abs(number)), np.uint64(10)
    for place in range(width):
        out[np.uint64(at + width - 1 - place)] = np.uint64(48) + rest % ten
        rest //= ten
    if number < 0:
        out[at] = 45
    return at + width
