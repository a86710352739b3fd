"""Sort events by user and item, and add up each pair's.

An event's key is `user << item_bits + 1 | item << 1 | hides`, so one pair's events sort together.
"""

from typing import NamedTuple

import numpy as np

from tastemaker.arrays import Array, Floats, Indices, Mask
from tastemaker.kernels.compiling import kernel, part

EVENT = np.dtype([("key", np.int64), ("worth", np.float64), ("time", np.uint32)])
CODE_BITS = 31
"""The `item_bits` of events that are not yet renumbered."""

_DIGIT_BITS = 12
_GUIDE_BITS = 15
_LOW = 0xFFFFFFFF


class Numbers(NamedTuple):
    """The final number of each user's and item's code."""

    users: Indices
    items: Indices
    item_bits: int


class Sums(NamedTuple):
    """A value for each pair."""

    items: Indices
    totals: Floats
    hidden: Mask
    last_seen: Array
    counts: Array

    @classmethod
    def empty(cls, size: int) -> "Sums":
        return cls._make(
            np.empty(size, kind) for kind in (np.int32, np.float32, np.bool_, np.uint32, np.uint16)
        )


class Batch(NamedTuple):
    """Events as they are read: the codes of some `rows`, and three columns with a value for every row."""

    rows: Array
    users: Indices
    items: Indices
    hides: Mask
    worths: Array
    times: Array


@kernel
def pack(batch: Batch, first: int, events: Array) -> None:
    """Fill `events` from the batch's `first` on."""
    for at in range(len(events)):
        row, pair = batch.rows[first + at], batch.users[first + at] << CODE_BITS | batch.items[first + at]
        event = events[at]
        event["key"], event["worth"], event["time"] = (
            pair << 1 | batch.hides[row],
            batch.worths[row],
            batch.times[row],
        )


def into_buckets(events: Array, numbers: Numbers, cuts: Array) -> tuple[Array, Array]:
    """Renumber events in place, and group them by how many of the sorted `cuts` their key reaches.

    Returns the grouped events and where each bucket starts. Even cuts keep a pair in one bucket.
    """
    shift = max(len(numbers.users).bit_length() + numbers.item_bits + 1 - _GUIDE_BITS, 0)
    guide = np.searchsorted(cuts, np.arange(1 << _GUIDE_BITS) << shift).astype(np.uint16)
    buckets, grouped = np.empty(len(events), np.uint16), np.empty_like(events)
    _renumber(events, numbers, np.append(cuts, np.iinfo(np.int64).max), guide, shift, buckets)
    return grouped, _group(events, buckets, len(cuts) + 1, grouped)


def sum_pairs(events: Array, item_bits: int) -> tuple[int, Array, Sums]:
    """The first user, how many pairs each user from there on has, and the pairs. Overwrites `events`."""
    low, high = int(events["key"].min()) >> 1, int(events["key"].max()) >> 1
    bits = max((high - low).bit_length(), 1)
    width = -(-bits // -(-bits // _DIGIT_BITS))
    spare, digits = np.empty_like(events), np.empty(len(events), np.uint16)
    for shift in range(0, bits, width):
        _digits(events, low, shift, (1 << width) - 1, digits)
        _group(events, digits, 1 << width, spare)
        events, spare = spare, events
    first = low >> item_bits
    lengths, sums = np.zeros((high >> item_bits) - first + 1, np.int64), Sums.empty(len(events))
    size = _add_up(events, item_bits, first, lengths, sums)
    return first, lengths, Sums._make(column[:size] for column in sums)


def _group(events: Array, groups: Array, n_groups: int, grouped: Array) -> Array:
    starts = np.zeros(n_groups + 2, np.int64)
    _counting_sort(events, groups, starts, grouped)
    return starts[:-1]


@kernel
def _renumber(events: Array, numbers: Numbers, cuts: Array, guide: Array, shift: int, buckets: Array) -> None:
    """`guide` has the first bucket that a key can be in, given its top bits."""
    for at in range(len(events)):
        key = events[at]["key"]
        user, item = numbers.users[np.uint64(key >> CODE_BITS + 1)], numbers.items[(key & _LOW) >> 1]
        events[at]["key"] = (user << numbers.item_bits | item) << 1 | key & 1
    for at in range(len(events)):
        key = events[at]["key"]
        bucket = guide[key >> shift]
        while cuts[bucket] <= key:
            bucket += 1
        buckets[at] = bucket


@kernel
def _digits(events: Array, low: int, shift: int, mask: int, digits: Array) -> None:
    for at in range(len(events)):
        digits[at] = ((events[at]["key"] >> 1) - low) >> shift & mask


@kernel
def _counting_sort(events: Array, groups: Array, starts: Array, grouped: Array) -> None:
    """Stable. Counting two places along leaves each group's start in its own place at the end."""
    for at in range(len(events)):
        starts[groups[at] + 2] += 1
    for group in range(2, len(starts)):
        starts[group] += starts[group - 1]
    for at in range(len(events)):
        place = starts[groups[at] + 1]
        starts[groups[at] + 1] = place + 1
        grouped[np.uint64(place)] = events[at]


@kernel
def _add_up(events: Array, item_bits: int, first_user: int, lengths: Array, sums: Sums) -> int:
    """Sums are taken in integers, each in two halves so that none overflows, and so in any order."""
    at = size = 0
    while at < len(events):
        pair = events[at]["key"] >> 1
        whole_high = whole_low = fraction_high = fraction_low = hidden = last_seen = likes = 0
        while at < len(events) and events[at]["key"] >> 1 == pair:
            worth = events[at]["worth"]
            whole = np.int64(worth)
            whole_high, whole_low = _plus(whole_high, whole_low, whole)
            if whole != worth:
                fraction_high, fraction_low = _plus(fraction_high, fraction_low, _fraction(worth, whole))
            hidden |= events[at]["key"] & 1
            if worth > 0:
                last_seen, likes = max(last_seen, events[at]["time"]), likes + 1
            at += 1
        lengths[(pair >> item_bits) - first_user] += 1
        sums.items[size] = pair & (1 << item_bits) - 1
        sums.totals[size] = whole_high * 2.0**32 + whole_low + (fraction_high * 2.0**32 + fraction_low) / 1e18
        sums.hidden[size], sums.last_seen[size], sums.counts[size] = hidden, last_seen, min(likes, 65535)
        size += 1
    return size


@part
def _plus(high: int, low: int, value: np.int64) -> tuple[int, int]:
    total = low + value
    return high + (total >> 32), total & _LOW  # type: ignore[return-value]


@part
def _fraction(worth: float, whole: np.int64) -> np.int64:
    """In units of 1e-18. Nine decimals make 0.1 + 0.2 - 0.3 nothing; a tiny worth keeps more, and stays."""
    if abs(worth) >= 1e-2:
        return np.int64(np.rint((worth - whole) * 1e9)) * 10**9
    units = np.int64(np.rint(max(abs(worth) * 1e18, 1.0)))
    return units if worth > 0 else -units
