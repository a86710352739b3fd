"""Every model by name."""

from typing import Any

from tastemaker.models.base import Model
from tastemaker.models.blend import Blend
from tastemaker.models.singles import SINGLE_MODELS, build_from, describe

__all__ = ["MODELS", "build_model", "describe"]

MODELS: dict[str, type[Model]] = {**SINGLE_MODELS, Blend.name: Blend}


def build_model(table: dict[str, Any]) -> Model:
    """An unfitted model from a [model] table: its name and its settings."""
    return build_from(MODELS, table)
