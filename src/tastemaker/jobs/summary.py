"""What a training run did, as JSON."""

from typing import Any

import numpy as np

from tastemaker.arrays import Array
from tastemaker.data.interactions import Interactions
from tastemaker.models.registry import describe
from tastemaker.recommender.audience import Audience
from tastemaker.recommender.recommender import Recommender

SAMPLE_USERS = 1000
SAMPLE_LENGTH = 10


def summarise(recommender: Recommender) -> dict[str, Any]:
    data, learned = recommender.data, recommender.model.learned
    liked = data.histories.totals > 0
    events = data.histories.counts.sum(where=liked, dtype=np.int64)
    return {
        "model": describe(recommender.model),
        "model_version": recommender.version,
        "rows": data.rows.as_dict(),
        "users": len(data.users),
        "items": len(data.items),
        "pairs": int(np.count_nonzero(liked)),
        "repeat_rate": float(1 - np.count_nonzero(liked) / max(events, 1)),
        "losses": learned["losses"].tolist() if "losses" in learned else [],
        "choice": recommender.snapshot.notes.get("choice"),
        "lists": _list_health(recommender),
    }


def sampled_users(data: Interactions) -> Array:
    return np.unique(np.linspace(0, len(data.users) - 1, SAMPLE_USERS).astype(np.int64))


def _list_health(recommender: Recommender) -> dict[str, Any]:
    """Whether lists are personal: how many items they reach, and how much they repeat the popular one."""
    data, ranking, plan = recommender.data, recommender.ranking, recommender.plan()
    users = sampled_users(data)
    lists = ranking.personal(Audience.known(data, users), SAMPLE_LENGTH, plan).indices
    popular = ranking.personal(Audience.newcomers(data), SAMPLE_LENGTH, plan).indices
    listed = lists[lists >= 0]
    return {
        "sampled_users": len(users),
        "coverage": len(np.unique(listed)) / len(data.items),
        "popular_overlap": float(np.isin(listed, popular).sum() / max(len(listed), 1)),
    }
