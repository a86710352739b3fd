"""From settings to a trained recommender."""

from contextlib import AbstractContextManager
from dataclasses import asdict
from typing import Any, NamedTuple

from tastemaker.data.events import Events, open_events
from tastemaker.data.interactions import Interactions
from tastemaker.models.blend import Blend
from tastemaker.models.content import Content
from tastemaker.models.likes import Training
from tastemaker.models.registry import build_model
from tastemaker.recommender.building import build_recommender
from tastemaker.recommender.recommender import Recommender
from tastemaker.resources import limited_to
from tastemaker.settings import Settings
from tastemaker.tuning.auto import Auto, choose, weigh

_SEARCH_AGAIN_AT = 3
"""A stored choice is trusted until the data is this many times larger or smaller."""


class Frames(NamedTuple):
    """Tables in memory, in place of the settings' paths."""

    events: Any = None
    catalog: Any = None


def events_of(settings: Settings, frames: Frames | None = None) -> AbstractContextManager[Events]:
    events, catalog = frames or Frames()
    return open_events(
        settings.source, settings.scoring, settings.catalog, frame=events, catalog_frame=catalog
    )


def train_recommender(settings: Settings, frames: Frames | None = None) -> Recommender:
    with limited_to(settings.resources), events_of(settings, frames) as events:
        return recommender_for(events, settings, settings.model)


def recommender_for(
    events: Events,
    settings: Settings,
    model_table: dict[str, Any],
    previous_notes: dict[str, Any] | None = None,
    data: Interactions | None = None,
) -> Recommender:
    """Train the model that a [model] table names. `previous_notes` are those of the version it replaces.

    `data` is the events' interactions, for a caller who has read them already.
    """
    notes, hide_seen = {}, settings.rules.hide_seen
    if model_table.get("name", "auto") == "auto":
        auto, data = Auto.of(model_table), data or events.interactions()
        notes["choice"] = _choice(events, data, auto, settings, (previous_notes or {}).get("choice"))
        model = build_model(notes["choice"]["model"])
    else:
        model, data = build_model(model_table), data or events.interactions()
        if isinstance(model, Blend) and model.weights is None:
            model = weigh(events, Training.of(data), model, hide_seen)
    return build_recommender(data, model, settings.scoring, settings.rules, **notes)


def _choice(
    events: Events, data: Interactions, auto: Auto, settings: Settings, previous: dict[str, Any] | None
) -> dict[str, Any]:
    """The last run's choice if it still applies, so that nightly runs are quick and their lists steady."""
    pairs = len(data.histories.items)
    question = {
        "scoring": settings.scoring.model_dump(mode="json", exclude={"as_of"}, exclude_defaults=True),
        "hide_seen": settings.rules.hide_seen,
        "dated": data.as_of is not None,
        "text": Content.usual_columns(data.catalog),
    }
    if (
        previous
        and previous["validation"]
        and previous["question"] == question
        and previous["auto"]["effort"] >= auto.effort
        and set(previous["auto"]["models"]) <= set(auto.models)
        and 1 / _SEARCH_AGAIN_AT < pairs / previous["pairs"] < _SEARCH_AGAIN_AT
    ):
        return {**previous, "reused": True}
    choice = choose(events, Training.of(data), auto, settings.rules.hide_seen)
    return {
        **asdict(choice),
        "question": question,
        "auto": auto.model_dump(),
        "pairs": pairs,
        "reused": False,
    }
