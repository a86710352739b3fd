"""Publish a trained model's lists."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from tastemaker.data.ids import Id, as_arrow, texts
from tastemaker.publish.batches import id_array
from tastemaker.publish.destinations import open_destination
from tastemaker.publish.places import Places
from tastemaker.publish.publication import Publication, Tally
from tastemaker.publish.settings import PublishSettings
from tastemaker.recommender.lists import Recommendation
from tastemaker.recommender.recommender import Recommender


def publish_model(
    recommender: Recommender,
    folder: Path,
    settings: PublishSettings,
    *,
    erased: Sequence[Id] = (),
    dry_run: bool = False,
) -> list[Tally]:
    """Publish to `settings.to`, and note the place in the model folder."""
    publication = publication_of(recommender, settings)
    if dry_run:
        return open_destination(settings).dry_run(publication)
    return Places(folder, settings).publish(publication, erased)


def publication_of(recommender: Recommender, settings: PublishSettings) -> Publication:
    """The lists are made as the destination reads them."""
    users = recommender.recommend_all(settings.n)
    in_stock = recommender.shelf.in_stock
    return Publication(
        users=users,
        fallback=_as_batch(recommender.fallback(settings.n), users.schema.remove(0)),
        similar=recommender.similar_all(settings.similar) if settings.similar else None,
        unavailable=None if in_stock is None else recommender.data.items.to_list(np.flatnonzero(~in_stock)),
    )


def _as_batch(entries: Sequence[Recommendation], schema: pa.Schema) -> pa.RecordBatch:
    columns = [
        id_array([entry.item_id for entry in entries], schema.field("item_id").type),
        as_arrow(np.arange(1, len(entries) + 1, dtype=np.int32)),
        as_arrow(np.array([entry.score for entry in entries], np.float32)),
        texts([entry.source for entry in entries]).cast(schema.field("source").type),
    ]
    return pa.record_batch(columns, schema)
