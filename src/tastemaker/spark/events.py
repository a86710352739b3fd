"""From tables of events to blocks of users' histories, in one shuffle."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from math import ceil
from operator import add
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from pyspark import RDD
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as sql

from tastemaker.data.events import Events, open_events
from tastemaker.data.feed import Feed
from tastemaker.data.interactions import Interactions
from tastemaker.data.numbering import encoder_for, number_ids, values_of
from tastemaker.data.pairs import impressions_of
from tastemaker.data.reasons import Reason
from tastemaker.data.recipe import DAY
from tastemaker.data.rejects import judge_rows, nothing_liked
from tastemaker.data.settings import CatalogSource, Scoring, Source
from tastemaker.data.sources import open_known_users
from tastemaker.data.table import SAMPLE_SIZE
from tastemaker.data.values import INTEGERS, NUMBERS
from tastemaker.data.window import chosen_end, newest_among
from tastemaker.data.workspace import quoted
from tastemaker.errors import UserError
from tastemaker.progress import stage
from tastemaker.spark.blocks import Blocks, nobody
from tastemaker.spark.partition import KNOWN, SOURCE, Census, Reader, merged_days, summed_by_id
from tastemaker.spark.session import discard, kept, prepare_checkpoints
from tastemaker.spark.settings import SparkSettings
from tastemaker.spark.tables import DailyTable, column_named, hive_name, is_hive

Result = TypeVar("Result")

_USER = "user"


@dataclass(frozen=True)
class SparkEvents:
    """Nothing is read until it is asked for. Valid inside `open_spark_events`."""

    spark: SparkSession
    settings: SparkSettings
    sources: Sequence[Source]
    tables: Sequence[DailyTable]
    preview: Events
    """The first rows, on the driver, which show each column's role and any mistake in the recipe."""
    reader: Reader

    def scored_by(self, scoring: Scoring) -> "SparkEvents":
        """`scoring` may differ in all but the columns that it names."""
        preview = replace(self.preview, recipe=replace(self.preview.recipe, scoring=scoring))
        return replace(self, preview=preview, reader=replace(self.reader, scoring=scoring))

    @cached_property
    def as_of(self) -> int | None:
        if chosen := self.reader.scoring.as_of:
            return chosen_end(chosen, self.sources[0].timezone)
        hints = [table.newest for table in self.tables if table.newest]
        for since in [max(hints) - 2 * DAY, None] if hints else [None]:
            days = self._each(self._rows(since).drop(_USER), self.reader, Reader.days).fold([], merged_days)
            if (newest := newest_among(days)) is not None and newest >= (since or 0):
                return newest
        return None

    def blocks(self) -> Blocks:
        scoring = self.reader.scoring
        with stage("Reading events"):
            reader = replace(self.reader, as_of=self.as_of if scoring.needs_times else None)
            since = self.preview.recipe.reading_start(reader.as_of)
            rows, integer_users = self._by_user(self._rows(since, reader.as_of if scoring.as_of else None))
            if scoring.min_item_users > 1:
                reader = replace(
                    reader, all_fans=self._each(rows, reader, Reader.fans).treeReduce(summed_by_id)
                )
            pieces = kept(self._each(rows, reader, Reader.piece))
            census: Census = pieces.map(lambda piece: piece.census).treeReduce(add)
        with stage("Building the matrix"):
            as_of = reader.as_of if scoring.needs_times else newest_among(census.days)
            common = self._common(census, as_of, integer_users)
            blocks = Blocks.of(pieces, common, scoring, self.settings)
            discard(pieces)
        if not blocks.pairs:
            blocks.close()
            raise nothing_liked(common.rows, self.preview.actions(), self.preview.recipe)
        return blocks

    def _common(self, census: Census, as_of: int | None, integer_users: bool) -> Interactions:
        space, catalog = self.preview.space, self.preview.catalog
        rows = judge_rows(self.preview.feeds, census.read, census.dropped, census.bad_rows)
        counts = space.register(census.items)
        listed = f" UNION ALL SELECT id FROM {catalog.table}" if catalog else ""
        ids = space.arrow(f"SELECT id FROM {counts} WHERE pairs > 0{listed}")["id"].combine_chunks()
        encoder = encoder_for(ids.type)
        encoder.encode(values_of(ids), np.arange(len(ids)))
        items = number_ids(space, "item", encoder)
        return replace(
            nobody(items.ids, integer_users),
            as_of=as_of,
            rows=rows,
            catalog=catalog.in_order_of(items) if catalog else None,
            impressions=impressions_of(space, items, counts) if Reason.IMPRESSION in census.dropped else None,
            bad_rows=census.bad_rows,
        )

    def _rows(self, since: int | None, until: int | None = None) -> DataFrame:
        """Of every source, only the days and the columns that are needed."""
        parts = []
        for at, (table, feed) in enumerate(zip(self.tables, self.preview.feeds, strict=True)):
            own = [column_named(name).alias(f"{at}:{name}") for name in _used(feed, table.frame.columns)]
            frame = table.rows(since, until) if feed.time else table.frame
            part = frame.select(*own, _user_key(feed, self.preview.admission.integer_users).alias(_USER))
            if self.sources[at].known_users:
                part = part.join(
                    self._known_users(self.sources[at]),
                    sql.col(_USER).cast("string") == sql.col(KNOWN),
                    "left",
                )
            parts.append(part.withColumn(SOURCE, sql.lit(at)) if len(self.tables) > 1 else part)
        return reduce(lambda left, right: left.unionByName(right, allowMissingColumns=True), parts)

    def _known_users(self, source: Source) -> DataFrame:
        table, _, column = (source.known_users or "").rpartition(".")
        if is_hive(source) and column not in ("csv", "parquet", "json", "jsonl"):
            ids = self.spark.table(hive_name(source, table or column)).select(column if table else "id")
        else:
            space = self.preview.space
            ids = self.spark.createDataFrame(space.arrow(f"FROM {open_known_users(space, source)}"))
        return ids.select(ids[0].cast("string").alias(KNOWN)).distinct()

    def _by_user(self, rows: DataFrame) -> tuple[DataFrame, bool]:
        """Partitions of consecutive users, in the order that one machine numbers them in."""
        user, number = sql.col(_USER), sql.col(_USER).try_cast("long")
        integers = self.preview.admission.integer_users
        is_text = sql.lit(False) if integers else ~number.cast("string").eqNullSafe(user)
        [(count, texts)] = rows.agg(sql.count("*"), sql.count_if(is_text)).collect()
        if not count:
            raise UserError("There are no events to learn from: the source has no rows in the window.")
        cores = self.spark.sparkContext.defaultParallelism
        # Events without a user, such as visitors' impressions, must not all meet in one task.
        spread = sql.when(user.isNull(), sql.hash(*map(column_named, rows.columns)))
        partitions = cores * ceil(count / self.settings.task_rows / cores)
        return rows.repartitionByRange(partitions, user if texts else number, spread).drop(_USER), not texts

    def _each(
        self, rows: DataFrame, reader: Reader, task: Callable[[Reader, pa.Table], Result]
    ) -> RDD[Result]:
        """One result for each partition that has rows."""
        shared = self.spark.sparkContext.broadcast(reader)

        def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            if filled := [batch for batch in batches if len(batch)]:
                result = task(shared.value, pa.Table.from_batches(filled))
                yield pa.record_batch({"result": [pickle.dumps(result, pickle.HIGHEST_PROTOCOL)]})

        return rows.mapInArrow(run, "result binary").rdd.map(lambda row: pickle.loads(row[0]))


