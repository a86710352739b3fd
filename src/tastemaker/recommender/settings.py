"""The [rules] table. The same keys go with a single call in Python, the CLI and HTTP."""

from collections.abc import Sequence
from typing import Self

from pydantic import Field, PositiveInt, StrictBool, StrictInt

from tastemaker.section import Section

ItemId = StrictInt | str
Value = StrictBool | StrictInt | float | str


class Range(Section):
    """Both ends are included."""

    min: float | str | None = None
    max: float | str | None = None


class ItemFilter(Section):
    categories: list[str] | None = None
    """Only items in at least one of these."""
    exclude_categories: list[str] = Field(default_factory=list)
    where: dict[str, Value | list[Value] | Range] = Field(default_factory=dict)
    """For each catalog column, the value, the values or the range that it must have."""


class Boost(ItemFilter):
    items: list[ItemId] | None = None
    factor: float = Field(ge=1e-6, le=1e6)
    """Multiplies each matching item's score. A negative score is divided, so above 1 always helps."""


class Rules(ItemFilter):
    """What may be shown. Unavailable items never are."""

    hide_seen: bool | None = None
    """True hides every item in the history; false only disliked ones. Default: as scoring.hide_seen says."""
    allow: list[ItemId] | None = None
    """Only these items."""
    deny: list[ItemId] = Field(default_factory=list)
    boosts: list[Boost] = Field(default_factory=list, max_length=16)
    pins: list[ItemId] = Field(default_factory=list)
    """Shown first, in this order, where the other rules allow them."""
    max_per_category: PositiveInt | None = None
    new_item_share: float | None = Field(None, ge=0, le=0.5)
    """The share of places kept for items that nobody has liked yet, matched by their catalog text."""

    def among(self, candidates: Sequence[ItemId]) -> Self:
        """These rules, narrowed to the candidates."""
        allowed = None if self.allow is None else set(map(str, self.allow))
        kept = [str(item) for item in candidates if allowed is None or str(item) in allowed]
        return self.model_copy(update={"allow": kept})
