"""Models by name."""

from typing import Any

from tastemaker.errors import UserError, did_you_mean
from tastemaker.models.als import ALS
from tastemaker.models.base import Model
from tastemaker.models.item_knn import ItemKNN
from tastemaker.models.popular import Popular
from tastemaker.models.user_knn import UserKNN

MODELS: dict[str, type[Model]] = {model.name: model for model in (ALS, UserKNN, ItemKNN, Popular)}


def build_model(table: dict[str, Any]) -> Model:
    """An unfitted model from a [model] table: its name and its settings."""
    settings = dict(table)
    name = str(settings.pop("name", ""))
    if name not in MODELS:
        raise UserError(f"There is no model '{name}'. {did_you_mean(name, MODELS)}")
    return MODELS[name].parse(settings, "model")


def describe(model: Model) -> dict[str, Any]:
    """The [model] table that builds this model again, whatever later defaults are."""
    return {"name": model.name, **model.model_dump(mode="json")}
