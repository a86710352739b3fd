"""From interactions to a recommender."""

from typing import Any

import numpy as np

from tastemaker.data.interactions import Interactions
from tastemaker.data.settings import Scoring
from tastemaker.models.base import Model
from tastemaker.models.content import Content
from tastemaker.models.likes import Training
from tastemaker.models.popular import Popular
from tastemaker.models.repeat import Repeat
from tastemaker.models.signals import sample_of
from tastemaker.recommender.recommender import Recommender
from tastemaker.recommender.settings import Rules
from tastemaker.store.snapshot import Snapshot


def build_recommender(
    data: Interactions, model: Model, scoring: Scoring, rules: Rules | None = None, **notes: Any
) -> Recommender:
    """Train a copy of `model`, with its fallbacks. `notes` is JSON to keep with the result."""
    rules, training = rules or Rules(), Training.of(data)
    models = {"model": model.unfitted(), "popular": Popular(recent_days=model.recent_days)}
    if isinstance(model, Repeat) and rules.hide_seen is None and "hide_seen" not in scoring.model_fields_set:
        rules = rules.model_copy(update={"hide_seen": False})  # Or it could list nothing.
    if rules.new_item_share:
        models["content"] = Content()
    for member in models.values():
        member.train(training)
    return assemble(data, models, scoring, rules, **notes)


def assemble(
    data: Interactions, models: dict[str, Model], scoring: Scoring, rules: Rules, **notes: Any
) -> Recommender:
    """From fitted models, by their role."""
    notes |= {
        "scoring": scoring.model_dump(mode="json"),
        "rules": rules.model_dump(mode="json", exclude_unset=True),
        "typical_event": _typical_event(data),
    }
    recommender = Recommender(Snapshot(data, models, notes))
    recommender.plan()  # A rule that does not fit the catalog fails now, not at the first request.
    return recommender


def _typical_event(data: Interactions) -> float:
    """The score of an item in a history that gives none."""
    liked = data.histories.totals > 0
    totals, counts = (sample_of(values[liked]) for values in (data.histories.totals, data.histories.counts))
    return float(np.median(totals / np.maximum(counts, 1)))
