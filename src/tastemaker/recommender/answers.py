"""One list as JSON, the same from the CLI and over HTTP, or as a table."""

import os
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from tastemaker.data.ids import IdMap
from tastemaker.data.interactions import Interactions
from tastemaker.recommender.lists import Recommendation, schema


def list_body(items: Sequence[Recommendation], version: str | None, arm: str | None = None) -> dict[str, Any]:
    return {
        "items": [{"item_id": str(item), "score": score, "source": source} for item, score, source in items],
        "request_id": os.urandom(16).hex(),
        "arm": arm,
        "model_version": version,
    }


def list_table(
    data: Interactions, items: Sequence[Recommendation], owner: str, given: str, item: str
) -> pa.Table:
    """One list in the columns of a batch of many. `given` is the id in the `owner` column."""
    owners = data.users if owner == "user_id" else data.items
    known = owners.find(given) >= 0
    owner_ids = owners if known else IdMap(pa.array([], pa.large_string()))
    columns = schema(owner, owner_ids, item, data.items)
    own_id = int(given) if owner_ids.is_integer else given
    rows = [(own_id, entry.item_id, rank, entry.score, entry.source) for rank, entry in enumerate(items, 1)]
    return pa.Table.from_pylist([dict(zip(columns.names, row, strict=True)) for row in rows], columns)
