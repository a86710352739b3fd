"""Whole batches of lists as Redis commands, ready for the socket."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tastemaker.arrays import Array
from tastemaker.data.arrow import as_arrow, text_column, texts
from tastemaker.kernels.join_lists import LONGEST_NUMBER, OVERRUN, join_lists, word
from tastemaker.publish.settings import Format
from tastemaker.publish.text import as_text, buffers, byte_lengths, concat, json_escaped

# Redis serves nobody else during a command or a transaction, so each is kept short.
KEYS_A_COMMAND = 256
ENTRIES_A_TRANSACTION = 2048

Parts = tuple[pa.Array | str, ...]
"""Columns and ASCII constants, joined only once they are all known."""
Chunk = bytes | memoryview


@dataclass(frozen=True)
class Commands:
    chunks: list[Chunk]
    replies: int


def write_commands(keys: pa.Array, items: pa.Array, bounds: Array, format: Format, n: int) -> Commands:
    """Commands that replace each key's list in one step. In a sorted set, the best item scores `n`."""
    if not len(items):
        return delete_commands(keys)
    if format == "zset":
        return _replace_sorted_sets(keys, items, bounds, n)
    groups = _groups(concat(*_argument(keys), *_argument(*values(items, bounds, format))), KEYS_A_COMMAND)
    chunks = [chunk for count, pairs in groups for chunk in _command(b"MSET", 2 * count, pairs)]
    return Commands(chunks, len(groups))


def delete_commands(keys: pa.Array) -> Commands:
    groups = _groups(concat(*_argument(keys)), KEYS_A_COMMAND)
    return Commands([chunk for group in groups for chunk in _command(b"UNLINK", *group)], len(groups))


def values(items: pa.Array, bounds: Array, format: Format) -> Parts:
    """Each list as a JSON array of strings, or as a PHP-serialised array."""
    lengths = np.diff(bounds)
    if format == "json":
        labels = texts(['"', *[',"'] * lengths.max()])
        return "[", _join(json_escaped(items), bounds, labels, "", '"'), "]"
    positions = as_arrow(np.arange(lengths.max()))
    if pa.types.is_integer(items.type):
        entries = _join(items, bounds, concat("i:", positions, ";i:"), "", ";")
    else:
        entries = _join(items, bounds, concat("i:", positions, ";s:"), ':"', '";')
    return "a:", as_text(as_arrow(lengths)), ":{", entries, "}"


def joined_lengths(parts: Parts) -> Array:
    return np.asarray(sum(len(part) if isinstance(part, str) else byte_lengths(part) for part in parts))


def _replace_sorted_sets(keys: pa.Array, items: pa.Array, bounds: Array, n: int) -> Commands:
    # A model's scores are comparable only within one source, so the order comes from the rank.
    lengths = np.diff(bounds)
    scores = as_text(as_arrow(n - np.arange(lengths.max())))
    members = _join(items, bounds, concat(*_argument(scores), "$"), "\r\n", "\r\n")
    names = concat(*_argument(keys))
    adds = concat("*", as_arrow(2 * lengths + 2), "\r\n$4\r\nZADD\r\n", names, members)
    size = int(np.clip(ENTRIES_A_TRANSACTION // lengths.max(), 1, KEYS_A_COMMAND))
    chunks, replies = [], 0
    for (count, old), (_, new) in zip(_groups(names, size), _groups(adds, size), strict=True):
        chunks += [*_command(b"MULTI"), *_command(b"UNLINK", count, old), new, *_command(b"EXEC")]
        replies += count + 3
    return Commands(chunks, replies)


def _command(name: bytes, count: int = 0, arguments: Chunk = b"") -> list[Chunk]:
    return [b"*%d\r\n$%d\r\n%b\r\n" % (count + 1, len(name), name), arguments]


def _argument(*parts: pa.Array | str) -> Parts:
    return "$", as_arrow(joined_lengths(parts)), "\r\n", *parts, "\r\n"


def _groups(column: pa.Array, size: int) -> list[tuple[int, Chunk]]:
    """The count and the bytes of each run of `size` rows."""
    starts, data = buffers(column)
    runs = ((first, min(first + size, len(column))) for first in range(0, len(column), size))
    return [(stop - first, data[starts[first] : starts[stop]].data) for first, stop in runs]


def _join(items: pa.Array, bounds: Array, labels: pa.Array, after_length: str, after_id: str) -> pa.Array:
    integer = pa.types.is_integer(items.type)
    numbers = np.from_dlpack(items if integer else as_arrow(np.empty(0, np.int64)))
    words, labels = buffers(as_text(items[:0] if integer else items)), as_text(labels)
    most = byte_lengths(labels).max() + len(after_length + after_id) + 2 * LONGEST_NUMBER
    # Arrow's pool reuses its pages; NumPy would fault in new ones for every batch.
    out = pa.allocate_buffer(len(items) * most + words[0][-1] - words[0][0] + OVERRUN)
    starts = np.empty(len(bounds), np.int64)
    separators = word(after_length), word(after_id)
    join_lists(bounds, numbers, words, buffers(labels), *separators, np.frombuffer(out, np.uint8), starts)
    return text_column(starts, out)
