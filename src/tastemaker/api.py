"""The public Python names, all reached as `tastemaker.NAME`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tastemaker.data.settings import Column
from tastemaker.errors import UserError
from tastemaker.evaluation.results import Evaluation
from tastemaker.jobs.evaluate import run_evaluation
from tastemaker.jobs.train import Frames, train_recommender
from tastemaker.models.als import ALS
from tastemaker.models.base import Model
from tastemaker.models.blend import Blend
from tastemaker.models.content import Content
from tastemaker.models.ease import EASE
from tastemaker.models.item_knn import ItemKNN
from tastemaker.models.matrices import top_n
from tastemaker.models.neighbors import nearest_neighbors
from tastemaker.models.popular import Popular
from tastemaker.models.registry import describe
from tastemaker.models.repeat import Repeat
from tastemaker.models.rp3beta import RP3beta
from tastemaker.models.svd import SVD
from tastemaker.models.user_knn import UserKNN
from tastemaker.recommender.lists import Recommendation
from tastemaker.recommender.recommender import Recommender
from tastemaker.recommender.settings import Boost, Rules
from tastemaker.settings import Settings, compose_settings

__all__ = [
    "ALS",
    "EASE",
    "SVD",
    "Blend",
    "Boost",
    "Content",
    "Evaluation",
    "ItemKNN",
    "Popular",
    "RP3beta",
    "Recommendation",
    "Recommender",
    "Repeat",
    "Rules",
    "UserError",
    "UserKNN",
    "evaluate",
    "load",
    "nearest_neighbors",
    "top_n",
    "train",
]

load = Recommender.load


def train(
    events: Any = None,
    model: Model | str | None = None,
    *,
    items: Any = None,
    user: Column | None = None,
    item: Column | None = None,
    time: Column | None = None,
    action: Column | None = None,
    rules: Rules | dict[str, Any] | None = None,
    config: str | os.PathLike[str] | None = None,
    settings: Mapping[str, Any] | None = None,
    **scoring: Any,
) -> Recommender:
    """Learn from an event log.

    `events` and the catalog `items` are each a path, a URL, or a pandas, Polars or Arrow table. `user`,
    `item`, `time` and `action` name columns that have unusual names. Other keywords are [scoring] keys, such
    as `score`, `weights`, `window_days` and `hide_seen`. `settings` sets any key, as in
    `{"source.encoding": "gbk"}`, on top of the TOML file `config`.

    A Spark DataFrame is trained on in its cluster, and gives a `SparkRecommender`.
    """
    columns = {"user": user, "item": item, "time": time, "action": action}
    job = _job(events, model, items, columns, rules, config, settings, scoring)
    if _is_spark(events):
        from tastemaker.jobs.spark import train_on_spark

        return train_on_spark(*job)  # type: ignore[return-value]
    return train_recommender(*job)


def evaluate(
    events: Any = None,
    model: Model | str | Sequence[Model | str] | None = None,
    *,
    test: Any = None,
    k: int | None = None,
    items: Any = None,
    user: Column | None = None,
    item: Column | None = None,
    time: Column | None = None,
    action: Column | None = None,
    rules: Rules | dict[str, Any] | None = None,
    config: str | os.PathLike[str] | None = None,
    settings: Mapping[str, Any] | None = None,
    **scoring: Any,
) -> Evaluation:
    """Measure one or several models on held-out events, or on `test`. Print the result to see its tables.

    The other arguments are those of `train`. `settings` takes the [evaluation] keys too, as in
    `{"evaluation.test_days": 7}`.
    """
    several = list(model) if isinstance(model, list | tuple) else []
    test_path, test_frame = _path_or_frame(test)
    changes = {
        "evaluation.models": [one if isinstance(one, str) else describe(one) for one in several] or None,
        "evaluation.test": test_path,
        "evaluation.k": k,
        **(settings or {}),
    }
    columns = {"user": user, "item": item, "time": time, "action": action}
    single = model if isinstance(model, Model | str) else None
    job = _job(events, single, items, columns, rules, config, changes, scoring)
    if _is_spark(events):
        from tastemaker.jobs.spark import evaluate_on_spark

        return evaluate_on_spark(*job, test_frame)  # type: ignore[return-value]
    return run_evaluation(*job, test_frame)


def _is_spark(events: Any) -> bool:
    return type(events).__module__.startswith("pyspark.sql")


def _job(
    events: Any,
    model: Model | str | None,
    items: Any,
    columns: dict[str, Any],
    rules: Rules | dict[str, Any] | None,
    config: str | os.PathLike[str] | None,
    settings: Mapping[str, Any] | None,
    scoring: dict[str, Any],
) -> tuple[Settings, Frames]:
    (path, frame), (catalog_path, catalog_frame) = _path_or_frame(events), _path_or_frame(items)
    changes = {
        "source.path": path,
        "catalog.path": catalog_path,
        "rules": rules.model_dump(exclude_unset=True) if isinstance(rules, Rules) else rules,
        **{f"source.{key}": column for key, column in columns.items()},
        **{f"scoring.{key}": value for key, value in scoring.items()},
    }
    if isinstance(model, Model):
        changes["model"] = {"name": model.name, **model.model_dump(exclude_unset=True)}
    else:
        changes["model.name"] = model
    composed = compose_settings(None if config is None else Path(config), {**changes, **(settings or {})})
    return composed, Frames(frame, catalog_frame)


def _path_or_frame(given: Any) -> tuple[str | None, Any]:
    return (os.fspath(given), None) if isinstance(given, str | os.PathLike) else (None, given)
