"""What a trained model publishes."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tastemaker.data.arrow import as_arrow, texts
from tastemaker.jobs.arms import with_rules
from tastemaker.publish.batches import id_array
from tastemaker.publish.destinations import open_destination
from tastemaker.publish.publication import Publication, Tally
from tastemaker.publish.settings import PublishSettings
from tastemaker.recommender.lists import Recommendation
from tastemaker.recommender.recommender import Recommender
from tastemaker.settings import Settings


def rehearse(settings: Settings) -> list[Tally]:
    """Count and size the main model's lists, and change nothing, not even an experiment's phase."""
    destination = open_destination(settings.publish)
    recommender = with_rules(Recommender.load(settings.store.path), settings)
    return destination.dry_run(publication_of(recommender, settings.publish))


def publication_of(recommender: Recommender, settings: PublishSettings) -> Publication:
    """The lists are made as the destination reads them."""
    users = recommender.recommend_all(settings.n)
    return Publication(
        users=users,
        fallback=_as_batch(recommender.fallback(settings.n), users.schema.remove(0)),
        similar=recommender.similar_all(settings.similar) if settings.similar else None,
        unavailable=recommender.shelf.unavailable(),
    )


def _as_batch(entries: Sequence[Recommendation], schema: pa.Schema) -> pa.RecordBatch:
    columns = [
        id_array([entry.item_id for entry in entries], schema.field("item_id").type),
        as_arrow(np.arange(1, len(entries) + 1, dtype=np.int32)),
        as_arrow(np.array([entry.score for entry in entries], np.float32)),
        texts([entry.source for entry in entries]).cast(schema.field("source").type),
    ]
    return pa.record_batch(columns, schema)
