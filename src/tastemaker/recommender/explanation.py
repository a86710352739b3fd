"""Why an item scores as it does for a user."""

from typing import NamedTuple

import numpy as np

from tastemaker.data.ids import Id
from tastemaker.errors import UserError
from tastemaker.recommender.audience import Audience
from tastemaker.recommender.plan import Plan
from tastemaker.recommender.ranking import CATALOG, NEW, PINNED, POPULAR, Ranking


class Reason(NamedTuple):
    model: str
    kind: str
    """One of: item (in the user's history), user (a neighbour), popularity, pin."""
    id: Id
    contribution: float


class Explanation(NamedTuple):
    score: float
    """The sum of the contributions: the score that a list shows."""
    source: str
    eligible: bool
    """False if the item is seen, unavailable or ruled out. The score is then the model's own."""
    reasons: list[Reason]
    """Largest first."""


def explain(ranking: Ranking, audience: Audience, item: Id, only_that_item: Plan) -> Explanation:
    data, models = ranking.snapshot.data, ranking.snapshot.models
    if (number := data.items.find(item)) < 0:
        raise UserError(f"The model has no item '{item}'.")
    listed = ranking.personal(audience, 1, only_that_item)
    eligible, likes = bool(listed.indices[0, 0] >= 0), audience.likes(data)
    source = ranking.model_source if len(likes.matrix.data) else POPULAR
    source = int(listed.sources[0, 0]) if eligible else source
    if source == PINNED:
        pinned = Reason("rules", "pin", data.items.to_list(np.array([number]))[0], float(listed.scores[0, 0]))
        return Explanation(pinned.contribution, ranking.sources[source], True, [pinned])
    role = {POPULAR: "popular", CATALOG: "popular", NEW: "content", ranking.model_source: "model"}[source]
    parts = models[role].explain(likes, number)
    unboosted = sum(float(part.contributions.sum()) for part in parts)
    boost = only_that_item.tiers[0].factor ** (1 if unboosted > 0 else -1) if eligible else 1.0
    reasons = [
        Reason(part.model, part.kind, own_id, contribution * boost)
        for part in parts
        for own_id, contribution in zip(
            (data.users if part.kind == "user" else data.items).to_list(part.numbers),
            part.contributions.tolist(),
            strict=True,
        )
        if contribution
    ]
    reasons.sort(key=lambda reason: -abs(reason.contribution))
    return Explanation(unboosted * boost, ranking.sources[source], eligible, reasons)
