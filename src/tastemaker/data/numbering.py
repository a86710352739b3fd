"""Ids get a code as they are met, and at the end a number in sorted order."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tastemaker.arrays import Array, Indices
from tastemaker.data.arrow import as_arrow, numbers_in, text_buffers, text_column
from tastemaker.data.ids import IdMap
from tastemaker.data.workspace import Workspace
from tastemaker.errors import UserError
from tastemaker.kernels.encoding import Encoder, Values

MAX_ID_BYTES = 2048


@dataclass(frozen=True)
class Numbering:
    ids: IdMap
    as_read: pa.Array
    """The same ids, typed as in the events."""
    numbers: Indices
    """The number of each code."""

    def table(self, space: Workspace) -> str:
        """Holds each `id`, typed as in the events, with its `number`."""
        return space.register(pa.table({"id": self.as_read, "number": as_arrow(np.arange(len(self.ids)))}))


def encoder_for(kind: pa.DataType) -> Encoder:
    return Encoder(is_text=kind != pa.int64())


def values_of(ids: pa.Array) -> Values:
    """An int64 or large_string column, as an encoder takes it."""
    if ids.type == pa.int64():
        return Values.of(numbers_in(ids, np.int64))
    return Values.of(*text_buffers(ids))


def ids_in(encoder: Encoder) -> pa.Array:
    """In the order of their codes."""
    return text_column(*encoder.known) if encoder.is_text else as_arrow(encoder.known.numbers)


def number_ids(space: Workspace, role: str, encoder: Encoder) -> Numbering:
    if encoder.is_text:
        ids, as_read, codes = _sorted_texts(space, role, encoder)
    else:
        codes = np.argsort(encoder.known.numbers)
        ids = as_read = as_arrow(encoder.known.numbers[codes])
    numbers = np.empty(len(codes), np.int32)
    numbers[codes] = np.arange(len(codes))
    return Numbering(IdMap(ids), as_read, numbers)


def _sorted_texts(space: Workspace, role: str, encoder: Encoder) -> tuple[pa.Array, pa.Array, Array]:
    """The ids, as integers if all are; the same as text; and their codes."""
    texts, lengths = ids_in(encoder), np.diff(encoder.known.numbers)
    if (longest := lengths.max(initial=0)) > MAX_ID_BYTES:
        start = texts[lengths.argmax()].as_py()[:40]
        raise UserError(
            f"The {role} id that starts {start!r} is {longest:,} bytes long; the limit is {MAX_ID_BYTES:,}. "
            f"Is --{role} the right column?"
        )
    table = space.register(pa.table({"id": texts, "code": as_arrow(np.arange(len(texts)))}))
    is_text = space.rows(
        f"FROM {table} WHERE CAST(TRY_CAST(id AS BIGINT) AS VARCHAR) IS DISTINCT FROM id LIMIT 1"
    )
    columns, key = ("code, id", "id") if is_text else ("code, id, CAST(id AS BIGINT) AS whole", "whole")
    ordered = space.arrow(f"SELECT {columns} FROM {table} ORDER BY {key}")
    space.connection.unregister(table)
    codes, *ids = (column.combine_chunks() for column in ordered.columns)
    return ids[-1], ids[0], numbers_in(codes, np.int64)
