"""Small streams of lists, from plain dictionaries."""

import pyarrow as pa

from tastemaker.publish.destinations import open_destination
from tastemaker.publish.publication import Publication
from tastemaker.publish.settings import PublishSettings


def stream(lists, owner="user_id", item="item_id", per_batch=1000):
    """`lists` maps each owner's id to its item ids, best first."""
    items = [one for ids in lists.values() for one in ids]
    schema = pa.schema(
        {
            owner: id_type(lists),
            item: id_type(items),
            "rank": pa.int32(),
            "score": pa.float32(),
            "source": pa.dictionary(pa.int8(), pa.string()),
        }
    )
    pairs = list(lists.items())

    def batches():
        for start in range(0, len(pairs), per_batch):
            rows = [
                dict(zip(schema.names, (key, one, rank, 1 / rank, "als"), strict=True))
                for key, ids in pairs[start : start + per_batch]
                for rank, one in enumerate(ids, 1)
            ]
            yield pa.RecordBatch.from_pylist(rows, schema)

    return pa.RecordBatchReader.from_batches(schema, batches())


def failing(reader):
    """The same stream, but it breaks after its first batch."""

    def batches():
        yield reader.read_next_batch()
        raise RuntimeError("the model broke")

    return pa.RecordBatchReader.from_batches(reader.schema, batches())


def id_type(ids):
    return pa.large_string() if any(isinstance(one, str) for one in ids) else pa.int64()


INTEGERS = {7: [9, 1, 10], 2**32 + 7: [2**63 - 1, -(2**63), 0], 2**53 + 1: [2**53 + 1], -3: [-5]}
TEXTS = {
    "007": ["007", "7"],
    "7": ["主播一号", "🎧"],
    "用户": ['say "hi"', "back\\slash", "a,b", "line\r\nbreak", "tab\there", "NULL", "\\N", "100%s"],
    "Ann": ["x"],
    "ann": ["y"],
    "ann ": ["{user_id}", "'; DROP TABLE t; --"],
}


def publication(users, similar=None, fallback=None, unavailable=None, per_batch=1000):
    fallback = fallback or next(iter(users.values()))
    return Publication(
        users=stream(users, per_batch=per_batch),
        fallback=stream({0: fallback}).read_next_batch().drop_columns("user_id"),
        similar=similar and stream(similar, "item_id", "similar_id"),
        unavailable=unavailable,
    )


def destination(to, **settings):
    return open_destination(PublishSettings(to=str(to), **settings))
