"""The `auto` model: which candidates there are, how much work they get, and which one wins."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pydantic import Field, field_validator

from tastemaker.data.events import Events
from tastemaker.errors import UserError, did_you_mean
from tastemaker.models.als import ALS
from tastemaker.models.base import Model
from tastemaker.models.blend import Blend
from tastemaker.models.content import Content
from tastemaker.models.ease import EASE
from tastemaker.models.likes import Shape, Training
from tastemaker.models.product import ProductModel
from tastemaker.models.singles import SINGLE_MODELS, build_from
from tastemaker.progress import shown_on, stage
from tastemaker.resources import memory_budget
from tastemaker.section import Section
from tastemaker.tuning.search import Search, Trial
from tastemaker.tuning.validation import DEPTH, FEWEST_USERS, Validation, improves
from tastemaker.tuning.weights import learn_weights

_STARTS: dict[str, dict[str, Any]] = {
    "popular": {},
    "als": {"iterations": 6, "balance": 0.15},
    "rp3beta": {"balance": 0.3},
    "repeat": {},
    "user-knn": {"voters": 100, "votes": 1000, "balance": 0.3},
    "ease": {"frequency_scaling": 0.5, "user_damping": 0.5, "regularization": 100},
    "item-knn": {"weighting": "bm25", "balance": 0.3},
    "svd": {"normalization": 0.4, "iterations": 4, "balance": 0.15},
    "content": {},
}
"""Where each search begins, the most useful kinds first."""

_DENSE_EASE_SIDE = 15_000
_MOST_MEMBERS = 4
_MOST_BLENDED_USERS = 2_000_000


class Auto(Section):
    """The [model] table of `auto`."""

    effort: float = Field(1.0, gt=0, le=1000)
    """Multiplies the work that the search may do."""
    models: list[str] = Field(default_factory=lambda: list(_STARTS), min_length=1)
    """The kinds to choose among."""

    @field_validator("models", mode="before")
    @classmethod
    def _known_kinds(cls, names: Any) -> Any:
        names = names.split(",") if isinstance(names, str) else names
        for name in names if isinstance(names, list) else ():
            if name not in list(_STARTS):
                raise ValueError(f"There is no model '{name}'. {did_you_mean(str(name), _STARTS)}")
        return names

    @classmethod
    def of(cls, table: dict[str, Any]) -> "Auto":
        settings = {key: value for key, value in table.items() if key != "name"}
        for key in settings.keys() - cls.model_fields.keys():
            if owners := [name for name, kind in SINGLE_MODELS.items() if key in kind.model_fields]:
                raise UserError(
                    f"auto chooses model.{key} itself. To set it, name a model: --model {owners[0]}"
                )
        return cls.parse(settings, "model")


@dataclass(frozen=True)
class Choice:
    """As JSON, this is kept with the model."""

    model: dict[str, Any]
    """The [model] table."""
    reason: str
    validation: str | None = None
    """None if there was too little data to search."""
    trials: list[dict[str, Any]] = field(default_factory=list)
    """The best of each kind: its `model` table, `score`, `margin` of error, and the number `tried`."""
    passed_over: dict[str, str] = field(default_factory=dict)


def choose(events: Events, whole: Training, auto: Auto, hide_seen: bool | None) -> Choice:
    shape = Shape.of(whole.likes)
    with stage("Choosing a model", 100) as advance, shown_on(None):
        validation = Validation.cut(events, shape, hide_seen)
        if validation is None:
            reason = f"fewer than {FEWEST_USERS} users could be held out, too few to compare models"
            return Choice({"name": "als" if "als" in auto.models else auto.models[0]}, reason)
        budget = auto.effort * _usual_budget(validation.shape)
        search = Search(validation, budget, lambda model: _fits(model, shape, auto.effort), advance)
        passed_over = {}
        for name in sorted(set(auto.models), key=list(_STARTS).index):
            if not (why := _unsuited(name, validation, shape)):
                search.start(build_from(SINGLE_MODELS, {"name": name, **_STARTS[name]}))
            if name not in search.best:
                passed_over[name] = why or "too costly for this much data"
        if not search.best:
            raise UserError(f"No model can be tried: {'; '.join(map(': '.join, passed_over.items()))}.")
        search.improve()
        return _verdict(search, shape, passed_over)


def weigh(events: Events, whole: Training, blend: Blend, hide_seen: bool | None) -> Blend:
    """A blend with the weights that validate best; equal ones if there is too little data to tell."""
    with stage("Learning the blend's weights"), shown_on(None):
        validation = Validation.cut(events, Shape.of(whole.likes), hide_seen)
        if validation is None:
            return blend
        fitted = blend.unfitted().train(validation.training).parts
        return blend.unfitted(weights=learn_weights(validation, fitted, len(fitted))[0])


def _usual_budget(shape: Shape) -> float:
    """Seconds for a hundred thousand pairs and minutes for a million, which need far larger models."""
    return float(np.clip(15 * (shape.pairs / 85_000) ** 1.45, 15, 340))


def _unsuited(name: str, validation: Validation, whole: Shape) -> str | None:
    if name == "repeat" and not validation.has_repeats:
        return "no repeats count"
    if name == "content" and not Content.usual_columns(validation.training.catalog):
        return "no catalog text"
    if name == EASE.name and min(whole.users, whole.items) > _DENSE_EASE_SIDE:
        return f"more than {_DENSE_EASE_SIDE:,} users and items"
    return None


def _fits(model: ProductModel, whole: Shape, effort: float) -> bool:
    """Whether a nightly fit on all the data stays near plain ALS's cost, and within memory."""
    factor_bytes = 4 * getattr(model, "factors", 0) * (whole.users + whole.items)
    cheap = model.cost(whole) <= effort * max(90, 2 * ALS().cost(whole))
    return cheap and factor_bytes <= max(memory_budget() / 2, 4 * 64 * (whole.users + whole.items))


