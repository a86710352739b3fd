"""Simulated users with hidden tastes.

A user's tastes and favourites are hashes of their number, so ten million users take no memory.
Items are dealt to the taste groups in order of popularity, like cards.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from tastemaker.arrays import Array, Mask
from tastemaker.errors import UserError

# What a visit follows, in sixteenths: one of the user's three tastes, or nothing but popularity.
_NO_TASTE = 3
_TASTE_OF_VISIT = np.repeat(np.arange(4, dtype=np.uint64), [7, 3, 2, 4])
_SPILL = 1 / 8  # Visits that go to the group beside the user's own, which makes groups overlap.
_FAVOURITES = 8
_CHEAT_VISITS = 0.005
_USERS_PER_CHEAT = 2000


class Visits(NamedTuple):
    """Users and items are numbers from 0; their ids are one more."""

    users: Array
    items: Array
    liked: Mask
    cheating: Mask


@dataclass(frozen=True)
class World:
    users: int = 2000
    items: int = 500
    groups: int | None = None
    """Taste groups. Default: one for every 40 items, and 240 at most."""
    repeat_share: float = 0.3
    """The share of visits that go back to one of the user's favourites."""
    text_ids: bool = False
    """Ids such as "u17" and "i4", in place of 17 and 4."""
    seed: int = 0

    def __post_init__(self) -> None:
        if self.users < 1 or not 1 <= self.group_count <= self.items:
            raise UserError("A simulation needs a user, an item, and no more taste groups than items.")

    @property
    def group_count(self) -> int:
        return min(max(self.items // 40, 1), 240) if self.groups is None else self.groups

    @cached_property
    def item_groups(self) -> Array:
        return self._rank_of_item % self.group_count

    def user_ids(self, numbers: Array) -> pa.Array:
        return self._ids("u", numbers)

    def item_ids(self, numbers: Array) -> pa.Array:
        return self._ids("i", numbers)

    def visits(self, count: int, rng: np.random.Generator) -> Visits:
        # Activity falls as the square root of a user's rank. The prime scatters the ranks over the ids.
        ranks = (_power_law(rng.random(count), self.users, root=2, head=1 + self.users / 5000) + 1) * (
            2**31 - 1
        )
        users = ranks % self.users
        dice = rng.random(count)
        cheating = dice > 1 - _CHEAT_VISITS
        users[cheating] = rng.choice(self.cheats, np.count_nonzero(cheating))
        # A favourite is a visit whose random bits are the same every time. A cheat has only one.
        favourite = (dice * (_FAVOURITES / max(self.repeat_share, 1e-9))).astype(np.uint64)
        favourite[cheating] = 0
        fresh = rng.integers(2**63, size=count, dtype=np.uint64)
        occasion = np.where(favourite < _FAVOURITES, favourite, fresh)
        items, liked = self._choose(self._user_bits(users), occasion)
        return Visits(users, items, liked, cheating)

    @cached_property
    def cheats(self) -> Array:
        """The numbers of the few users who hammer one item."""
        count = 1 + self.users // _USERS_PER_CHEAT
        return np.random.default_rng([self.seed, 1]).choice(self.users, count, replace=False)

    def liking(self, user_ids: ArrayLike, item_ids: ArrayLike) -> Array:
        """How much each user likes each item, from 0 to 1. The two arguments broadcast.

        It rises with the chance that the user's next visit goes to the item.
        """
        bits, items = np.broadcast_arrays(self._user_bits(_numbers(user_ids)), _numbers(item_ids))
        groups, ranks = self.group_count, self._rank_of_item[items]
        shares = np.bincount(_TASTE_OF_VISIT.astype(np.int64)) / len(_TASTE_OF_VISIT)
        in_group = _power_law_chance(ranks // groups, self._group_size)
        chance = shares[_NO_TASTE] * _power_law_chance(ranks, self.items)
        for taste in range(_NO_TASTE):
            distance = (ranks - self._group(bits, np.uint64(taste))) % groups
            chance += shares[taste] * in_group * ((distance == 0) * (1 - _SPILL) + (distance == 1) * _SPILL)
        chance *= 1 - self.repeat_share
        for favourite in range(_FAVOURITES):
            chosen, _ = self._choose(bits, np.uint64(favourite))
            chance += (chosen == items) * (self.repeat_share / _FAVOURITES)
        liking: Array = chance / (chance + groups / self.items)
        return liking

    def _choose(self, user_bits: Array, occasion: Any) -> tuple[Array, Mask]:
        bits = _scramble(user_bits + occasion)
        taste = _TASTE_OF_VISIT[(bits & 15).view(np.int64)]
        spills = (bits & 0xFF0) < int(_SPILL * 0x1000)
        group = self._group(user_bits, taste) + spills
        group[group == self.group_count] = 0
        uniform = (bits >> 12).view(np.int64) * 2.0**-52
        in_group = _power_law(uniform, self._group_size) * self.group_count + group
        in_group[in_group >= self.items] -= self.group_count  # The last groups may be one item short.
        liked = taste != _NO_TASTE
        return self._item_at_rank[np.where(liked, in_group, _power_law(uniform, self.items))], liked

    def _group(self, user_bits: Array, taste: Any) -> Array:
        group: Array = ((user_bits >> taste * 21) & 0x1FFFFF) * self.group_count >> 21
        return group.view(np.int64)

    def _user_bits(self, users: Array) -> Array:
        return _scramble(users.astype(np.uint64) + (self.seed + 1) * 0x9E3779B97F4A7C15 % 2**64)

    @property
    def _group_size(self) -> int:
        return -(-self.items // self.group_count)

    @cached_property
    def _item_at_rank(self) -> Array:
        return np.random.default_rng([self.seed, 2]).permutation(self.items).astype(np.int32)

    @cached_property
    def _rank_of_item(self) -> Array:
        return np.argsort(self._item_at_rank)

    def _ids(self, prefix: str, numbers: Array) -> pa.Array:
        ids = pa.array(numbers.astype(np.int64) + 1)
        if not self.text_ids:
            return ids
        import pyarrow.compute as pc

        return pc.binary_join_element_wise(prefix, ids.cast(pa.string()), "")


def _numbers(ids: ArrayLike) -> Array:
    given = np.atleast_1d(ids)
    if given.dtype.kind in "OU":
        given = np.strings.lstrip(given.astype(str), "ui")
    return given.astype(np.int64) - 1


def _scramble(bits: Array) -> Array:
    """The finishing steps of the SplitMix64 generator."""
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB
    return np.asarray(bits ^ bits >> 31)


def _power_law(uniform: Array, count: int, root: int = 4, head: float = 2) -> Array:
    """Ranks below `count`, whose chance falls as (rank + head) ** (1 / root - 1). `root` is 2 or 4."""
    low, high = head ** (1 / root), (head + count) ** (1 / root)
    ranks = np.square(uniform * (high - low) + low)
    if root == 4:
        np.square(ranks, out=ranks)
    whole: Array = np.minimum((ranks - head).astype(np.int64), count - 1)
    return whole


def _power_law_chance(ranks: Array, count: int, root: int = 4, head: float = 2) -> Array:
    step = (ranks + head + 1) ** (1 / root) - (ranks + head) ** (1 / root)
    chance: Array = step / ((head + count) ** (1 / root) - head ** (1 / root))
    return chance