@contextmanager
def open_spark_events(
    spark: SparkSession,
    settings: SparkSettings,
    sources: Sequence[Source],
    scoring: Scoring,
    catalog: CatalogSource,
    *,
    frame: DataFrame | None = None,
    catalog_frame: Any = None,
    erased_users: Iterable[str] = (),
) -> Iterator[SparkEvents]:
    """`frame` stands in for the first source's path, and `catalog_frame` for the catalog's."""
    prepare_checkpoints(spark.sparkContext, settings)
    sources = list(sources) or [Source()]
    tables = [DailyTable.open(spark, one, None if at else frame) for at, one in enumerate(sources)]
    first_rows = [table.rows(table.newest).limit(SAMPLE_SIZE).toArrow() for table in tables]
    with open_events(
        [source.model_copy(update={"known_users": None}) for source in sources],
        scoring,
        catalog,
        frame=first_rows[0],
        more_frames=first_rows[1:],
        catalog_frame=_catalog_rows(spark, catalog, catalog_frame, sources[0]),
    ) as preview:
        listed = preview.space.arrow(f"SELECT id FROM {preview.catalog.table}") if preview.catalog else None
        named = [_by_name(source, feed) for source, feed in zip(sources, preview.feeds, strict=True)]
        reader = Reader(named, scoring, listed, catalog.only_listed, list(erased_users))
        yield SparkEvents(spark, settings, sources, tables, preview, reader)


def _catalog_rows(spark: SparkSession, catalog: CatalogSource, frame: Any, events: Source) -> Any:
    """A catalog is as small as the item factors, so the driver reads it, from files and databases too."""
    if catalog.path is None and (catalog.table or catalog.query) and is_hive(events):
        catalog = catalog.model_copy(update={"path": events.path})
    if frame is None and is_hive(catalog):
        frame = DailyTable.open(spark, catalog).frame
    return frame.toArrow() if isinstance(frame, DataFrame) else frame


def _by_name(source: Source, feed: Feed) -> Source:
    """Positions would shift, since tasks get only some of the columns."""
    names = {role: name for role, name in feed.roles.items() if name in feed.table.fields}
    return source.model_copy(update={"path": None, **names})


def _used(feed: Feed, columns: Sequence[str]) -> list[str]:
    fields = [feed.user, feed.item, feed.time, feed.action, feed.event_id, *feed.named.values()]
    return [name for name in columns if any(quoted(name) in field.sql for field in fields if field)]


def _user_key(feed: Feed, integer: bool) -> Column:
    """The id as tasks will read it."""
    user, kind = sql.expr(feed.user.sql.replace('"', "`")), feed.user.type.id
    if integer:
        return user.cast("long")
    if kind in NUMBERS - INTEGERS:
        whole = user.try_cast("decimal(38, 0)")
        return sql.when(whole == user, whole.cast("string")).otherwise(user.cast("string"))
    if kind not in (*INTEGERS, "varchar"):
        raise UserError(f"The user column '{feed.user.name}' holds {kind}. Cast it to text or to integers.")
    return sql.nullif(user.cast("string"), sql.lit(""))
