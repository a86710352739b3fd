"""The record, kept in Redis, of whose lists have been written under a key template.

Ids are recorded before their keys are written, and forgotten only after their keys are deleted. So a killed
publish leaves no key that the next cannot find, and no scan ever has to guess which keys are ours.
"""

from typing import cast

import pyarrow as pa
import pyarrow.compute as pc
from redis import Redis

from tastemaker.data.arrow import texts
from tastemaker.errors import UserError
from tastemaker.publish.text import as_text

FORMAT = 1
PAGE = 100


class Ledger:
    """A Redis list of compressed Arrow batches. Use it for one publish, under that publish's lock."""

    def __init__(self, client: Redis, key: str) -> None:
        self._client, self._key = client, key
        self._before: list[pa.Array] = []
        self._now: list[pa.Array] = []
        while page := cast(list[bytes], client.lrange(key, len(self._before), len(self._before) + PAGE - 1)):
            self._before += map(_unpack, page)

    def record(self, ids: pa.Array) -> None:
        length = self._client.rpush(self._key, pack(ids))
        self._now.append(ids)
        if length != len(self._before) + len(self._now):
            raise UserError(
                f"Something else changed or evicted '{self._key}' during the publish. "
                "Every list is whole; publish again."
            )

    def departed(self) -> pa.Array:
        """The ids that earlier publishes wrote and this one has not."""
        before, now = self._before, self._now
        if not before:
            return texts([])
        if len({ids.type for ids in before + now}) > 1:
            before, now = list(map(as_text, before)), list(map(as_text, now))
        known = pa.chunked_array(before)
        return known.filter(pc.invert(pc.is_in(known, pa.chunked_array(now, known.type)))).unique()

    def forget_earlier(self) -> None:
        self._client.ltrim(self._key, len(self._before), -1)


def pack(ids: pa.Array) -> bytes:
    batch = pa.record_batch({"id": ids}, metadata={"format": str(FORMAT)})
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    with pa.ipc.new_stream(sink, batch.schema, options=options) as stream:
        stream.write(batch)
    return bytes(sink.getvalue())


def _unpack(packed: bytes) -> pa.Array:
    stream = pa.ipc.open_stream(packed)
    if int(stream.schema.metadata[b"format"]) > FORMAT:
        raise UserError("A newer Tastemaker published under these keys. Upgrade this one to publish here.")
    return stream.read_next_batch()["id"]
