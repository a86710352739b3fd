"""Judge lists against later events, for every test user, without gathering either."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from tastemaker.errors import UserError
from tastemaker.evaluation.metrics import Accuracy, accuracy
from tastemaker.kernels.csr import Csr
from tastemaker.spark.recommender import SparkRecommender

_PAIR = ["user_id", "item_id"]


class Measure(NamedTuple):
    value: float
    margin: float
    """Half the width of its confidence interval."""


@dataclass(frozen=True)
class SparkEvaluation:
    period: str
    k: int
    users: int
    models: dict[str, dict[str, Measure]]
    """By the model's label, then the metric's name."""

    def __str__(self) -> str:
        lines = [
            f"Top-{self.k} lists of {self.users:,} users, tested on {self.period}",
            f"{'':<12}" + "".join(f"{name:>18}" for name in Accuracy._fields),
        ]
        for label, measures in self.models.items():
            cells = (f"{one.value:.4f} ±{one.margin:.4f}" for one in measures.values())
            lines.append(f"{label:<12}" + "".join(f"{cell:>18}" for cell in cells))
        return "\n".join(lines)


def judge(
    trained: SparkRecommender, likes: DataFrame, k: int, confidence: float
) -> tuple[int, dict[str, Measure]]:
    """`likes` has the test's user_id and item_id. Returns how many users were judged, and the means."""
    wanted = _as_text(likes).join(_as_text(trained.hidden()), _PAIR, "left_anti")
    found = wanted.join(_as_text(trained.recommend_all(k), "rank"), _PAIR, "left")
    fallback = [str(entry.item_id) for entry in trained.for_strangers().fallback(k)]
    known = trained.users().select(sql.col("user_id").cast("string"), sql.lit(True).alias("known"))
    as_stranger = sql.nullif(
        sql.array_position(sql.lit(fallback).cast("array<string>"), sql.col("item_id")), sql.lit(0)
    )
    rank = sql.when(sql.col("known"), sql.col("rank")).otherwise(as_stranger.cast("int"))
    hits = found.join(known, "user_id", "left").groupBy("user_id").agg(sql.collect_list(rank), sql.count("*"))

    def measure(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for _, ranks, counts in (batch.columns for batch in batches):
            # With places for items, every user's list is 0 to k - 1.
            starts, places = ranks.offsets.to_numpy(), ranks.flatten().to_numpy() - 1
            relevant = Csr(starts - starts[0], places, places, (len(ranks), k))
            values = accuracy(np.tile(np.arange(k), (len(ranks), 1)), relevant, counts.to_numpy())
            yield pa.record_batch({name: one.astype(np.float64) for name, one in values._asdict().items()})

    names = Accuracy._fields
    measured = hits.mapInArrow(measure, ", ".join(f"`{name}` double" for name in names))
    [(users, *moments)] = measured.agg(
        sql.count("*"), *map(sql.avg, names), *map(sql.stddev_pop, names)
    ).collect()
    if not users:
        raise UserError(
            "The test has no like that lists may show. Raise evaluation.test_days, "
            "or, if repeats are wanted, set scoring.hide_seen=false."
        )
    width = NormalDist().inv_cdf((1 + confidence) / 2) / users**0.5
    spreads = moments[len(names) :]
    return users, {name: Measure(moments[at], width * spreads[at]) for at, name in enumerate(names)}


def _as_text(pairs: DataFrame, *others: str) -> DataFrame:
    """Ids may be integers in one period and not in the other."""
    return pairs.select(*(sql.col(name).cast("string") for name in _PAIR), *others)
