"""The models that a blend can be made of, and the way from a [model] table to a model and back."""

from collections.abc import Mapping
from typing import Any, TypeVar

from tastemaker.errors import UserError, did_you_mean
from tastemaker.models.als import ALS
from tastemaker.models.base import Model
from tastemaker.models.content import Content
from tastemaker.models.ease import EASE
from tastemaker.models.item_knn import ItemKNN
from tastemaker.models.popular import Popular
from tastemaker.models.product import ProductModel
from tastemaker.models.repeat import Repeat
from tastemaker.models.rp3beta import RP3beta
from tastemaker.models.svd import SVD
from tastemaker.models.user_knn import UserKNN

Kind = TypeVar("Kind", bound=Model)

SINGLE_MODELS: dict[str, type[ProductModel]] = {
    model.name: model for model in (ALS, UserKNN, ItemKNN, Popular, SVD, EASE, RP3beta, Content, Repeat)
}


def build_from(models: Mapping[str, type[Kind]], table: dict[str, Any]) -> Kind:
    settings = dict(table)
    name = str(settings.pop("name", ""))
    if name not in models:
        raise UserError(f"There is no model '{name}'. {did_you_mean(name, [*models, 'auto'])}")
    return models[name].parse(settings, "model")


def describe(model: Model) -> dict[str, Any]:
    """The [model] table that builds this model again, whatever later defaults are."""
    return {"name": model.name, **model.model_dump(mode="json")}
