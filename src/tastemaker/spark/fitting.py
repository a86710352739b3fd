"""From blocks of histories to a recommender."""

from dataclasses import replace
from typing import Any

from tastemaker.data.settings import Scoring
from tastemaker.errors import UserError
from tastemaker.models.als import ALS
from tastemaker.models.base import Model
from tastemaker.models.content import Content
from tastemaker.models.item_knn import ItemKNN
from tastemaker.models.popular import Popular
from tastemaker.models.registry import build_model
from tastemaker.recommender.building import assemble
from tastemaker.recommender.settings import Rules
from tastemaker.spark.als import fit_als
from tastemaker.spark.blocks import Blocks
from tastemaker.spark.item_knn import fit_item_knn
from tastemaker.spark.pooled import pooled_training, sampled_pairs
from tastemaker.spark.recommender import SparkRecommender

SparkModel = ALS | ItemKNN | Popular

NO_SEARCH = (
    "On Spark, auto compares no models: it trains als, with the penalty and alpha fitted to the data. "
    "To choose, run `tastemaker tune` on a sample of the users, and copy its [model] table."
)


def is_auto(table: dict[str, Any]) -> bool:
    return bool(table.get("name", "auto") == "auto")


def spark_model(table: dict[str, Any]) -> SparkModel:
    model = ALS() if is_auto(table) else build_model(table)
    if not isinstance(model, SparkModel):
        raise UserError(
            f"{model.name} runs on one machine only. On Spark, use --model als, item-knn or popular."
        )
    if model.balance:
        raise UserError("model.balance works on one machine only. Set it to 0; model.audience is akin to it.")
    return model


def fit_on_spark(blocks: Blocks, model: SparkModel, scoring: Scoring, rules: Rules) -> SparkRecommender:
    """Train a copy of `model`, with its fallbacks."""
    sample, model, records = sampled_pairs(blocks), model.unfitted(), [blocks.records]
    training = pooled_training(blocks, sample)
    fallbacks: dict[str, Model] = {"popular": Popular(recent_days=model.recent_days).train(training)}
    if rules.new_item_share:
        fallbacks["content"] = Content().train(training)
    audiences = training.likes.audiences
    if isinstance(model, ALS):
        model.train_by(lambda: records.append(fit_als(model, blocks, audiences)), training)
    elif isinstance(model, ItemKNN):
        model.train_by(lambda: fit_item_knn(model, blocks, audiences), training)
    else:
        model.train(training)
    sampled = assemble(
        replace(blocks.common, histories=sample), {"model": model, **fallbacks}, scoring, rules
    )
    return SparkRecommender(replace(sampled.snapshot, data=blocks.common), blocks, records[-1])
