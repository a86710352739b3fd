"""Whole batches of lists as Redis commands, ready for the socket."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tastemaker.arrays import Array
from tastemaker.data.ids import as_arrow, texts
from tastemaker.kernels.join_lists import LONGEST_NUMBER, join_lists
from tastemaker.publish.settings import Format
from tastemaker.publish.text import as_text, buffers, byte_lengths, concat, json_escaped

# Redis serves nobody else during a command or a transaction, so each is kept short.
KEYS_A_COMMAND = 256
ENTRIES_A_TRANSACTION = 2048


@dataclass(frozen=True)
class Commands:
    chunks: list[bytes]
    replies: int


def write_commands(keys: pa.Array, items: pa.Array, bounds: Array, format: Format, n: int) -> Commands:
    """Commands that replace each key's list in one step. In a sorted set, the best item scores `n`."""
    if not len(items):
        return delete_commands(keys)
    if format == "zset":
        return _replace_sorted_sets(keys, items, bounds, n)
    pairs = concat(*_argument(keys), *_argument(values(items, bounds, format)))
    chunks = [
        b"*%d\r\n$4\r\nMSET\r\n%b" % (2 * count + 1, arguments)
        for count, arguments in _groups(pairs, KEYS_A_COMMAND)
    ]
    return Commands(chunks, len(chunks))


def delete_commands(keys: pa.Array) -> Commands:
    chunks = [_unlink(*group) for group in _groups(concat(*_argument(keys)), KEYS_A_COMMAND)]
    return Commands(chunks, len(chunks))


def values(items: pa.Array, bounds: Array, format: Format) -> pa.Array:
    """Each list as a JSON array of strings, or as a PHP-serialised array."""
    lengths = np.diff(bounds)
    positions = np.arange(lengths.max())
    if format == "json":
        labels = texts(['"', *[',"'] * (len(positions) - 1)])
        return concat("[", _join(json_escaped(items), bounds, labels, "", '"'), "]")
    if pa.types.is_integer(items.type):
        entries = _join(items, bounds, concat("i:", as_arrow(positions), ";i:"), "", ";")
    else:
        entries = _join(items, bounds, concat("i:", as_arrow(positions), ";s:"), ':"', '";')
    return concat("a:", as_arrow(lengths), ":{", entries, "}")


def _replace_sorted_sets(keys: pa.Array, items: pa.Array, bounds: Array, n: int) -> Commands:
    # A model's scores are comparable only within one source, so the order comes from the rank.
    lengths = np.diff(bounds)
    scores = as_text(as_arrow(n - np.arange(lengths.max())))
    members = _join(items, bounds, concat(*_argument(scores), "$"), "\r\n", "\r\n")
    names = concat(*_argument(keys))
    adds = concat("*", as_arrow(2 * lengths + 2), "\r\n$4\r\nZADD\r\n", names, members)
    size = int(np.clip(ENTRIES_A_TRANSACTION // lengths.max(), 1, KEYS_A_COMMAND))
    chunks = [
        b"*1\r\n$5\r\nMULTI\r\n%b%b*1\r\n$4\r\nEXEC\r\n" % (_unlink(*old), new)
        for old, (_, new) in zip(_groups(names, size), _groups(adds, size), strict=True)
    ]
    return Commands(chunks, len(keys) + 3 * len(chunks))


def _unlink(count: int, arguments: bytes) -> bytes:
    return b"*%d\r\n$6\r\nUNLINK\r\n%b" % (count + 1, arguments)


def _argument(column: pa.Array) -> tuple[pa.Array | str, ...]:
    return "$", as_arrow(byte_lengths(column)), "\r\n", column, "\r\n"


def _groups(column: pa.Array, size: int) -> list[tuple[int, bytes]]:
    """The count and the bytes of each run of `size` rows."""
    starts, data = buffers(column)
    runs = ((first, min(first + size, len(column))) for first in range(0, len(column), size))
    return [(stop - first, data[starts[first] : starts[stop]].tobytes()) for first, stop in runs]


def _join(items: pa.Array, bounds: Array, labels: pa.Array, after_length: str, after_id: str) -> pa.Array:
    integer = pa.types.is_integer(items.type)
    numbers = np.from_dlpack(items if integer else as_arrow(np.empty(0, np.int64)))
    words = buffers(as_text(items[:0] if integer else items))
    labels = as_text(labels)
    most = byte_lengths(labels).max() + len(after_length + after_id) + 2 * LONGEST_NUMBER
    out = np.empty(len(items) * most + words[0][-1] - words[0][0], np.uint8)
    between, after = (np.frombuffer(text.encode(), np.uint8) for text in (after_length, after_id))
    starts = np.empty(len(bounds), np.int64)
    join_lists(bounds, numbers, words, buffers(labels), between, after, out, starts)
    return pa.LargeStringArray.from_buffers(len(starts) - 1, pa.py_buffer(starts), pa.py_buffer(out))