def _verdict(search: Search, whole: Shape, passed_over: dict[str, str]) -> Choice:
    validation = search.validation
    ranked = sorted(search.best.values(), key=lambda trial: -trial.score)
    trials = [_row(_table(trial.model), trial.ndcg, search.tried[trial.model.name]) for trial in ranked]
    leader = ranked[0]
    table, reason = _table(leader.model), f"it had the best NDCG@{DEPTH}"
    if len(ranked) > 1 and whole.users <= _MOST_BLENDED_USERS:
        weights, ndcg = learn_weights(validation, [trial.model for trial in ranked], _MOST_MEMBERS)
        members = [(weight, trial) for weight, trial in zip(weights, ranked, strict=True) if weight]
        if len(members) > 1:
            blend = _blend_table(members)
            trials.insert(0, _row(blend, ndcg, 1))
            if improves(ndcg, leader.ndcg):
                gain = ndcg.mean() / max(leader.score, 1e-9) - 1
                table, reason = blend, f"its NDCG@{DEPTH} was {gain:.1%} above {leader.model.name}'s alone"
            else:
                reason += ", and a blend's gain was within noise"
    sampled = f", in a {validation.user_share:.1%} sample of users" if validation.user_share < 1 else ""
    description = f"{len(validation.likes):,} users' held-out events: {validation.description}{sampled}"
    return Choice(table, reason, description, trials, passed_over)


def _blend_table(members: list[tuple[float, Trial]]) -> dict[str, Any]:
    members = sorted(members, key=lambda member: -member[0])
    tables = [_table(trial.model) for _, trial in members]
    return {"name": Blend.name, "weights": [weight for weight, _ in members], "members": tables}


def _table(model: Model) -> dict[str, Any]:
    return {"name": model.name, **model.model_dump(exclude_defaults=True)}


def _row(table: dict[str, Any], ndcg: Any, tried: int) -> dict[str, Any]:
    margin = 1.96 * float(ndcg.std()) / len(ndcg) ** 0.5
    return {"model": table, "score": float(ndcg.mean()), "margin": margin, "tried": tried}
