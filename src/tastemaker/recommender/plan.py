"""Rules, turned from ids and names into masks and numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, Self

import numpy as np

from tastemaker.arrays import Indices, Mask
from tastemaker.kernels.csr import Csr
from tastemaker.recommender.filters import Shelf
from tastemaker.recommender.settings import Boost, Rules


class Tier(NamedTuple):
    """The eligible items that share one boost. None stands for every item."""

    factor: float
    items: Mask | None


class Cap(NamedTuple):
    categories: Csr
    most: int


@dataclass(frozen=True)
class Plan:
    tiers: list[Tier]
    pins: Indices
    cap: Cap | None
    hide_seen: bool | None
    new_item_share: float

    @classmethod
    def of(cls, shelf: Shelf, layers: Sequence[Rules]) -> Self:
        """Every layer's filters, boosts, pins and cap hold. For a switch, the last to set it wins."""
        masks = [] if shelf.in_stock is None else [shelf.in_stock]
        for rules in layers:
            masks += shelf.matching(rules)
            if rules.allow is not None:
                masks.append(shelf.listed(rules.allow))
            if rules.deny:
                masks.append(~shelf.listed(rules.deny))
        eligible = reduce(np.logical_and, masks) if masks else None
        pinned = shelf.ids.find_all([pin for rules in layers for pin in rules.pins]).tolist()
        pins = [pin for pin in dict.fromkeys(pinned) if pin >= 0 and (eligible is None or eligible[pin])]
        caps = [rules.max_per_category for rules in layers if rules.max_per_category]
        switches = [(rules.hide_seen, rules.new_item_share) for rules in reversed(layers)]
        hide_seen, share = (
            next((v for v in values if v is not None), None) for values in zip(*switches, strict=True)
        )
        return cls(
            tiers=_tiers(shelf, eligible, [boost for rules in layers for boost in rules.boosts]),
            pins=np.array(pins, np.int32),
            cap=Cap(shelf.categories, min(caps)) if caps else None,
            hide_seen=hide_seen,
            new_item_share=share or 0.0,
        )


def _tiers(shelf: Shelf, eligible: Mask | None, boosts: list[Boost]) -> list[Tier]:
    if not boosts:
        return [Tier(1.0, eligible)]
    everything = np.ones(len(shelf.ids), np.bool_)
    tiers = {1.0: everything if eligible is None else eligible}
    for boost in boosts:
        masks = shelf.matching(boost) + ([] if boost.items is None else [shelf.listed(boost.items)])
        boosted = reduce(np.logical_and, masks, everything)
        split: dict[float, Mask] = {}
        for factor, items in tiers.items():
            for key, members in ((factor, items & ~boosted), (factor * boost.factor, items & boosted)):
                if members.any():
                    split[key] = split[key] | members if key in split else members
        tiers = split or tiers
    return [Tier(factor, items) for factor, items in tiers.items()]
