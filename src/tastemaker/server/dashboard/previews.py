"""Lists as they would be served now. A preview is not counted, and is no exposure in an experiment."""

from typing import NamedTuple

import numpy as np

from tastemaker.data.ids import Id
from tastemaker.recommender.audience import Audience
from tastemaker.recommender.explanation import Explanation
from tastemaker.recommender.recommender import Recommender
from tastemaker.report.facts import SHOWN_ITEMS, Entry, latest_likes
from tastemaker.server.service import Service

_SAMPLED_USERS = 1000
_REASONS = 2


class UserPreview(NamedTuple):
    user_id: str
    arm: str | None
    erased: bool
    liked: int
    fresh_events: int
    history: list[Entry]
    recommended: list[Entry]


class ItemPreview(NamedTuple):
    name: str
    known: bool
    similar: list[Entry]


def sample_user(service: Service) -> str:
    """Someone with a fairly long history."""
    data = service.edition.main.stock.trained.data
    by_activity = np.argsort(np.diff(data.histories.starts[: _SAMPLED_USERS + 1]), kind="stable")
    return str(data.users.to_list(by_activity[[len(by_activity) * 3 // 4]])[0])


def user_preview(service: Service, user_id: str) -> UserPreview:
    arm, model = service.edition.model_for(user_id)
    since = service.since_training(model, user_id)
    recommender, audience = service.stocked(model, since.items_revision), model.audience(user_id, since, None)
    recommended = [
        Entry(item, _name(recommender, item), source, _why(recommender, audience, item))
        for item, _, source in recommender.recommend_to(audience, SHOWN_ITEMS)
    ]
    liked = int(np.count_nonzero(audience.histories.totals > 0))
    history = latest_likes(recommender, audience.histories)
    return UserPreview(user_id, arm, since.erased, liked, len(since.events), history, recommended)


def item_preview(service: Service, item_id: str) -> ItemPreview:
    recommender = service.stocked(service.edition.main)
    known = recommender.data.items.find(item_id) >= 0
    similar = [
        Entry(item, _name(recommender, item), f"{score:.2f} · {source}")
        for item, score, source in (recommender.similar_items(item_id, SHOWN_ITEMS) if known else ())
    ]
    return ItemPreview(_name(recommender, item_id), known, similar)


def _name(recommender: Recommender, item: Id) -> str:
    return recommender.titles([item])[0] or str(item)


def _why(recommender: Recommender, audience: Audience, item: Id) -> str:
    return _in_words(recommender, recommender.explain_to(audience, item))


def _in_words(recommender: Recommender, explanation: Explanation) -> str:
    """The largest reasons in favour, of the same kind as the very largest."""
    in_favour = [reason for reason in explanation.reasons if reason.contribution > 0]
    if not in_favour:
        return "Fills the list"
    kind = in_favour[0].kind
    ids = list(dict.fromkeys(reason.id for reason in in_favour if reason.kind == kind))[:_REASONS]
    if kind == "item":
        return f"Because of {' and '.join(_name(recommender, item) for item in ids)}"
    if kind == "user":
        return f"Liked by similar users, such as {' and '.join(map(str, ids))}"
    return "Pinned by a rule" if kind == "pin" else "Popular with other users"
