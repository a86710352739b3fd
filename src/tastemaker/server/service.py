"""What the routes do, apart from HTTP. Safe to share between threads."""

from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

import numpy as np

from tastemaker.errors import UserError
from tastemaker.eventlog.event import Event, Row, now
from tastemaker.experiments.phases import Phase
from tastemaker.jobs.arms import Lineup
from tastemaker.jobs.erase import erase_users
from tastemaker.jobs.logged_events import EXPOSURE
from tastemaker.jobs.shared_state import state_of
from tastemaker.jobs.stock import check_attributes
from tastemaker.publish.places import Places
from tastemaker.recommender.answers import list_body
from tastemaker.recommender.recommender import History, Recommender
from tastemaker.recommender.settings import Rules
from tastemaker.server.live import LiveModel
from tastemaker.server.metrics import Metrics
from tastemaker.settings import Settings
from tastemaker.state.backend import Receipt, StateUnavailable
from tastemaker.state.items import AVAILABLE, ItemChanges
from tastemaker.state.shared import UserState
from tastemaker.store.folder import ModelFolder
from tastemaker.store.manifest import Manifest

_WAITING_EXPOSURES = 500_000
"""The most to hold while the event log cannot be written."""


class PartlyDone(UserError):
    """The server has the change, and a place that was published to has not. Repeating the call is safe."""


@dataclass(frozen=True)
class Edition:
    """All that a model swap replaces, in one assignment."""

    settings: Settings
    main: LiveModel
    arms: dict[str, LiveModel]
    phase: Phase | None
    trained: datetime

    @classmethod
    def load(cls, settings: Settings) -> Self:
        lineup = Lineup.load(settings)
        live = {model: LiveModel(model) for model in {lineup.main, *lineup.arms.values()}}
        for model in live.values():
            model.warm_up()
        trained = Manifest.read(ModelFolder(settings.store.path).path_of(lineup.main.version)).created
        arms = {name: live[model] for name, model in lineup.arms.items()}
        return cls(settings, live[lineup.main], arms, lineup.go_out(), trained)

    def model_for(self, user_id: str | None) -> tuple[str | None, LiveModel]:
        if self.phase is None or user_id is None:
            return None, self.main
        arm = self.phase.assignment.arm(user_id)
        return arm, self.arms[arm]


class Service:
    def __init__(self, settings: Settings) -> None:
        self.state, self.metrics = state_of(settings), Metrics()
        self.exposures = deque[Row](maxlen=_WAITING_EXPOSURES)
        self._changes = ItemChanges()
        self._last_similar: str | None = None
        self.load(settings)

    def load(self, settings: Settings) -> None:
        """Switch to the current versions once they are ready to answer."""
        edition = Edition.load(settings)
        for model in (edition.main, *edition.arms.values()):
            self.stocked(model).plan()
        if self._last_similar:  # Their index takes memory, so it is built only where it is used.
            edition.main.stock.trained.similar_items(self._last_similar)
        self.edition = edition

    def recommend(
        self, user_id: str | None, n: int, rules: Rules | None = None, history: History | None = None
    ) -> dict[str, Any]:
        edition = self.edition
        arm, model = edition.model_for(user_id)
        since = None if user_id is None else self.since_training(model, user_id)
        recommender = self.stocked(model, since and since.items_revision)
        items = recommender.recommend_to(model.audience(user_id, since, history), n, rules)
        name = recommender.model.name
        self.metrics.count_list(personal=any(item.source == name for item in items))
        body = list_body(items, recommender.version, arm)
        if edition.phase and user_id is not None:
            first, ids = (
                str(items[0].item_id) if items else "",
                (arm, edition.phase.label, body["request_id"]),
            )
            self.exposures.append(Row(0, user_id, first, EXPOSURE, now(), None, None, None, *ids, None))
        return body

    def similar(self, item_id: str, n: int, rules: Rules | None) -> dict[str, Any]:
        recommender, self._last_similar = self.stocked(self.edition.main), item_id
        return list_body(recommender.similar_items(item_id, n, rules=rules), recommender.version)

    def since_training(self, model: LiveModel, user_id: str) -> UserState:
        """Without the state, the trained model and the last known availability still make a list."""
        try:
            return self.state.user(user_id, model.reach)
        except StateUnavailable:
            self.metrics.stateless_reads.inc()
            return UserState([], False, self._changes.revision)

    def stocked(self, model: LiveModel, revision: int | None = None) -> Recommender:
        """The model under the latest changes to items. Knowing their revision saves asking the state."""
        with suppress(StateUnavailable):
            if revision is None:  # This read gives up on a stalled Redis much sooner than `items` does.
                revision = self.state.user("", model.reach).items_revision
            if revision != self._changes.revision:
                self._changes = self.state.items()
        return model.stock.under(self._changes)

    def state_problem(self) -> str | None:
        """Why events would be refused, if they would be."""
        try:
            self.state.check()
        except StateUnavailable as error:
            return str(error)
        return None

    def add_events(self, events: Sequence[Event]) -> Receipt:
        receipt = self.state.append(events)
        self.metrics.count_events(receipt)
        return receipt

    def update_item(self, item_id: str, fields: Mapping[str, Any]) -> None:
        check_attributes(self.stocked(self.edition.main), fields)
        self.state.update_items({item_id: fields})
        if AVAILABLE in fields:
            self._tell_readers({item_id: fields[AVAILABLE]})

    def set_availability(self, listed: Mapping[str, bool], others: str) -> None:
        if others != "unchanged":
            self.state.set_available(None if others == "catalog" else [id for id in listed if listed[id]])
        if others != "unavailable":
            self.state.update_items({id: {AVAILABLE: available} for id, available in listed.items()})
        self._tell_readers(listed if others == "unchanged" else None)

    def erase(self, user_id: str) -> None:
        self.state.erase(user_id, wait=False)
        try:
            erase_users(self.edition.settings, self.state, [user_id], wait=False)
        except UserError as error:
            raise PartlyDone(f"The server has forgotten the user, but: {error}") from error

    def _tell_readers(self, listed: Mapping[str, bool] | None) -> None:
        """Keep the published set of unavailable items current. None stands for every item."""
        settings = self.edition.settings
        if listed is None:
            shelf = self.stocked(self.edition.main).shelf
            in_stock = np.ones(len(shelf.ids), np.bool_) if shelf.in_stock is None else shelf.in_stock
            groups = [shelf.ids.to_list(np.flatnonzero(in_stock == value)) for value in (False, True)]
        else:
            groups = [[id for id in listed if listed[id] == value] for value in (False, True)]
        try:
            for available, items in zip((False, True), groups, strict=True):
                if items:
                    Places(settings.store.path, settings.publish).set_available(items, available)
        except UserError as error:
            raise PartlyDone(f"The server has the change, but: {error}") from error
