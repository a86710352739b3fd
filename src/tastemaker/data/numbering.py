"""Number the ids in sorted order, and lay the pairs out by user."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tastemaker.arrays import Array
from tastemaker.data.histories import Histories
from tastemaker.data.ids import IdMap
from tastemaker.data.workspace import Workspace
from tastemaker.errors import UserError

MAX_ID_BYTES = 2048
MAX_PAIRS = 2**31 - 1
BATCH_ROWS = 1 << 20


@dataclass(frozen=True)
class Numbering:
    table: str
    """Holds each `id`, typed as in the events, with its `number`."""
    ids: IdMap


def number_ids(space: Workspace, role: str, ids: str) -> Numbering:
    """Number the distinct values in a query's `id` column."""
    distinct = space.store("distinct", f"SELECT DISTINCT id FROM ({ids}) WHERE id IS NOT NULL")
    text = "CAST(id AS VARCHAR)"
    [(integers, longest)] = space.rows(
        f"SELECT bool_and(CAST(TRY_CAST(id AS BIGINT) AS VARCHAR) IS NOT DISTINCT FROM {text}), "
        f"max(strlen({text})) FROM {distinct}"
    )
    if longest and longest > MAX_ID_BYTES:
        start = space.value(f"SELECT left(arg_max(id, strlen(id)), 40) FROM {distinct}")
        raise UserError(
            f"The {role} id that starts {start!r} is {longest:,} bytes long; the limit is {MAX_ID_BYTES:,}. "
            f"Is --{role} the right column?"
        )
    key = "CAST(id AS BIGINT)" if integers else text
    table = space.store(
        role, f"SELECT id, CAST(row_number() OVER (ORDER BY {key}) - 1 AS INTEGER) AS number FROM {distinct}"
    )
    space.drop(distinct)
    column = space.arrow(f"SELECT {key} FROM {table} ORDER BY number").column(0)
    return Numbering(table, IdMap(column.combine_chunks()))


def lay_out(space: Workspace, pairs: str, users: Numbering, items: Numbering, as_of: int | None) -> Histories:
    size = space.value(f"SELECT count(*) FROM ({pairs})")
    if size > MAX_PAIRS:
        raise UserError(
            f"There are {size:,} user-item pairs; the limit is {MAX_PAIRS:,}. "
            "Shorten scoring.window_days or raise scoring.min_item_users."
        )
    dtypes = {
        "items": np.int32,
        "totals": np.float32,
        "hidden": np.uint8,
        "last_seen": np.uint32,
        "counts": np.uint16,
    }
    arrays = {name: np.empty(size, dtype) for name, dtype in dtypes.items()}
    lengths = np.zeros(len(users.ids) + 1, np.int64)
    ordered = space.connection.sql(f"""
        SELECT (CAST(u.number AS BIGINT) << 32) + i.number AS pair, CAST(total AS FLOAT) AS totals,
            CAST(hidden AS UTINYINT) AS hidden,
            CAST(least(coalesce(last_seen, 0), {as_of or 0}) AS UINTEGER) AS last_seen,
            CAST(least(likes, 65535) AS USMALLINT) AS counts
        FROM ({pairs}) JOIN {users.table} u ON user_id = u.id JOIN {items.table} i ON item_id = i.id
        ORDER BY pair""")
    at = 0
    for batch in ordered.to_arrow_reader(BATCH_ROWS):
        columns = {name: _view(batch[name]) for name in batch.schema.names}
        pair = columns.pop("pair")
        owners = pair >> 32
        lengths[owners[0] + 1 : owners[-1] + 2] += np.bincount(owners - owners[0])
        for name, values in (columns | {"items": pair & 0xFFFFFFFF}).items():
            arrays[name][at : at + len(pair)] = values
        at += len(pair)
    arrays["hidden"] = arrays["hidden"].view(np.bool_)
    return Histories(len(items.ids), np.cumsum(lengths), **arrays)


def _view(column: pa.Array) -> Array:
    return np.from_dlpack(column)  # to_numpy would import pandas
