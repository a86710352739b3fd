"""From settings to a trained recommender."""

from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from tastemaker.data.events import Events, open_events
from tastemaker.models.registry import build_model
from tastemaker.recommender.building import build_recommender
from tastemaker.recommender.recommender import Recommender
from tastemaker.resources import limited_to
from tastemaker.settings import Settings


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
    model = build_model({"name": "als", **settings.model})
    with limited_to(settings.resources):
        with events_of(settings, frames) as events:
            data = events.interactions()
        return build_recommender(data, model, settings.scoring, settings.rules)
