"""Executors write their users' lists straight to Redis, while the driver holds the lock and the ledger."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from tastemaker.data.ids import Id
from tastemaker.publish.batches import without_owners
from tastemaker.publish.publication import ShareWriter, Tally
from tastemaker.recommender.recommender import Recommender
from tastemaker.spark.blocks import Block
from tastemaker.spark.recommender import SparkRecommender, recommender_of
from tastemaker.spark.session import one_thread


@dataclass(frozen=True)
class ExecutorShares:
    trained: SparkRecommender
    n: int
    stocked: Recommender
    """The same model, with today's catalog and availability."""
    erased: Sequence[Id]

    def owners(self) -> Iterator[pa.Array]:
        return self.trained.records.map(lambda block: block.users.ids).toLocalIterator()

    def write(self, writer: ShareWriter) -> list[Tally]:
        shared, n, erased = self.trained.shared, self.n, self.erased
        catalog, available = self.stocked.shelf.catalog, self.stocked.shelf.available

        def write_block(block: Block) -> Tally:
            recommender = recommender_of(block, shared.value).changed(catalog=catalog, available=available)
            with one_thread():
                return writer(block.users.ids, without_owners(recommender.recommend_all(n), erased))

        return self.trained.records.map(write_block).collect()
