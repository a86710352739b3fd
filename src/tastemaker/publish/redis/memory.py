"""An estimate of the memory that lists take in Redis 7, with its default allocator and encodings."""

import numpy as np
import pyarrow as pa

from tastemaker.arrays import Array
from tastemaker.publish.redis.commands import joined_lengths, values
from tastemaker.publish.settings import Format
from tastemaker.publish.text import as_text, byte_lengths

HASH_ENTRY = 32
OBJECT = 16
SKIPLIST = 720
SKIPLIST_NODE = 53
PACKED_ENTRIES = 128
PACKED_MEMBER = 64


def list_memory(keys: pa.Array, items: pa.Array, bounds: Array, format: Format) -> int:
    if format == "zset":
        stored = _sorted_sets(items, bounds)
    else:
        stored = _string(joined_lengths(values(items, bounds, format)))
    return int((HASH_ENTRY + _string(byte_lengths(keys)) + OBJECT + stored).sum())


def hash_table(entries: int | Array) -> Array:
    return np.asarray(8 * 2 ** np.ceil(np.log2(np.maximum(entries, 4))))


def _sorted_sets(items: pa.Array, bounds: Array) -> Array:
    """A small set is packed into one allocation; a large one is a skiplist and a hash table."""
    lengths, starts, widths = np.diff(bounds), bounds[:-1], byte_lengths(as_text(items))
    if pa.types.is_integer(items.type):
        limits = [2**7, 2**12, 2**15, 2**23, 2**31]
        members = np.array([2, 3, 4, 5, 6, 10])[np.digitize(np.abs(np.from_dlpack(items)), limits)]
    else:
        members = widths + 2
    packed = _allocated(7 + np.add.reduceat(members + 2, starts))
    nodes = np.add.reduceat(HASH_ENTRY + SKIPLIST_NODE + _string(widths), starts)
    small = (lengths <= PACKED_ENTRIES) & (np.maximum.reduceat(widths, starts) <= PACKED_MEMBER)
    return np.where(small, packed, SKIPLIST + nodes + hash_table(lengths))


def _string(lengths: Array) -> Array:
    return _allocated(lengths + np.select([lengths < 32, lengths < 256], [2, 4], 6))


def _allocated(sizes: Array) -> Array:
    """jemalloc rounds up to one of four sizes in each doubling."""
    step = np.where(sizes <= 8, 8, np.maximum(2 ** (np.ceil(np.log2(sizes)) - 3), 16))
    return np.asarray(np.ceil(sizes / step) * step)
