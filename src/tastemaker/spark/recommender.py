"""A trained model whose users stay in the executors."""

import os
import pickle
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
from pyspark import RDD, Broadcast
from pyspark.sql import DataFrame, SparkSession

from tastemaker.data.arrow import as_arrow
from tastemaker.data.ids import Id
from tastemaker.kernels.csr import Csr
from tastemaker.models.base import Model
from tastemaker.models.popular import Popular
from tastemaker.models.product import ProductModel
from tastemaker.recommender.audience import Audience
from tastemaker.recommender.recommender import Recommender, RulesLike
from tastemaker.spark.blocks import Block, Blocks
from tastemaker.spark.session import one_thread, user_errors
from tastemaker.spark.spooling import spooled
from tastemaker.spark.tables import replace_day
from tastemaker.store.folder import KEPT_VERSIONS
from tastemaker.store.snapshot import Snapshot

Batches = Callable[[Recommender], Iterable[pa.RecordBatch]]


@dataclass(frozen=True)
class SparkRecommender:
    """Comes from `tastemaker.train` on a Spark DataFrame."""

    item_side: Snapshot
    """A whole model, but for its users."""
    blocks: Blocks
    records: RDD[Block]
    """The blocks, with their factors if the model has any."""

    @classmethod
    def without_model(cls, blocks: Blocks) -> Self:
        """It has users and scores, and no lists."""
        return cls(Snapshot(blocks.common, {"model": Popular()}, {"rules": {}}), blocks, blocks.records)

    @property
    def model(self) -> Model:
        return self.item_side.models["model"]

    def __repr__(self) -> str:
        users, items = self.blocks.users, len(self.item_side.data.items)
        return f"<SparkRecommender: {self.model.name}, {users:,} users, {items:,} items>"

    def recommend_all(self, n: int = 10, *, rules: RulesLike = None) -> DataFrame:
        """user_id, item_id, rank, score and source."""
        self.for_strangers().recommend_all(n, rules=rules)  # A mistake shows now, and not in a task.

        def lists(recommender: Recommender) -> Iterator[pa.RecordBatch]:
            for batch in recommender.recommend_all(n, rules=rules):
                yield batch.set_column(4, "source", batch["source"].cast(pa.string()))

        return self._frame(lists, ", item_id {item}, rank int, score float, source string")

    def scores(self) -> DataFrame:
        """user_id, item_id and the scaled score, for each pair whose total is above zero."""
        return self._frame(_scores, ", item_id {item}, score float")

    def users(self) -> DataFrame:
        return self._frame(lambda one: [pa.record_batch({"user_id": one.data.users.ids})], "")

    def hidden(self) -> DataFrame:
        """The user_id and item_id of each pair that lists never show."""
        return self._frame(_hidden, ", item_id {item}")

    def for_strangers(self) -> Recommender:
        """On the driver. It knows no user, and answers from a history, by similarity and by popularity."""
        return Recommender(self.item_side)

    def write_lists(self, table: str, n: int = 500, day: date | None = None) -> None:
        """Replace one day of a Hive table: by default the last day of the events, in UTC."""
        with user_errors():
            replace_day(self.recommend_all(n), table, day or self._last_day())

    def write_scores(self, table: str, day: date | None = None) -> None:
        with user_errors():
            replace_day(self.scores(), table, day or self._last_day())

    def on_disk(self, scratch: Path) -> Recommender:
        """An ordinary recommender, whose users are in unnamed files of a folder on the driver."""
        return Recommender(spooled(self.item_side, self.records.toLocalIterator(True), scratch))

    def save(self, folder: str | os.PathLike[str], keep: int = KEPT_VERSIONS) -> None:
        """Add a version to an ordinary model folder, holding only a block or two at a time."""
        self.on_disk(Path(folder)).save(folder, keep)

    def among(self, users: Iterable[Id]) -> Self:
        """The same model for only these users."""
        wanted = list(users)

        def narrowed(block: Block) -> Iterator[Block]:
            numbers = np.unique(block.users.find_all(wanted))
            if len(numbers := numbers[numbers >= 0]):
                solved = block.solved and block.solved._replace(factors=block.solved.factors[numbers])
                ids = replace(block.users, ids=block.users.take(numbers))
                yield Block(block.index, ids, block.histories.take(numbers), solved)

        return replace(self, records=self.records.flatMap(narrowed))

    def close(self) -> None:
        """Free the executors' memory and the checkpoint."""
        self.records.unpersist()
        self.blocks.close()

    @cached_property
    def shared(self) -> Broadcast[Snapshot]:
        return self.records.context.broadcast(self.item_side)

    def _frame(self, batches: Batches, columns: str) -> DataFrame:
        shared, data = self.shared, self.item_side.data
        user, item = ("long" if ids.is_integer else "string" for ids in (data.users, data.items))

        def run(packed: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            with one_thread():
                for cell in (cell for some in packed for cell in some[0]):
                    yield from map(
                        _with_short_text,
                        batches(recommender_of(pickle.loads(cell.as_buffer()), shared.value)),
                    )

        rows = self.records.map(lambda block: (pickle.dumps(block, pickle.HIGHEST_PROTOCOL),))
        frame = SparkSession.active().createDataFrame(rows, "block binary", verifySchema=False)
        return frame.mapInArrow(run, f"user_id {user}{columns.format(item=item)}")

    def _last_day(self) -> date:
        as_of = self.item_side.data.as_of
        return (datetime.now(UTC) if as_of is None else datetime.fromtimestamp(as_of, UTC)).date()


def recommender_of(block: Block, item_side: Snapshot) -> Recommender:
    """An ordinary recommender that knows one block's users."""
    model = item_side.models["model"]
    if block.solved and isinstance(model, ProductModel):
        model.scorer  # noqa: B018  Made before the copy, so that a worker packs the items once for all blocks.
        model = copy(model)
        model.__dict__["learned"] = copy(model.learned)
        model.learned["user_factors"] = block.solved.factors
    data = replace(item_side.data, users=block.users, histories=block.histories)
    return Recommender(replace(item_side, data=data, models={**item_side.models, "model": model}))


def _scores(recommender: Recommender) -> list[pa.RecordBatch]:
    matrix = recommender.ranking.everyone.matrix
    return [_pairs(recommender, matrix).append_column("score", as_arrow(matrix.data))]


def _hidden(recommender: Recommender) -> list[pa.RecordBatch]:
    everyone = Audience.known(recommender.data, slice(None))
    return [_pairs(recommender, everyone.hidden(recommender.plan().hide_seen))]


def _pairs(recommender: Recommender, matrix: Csr) -> pa.RecordBatch:
    users = recommender.data.users.repeat(np.arange(matrix.shape[0]), matrix.lengths)
    return pa.record_batch({"user_id": users, "item_id": recommender.data.items.take(matrix.indices)})


def _with_short_text(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Spark's strings have 32-bit offsets."""
    large = pa.large_string()
    return batch.cast(pa.schema(f.with_type(pa.string()) if f.type == large else f for f in batch.schema))
