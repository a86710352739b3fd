"""Training, evaluation and the nightly run, on Spark."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import Any

from tastemaker.data.recipe import DAY
from tastemaker.data.settings import Scoring, Source
from tastemaker.errors import UserError, needs_extra
from tastemaker.jobs.evaluate import contenders
from tastemaker.jobs.nightly import run_training
from tastemaker.jobs.release import release
from tastemaker.jobs.train import Frames
from tastemaker.models.popular import Popular
from tastemaker.progress import stage
from tastemaker.publish.destinations import is_redis
from tastemaker.publish.publication import Tally
from tastemaker.recommender.recommender import Recommender
from tastemaker.settings import Settings

with needs_extra("spark"):
    from tastemaker.spark.evaluation import SparkEvaluation, judge
    from tastemaker.spark.events import SparkEvents, open_spark_events
    from tastemaker.spark.fitting import NO_SEARCH, fit_on_spark, is_auto, spark_model
    from tastemaker.spark.publishing import ExecutorShares
    from tastemaker.spark.recommender import SparkRecommender
    from tastemaker.spark.session import open_session, user_errors


def train_on_spark(settings: Settings, frames: Frames | None = None) -> SparkRecommender:
    if is_auto(settings.model):
        logging.getLogger("tastemaker").warning(NO_SEARCH)
    return _train(settings, settings.source, frames or Frames())


def run_on_spark(settings: Settings, *, force: bool = False) -> dict[str, Any]:
    """All that `tastemaker train --engine spark` does. A model that fails its checks reaches no table."""
    cluster = _Cluster()
    try:
        summary = run_training(settings, force=force, cluster=cluster)
    finally:
        for trained in cluster.trained:
            trained.close()
    warnings = summary["warnings"] + [NO_SEARCH] * is_auto(settings.model)
    return {**summary, "tables": cluster.tables, "warnings": warnings}


def evaluate_on_spark(settings: Settings, frames: Frames | None = None, test: Any = None) -> SparkEvaluation:
    """Train on all but the last `evaluation.test_days`, by default one, and test on those."""
    chosen = settings.evaluation
    if (
        chosen.split not in (None, "time")
        or chosen.windows > 1
        or chosen.test
        or chosen.lists
        or test is not None
    ):
        raise UserError(
            "On Spark, the test is the last evaluation.test_days: no other split, windows or files."
        )
    models = {label: spark_model(table) for label, table in contenders(settings).items()} | {
        "popular": Popular()
    }
    with user_errors(), _events(settings, settings.source, frames or Frames()) as events:
        if (end := events.as_of) is None:
            raise UserError("A split by time needs times, and none were found. Set source.time.")
        days = chosen.test_days or 1
        cut, last = (datetime.fromtimestamp(second, UTC) for second in (end - round(days * DAY), end))
        scored_alike = settings.scoring.model_dump(include={"score", "weights", "filter"})
        test_scoring = Scoring(**scored_alike, as_of=last, window_days=days, hide_seen=False)
        with (
            events.scored_by(settings.scoring.model_copy(update={"as_of": cut})).blocks() as past,
            events.scored_by(test_scoring).blocks() as test,
        ):
            likes, results = SparkRecommender.without_model(test).scores(), {}
            for label, model in models.items():
                trained = fit_on_spark(past, model, settings.scoring, settings.rules)
                users, results[label] = judge(trained, likes, chosen.k, chosen.confidence)
    return SparkEvaluation(f"{cut:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M} UTC", chosen.k, users, results)


@dataclass
class _Cluster:
    trained: list[SparkRecommender] = field(default_factory=list)
    """The main model, then those of an experiment's arms."""
    tables: list[str] = field(default_factory=list)

    def learn(self, settings: Settings, sources: Sequence[Source], erased: Sequence[str]) -> Recommender:
        self.trained.append(_train(settings, sources, Frames(), erased))
        with stage("Fetching the model"):
            return self.trained[-1].on_disk(settings.store.path)

    def publish(self, settings: Settings) -> list[Tally]:
        main, chosen = self.trained[0], settings.spark
        with stage("Writing tables"):
            if chosen.scores_table:
                main.write_scores(chosen.scores_table)
            if chosen.lists_table:
                main.write_lists(chosen.lists_table, chosen.n)
        self.tables = [table for table in (chosen.scores_table, chosen.lists_table) if table]
        if not settings.publish.to:
            return []
        shares = partial(ExecutorShares, main, settings.publish.n) if is_redis(settings.publish) else None
        with user_errors():
            return release(settings, shares)


def _train(
    settings: Settings, sources: Sequence[Source], frames: Frames, erased: Iterable[str] = ()
) -> SparkRecommender:
    model = spark_model(settings.model)
    with user_errors(), _events(settings, sources, frames, erased) as events:
        blocks = events.blocks()
        try:
            return fit_on_spark(blocks, model, settings.scoring, settings.rules)
        except UserError:
            blocks.close()
            raise


def _events(
    settings: Settings, sources: Sequence[Source], frames: Frames, erased: Iterable[str] = ()
) -> AbstractContextManager[SparkEvents]:
    return open_spark_events(
        open_session(settings.spark) if frames.events is None else frames.events.sparkSession,
        settings.spark,
        sources,
        settings.scoring,
        settings.catalog,
        frame=frames.events,
        catalog_frame=frames.catalog,
        erased_users=erased,
    )
