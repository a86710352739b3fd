"""The exact best N of `users @ items.T`, without computing most of it.

Items are visited in falling order of norm, so a user is finished once no later item can reach their N-th
score. Within a block, an integer product with a proven error bound screens out nearly every item, and
float32 decides among the rest.
"""

from typing import Any, NamedTuple

import numpy as np

from tastemaker.arrays import Array, Floats, Mask
from tastemaker.kernels import pool
from tastemaker.kernels.compiling import kernel, part
from tastemaker.kernels.cpu import SIMD
from tastemaker.kernels.gathering import GROUP, pair_dots, prefetch_rows, row_dots
from tastemaker.kernels.memory import padded, plain
from tastemaker.kernels.quantise import PackedItems, PackedUsers, pack_users
from tastemaker.kernels.screen import BLOCK, screen_one, screen_tile
from tastemaker.kernels.selection import (
    NOTHING,
    Pairs,
    Ranked,
    close,
    crowded_at,
    floor_keys,
    keep_best,
    kept_at_most,
    key_of,
    rank_into,
    score_of,
)
from tastemaker.kernels.vectors import LANES, lowest_bit, prefetch, store

_WORDS = BLOCK // 64
_TILE_USERS = SIMD.tile_users
_LARGEST_SUM = 2 ** (SIMD.sum_bits - 1) - 1
_AHEAD = 3 * GROUP
_ONE = np.uint64(1)


class _Search(NamedTuple):
    """The state of one task's users."""

    keys: Array
    counts: Array
    floors: Array
    """The key that a candidate must beat."""
    active: Array
    cuts: Array
    hits: Array
    eligible: Array
    """One bit for each item of the block that the caller allows."""


class _Round(NamedTuple):
    """The words of `hits` that have a bit left, and the pairs that one bit from each stands for."""

    words: Array
    bits: Array
    users: Array
    items: Array
    scores: Floats


class _Hidden(NamedTuple):
    """Exclusions chained by block, so that each is looked at once."""

    newest: Array
    previous: Array
    owners: Array


def dense_top_n(
    users: Array,
    items: PackedItems,
    n: int,
    exclude: Any = None,
    allowed: Mask | None = None,
    floors: Array | None = None,
) -> Ranked:
    """Each user's best items. `exclude` is a CSR matrix of pairs to skip; `allowed` holds for all users.

    With `floors`, a user gets only items that score above theirs.
    """
    ranked = Ranked.empty(len(users), n)
    n = min(n, len(items.order))
    if n == 0:
        ranked.indices[:], ranked.scores[:] = -1, -np.inf
        return ranked
    most, crowded = kept_at_most(n), crowded_at(n)
    mask = np.zeros(0, np.bool_) if allowed is None else plain(allowed, np.bool_)

    def rank(rows: slice) -> None:
        packed, excluded = pack_users(users[rows], items), Pairs.of(exclude, rows)
        count = len(packed.factors)
        search = _Search(
            keys=np.empty((count, crowded + BLOCK), np.int64),
            counts=np.zeros(count, np.int64),
            floors=np.full(count, NOTHING) if floors is None else floor_keys(floors[rows] / packed.units),
            active=np.arange(count, dtype=np.uint32),
            cuts=np.empty_like(packed.biases),
            hits=np.empty((count, _WORDS), np.uint64),
            eligible=np.empty(_WORDS, np.uint64),
        )
        kinds = np.uint32, np.uint64, np.uint32, np.uint32, np.float32
        turn = _Round._make(np.zeros(count * _WORDS + _AHEAD + LANES, kind) for kind in kinds)
        hidden = _Hidden(np.full(len(items.blocks), -1), *np.empty((2, len(excluded.columns)), np.int64))
        _search(packed, items, excluded, mask, n, most, crowded, search, hidden, turn)
        rank_into(ranked, rows, search.keys, most, packed.units)

    task_size = min(max(2**18 // crowded // _TILE_USERS, 1), 96) * _TILE_USERS
    pool.run(rank, pool.even_spans(len(users), task_size))
    return ranked


def dense_pairs(users: Array, items: PackedItems, pairs: Any) -> Floats:
    """The scores of the entries of `pairs`, a CSR matrix with a row for each user."""
    scores = np.empty(len(pairs.indices), np.float32)

    def score(rows: slice) -> None:
        starts, columns = Pairs.of(pairs, rows)
        # A row's last group runs over into the next row's entries, which are then written again.
        roomy, dots = (
            np.append(columns, np.zeros(GROUP, np.uint32)),
            np.empty(len(columns) + LANES, np.float32),
        )
        _score_pairs(padded(users[rows]), items.factors, Pairs(starts, roomy), dots)
        scores[pairs.indptr[rows.start] : pairs.indptr[rows.stop]] = dots[:-LANES] * items.weights[columns]

    pool.run(score, pool.even_spans(len(users), 1024))
    return scores


@kernel
def _score_pairs(users: Floats, items: Floats, pairs: Pairs, dots: Floats) -> None:
    for user in range(len(users)):
        for at in range(pairs.starts[user], pairs.starts[user + 1], GROUP):
            store(dots, at, row_dots(items, pairs.columns, at, users[user]))


@kernel
def _search(
    users: PackedUsers,
    items: PackedItems,
    excluded: Pairs,
    allowed: Mask,
    n: int,
    most: int,
    crowded: int,
    search: _Search,
    hidden: _Hidden,
    turn: _Round,
) -> None:
    active, hits = search.active, search.hits
    for user in range(len(active)):
        for entry in range(excluded.starts[user], excluded.starts[user + 1]):
            block = items.positions[excluded.columns[entry]] // BLOCK
            hidden.previous[entry], hidden.owners[entry] = hidden.newest[block], user
            hidden.newest[block] = entry

    n_active = len(active)
    for block in range(len(items.blocks)):
        n_active = _set_cuts(users, items, block, search, n_active)
        if n_active == 0:
            break
        members = items.order[block * BLOCK : (block + 1) * BLOCK]
        if not _mark_eligible(members, allowed, search.eligible):
            continue
        in_tiles = n_active - n_active % _TILE_USERS
        for at in range(0, in_tiles, _TILE_USERS):
            screen_tile(items.blocks[block], users.codes, users.biases, search.cuts, active, at, hits)
        for at in range(in_tiles, n_active):
            screen_one(items.blocks[block], users.codes, users.biases, search.cuts, active, at, hits)
        entry = hidden.newest[block]
        while entry >= 0:
            at = items.positions[excluded.columns[entry]] % BLOCK
            hits[hidden.owners[entry], at // 64] &= ~(_ONE << np.uint64(at % 64))
            entry = hidden.previous[entry]
        n_words = _list_hits(search, n_active, turn)
        while n_words:
            n_words = _rescore(users, items, members, search, turn, n_words)
        _raise_floors(search, n_active, n, most, crowded)

    for user in range(len(active)):
        close(search.keys[user], search.counts[user], n, most)


@part
def _set_cuts(users: PackedUsers, items: PackedItems, block: int, search: _Search, n_active: int) -> int:
    """Drop the users whom this block cannot help, and give the others a sum that an item must exceed.

    With u = u' + e and v = v' + f, where ' marks the quantised vector, u.v - u'.v' = u.f + e.v'. By
    Cauchy-Schwarz that is at most |u||f| + |e|(|v| + |f|). `rounding` covers float32's own error.
    """
    norm, error, scale = items.norms[block], items.errors[block], items.scales[block]
    rounding = norm * users.factors.shape[1] * 2.0**-22
    kept = 0
    for at in range(n_active):
        user = search.active[at]
        floor = -np.inf if search.floors[user] == NOTHING else score_of(search.floors[user]) - 1e-36
        slack = users.norms[user] * (error + rounding) + users.errors[user] * (norm + error)
        cut = np.floor((floor - slack) / (users.scales[user] * scale) - 1e-3)
        search.cuts[user] = min(max(cut, -_LARGEST_SUM - 1.0), _LARGEST_SUM)
        search.active[kept] = user
        kept += users.norms[user] * (norm + rounding) >= floor
    return kept


@part
def _mark_eligible(members: Array, allowed: Mask, eligible: Array) -> bool:
    found = False
    for word in range(_WORDS):
        if len(allowed) == 0 and len(members) == BLOCK:
            bits = ~np.uint64(0)
        else:
            bits = np.uint64(0)
            for at in range(min(64, len(members) - word * 64)):
                bits |= np.uint64(len(allowed) == 0 or allowed[members[word * 64 + at]]) << np.uint64(at)
        eligible[word] = bits
        found |= bits != 0
    return found


@part
def _list_hits(search: _Search, n_active: int, turn: _Round) -> int:
    found = np.uint64(0)
    for at in range(n_active):
        user = search.active[at]
        for word in range(_WORDS):
            bits = search.hits[user, word] & search.eligible[word]
            turn.words[found], turn.bits[found] = user * _WORDS + word, bits
            found += np.uint64(bits != 0)
    return np.int64(found)  # type: ignore[return-value]


@part
def _rescore(
    users: PackedUsers, items: PackedItems, members: Array, search: _Search, turn: _Round, n_words: int
) -> int:
    """Score one hit of each word in float32, and keep it if it beats the floor. Returns the words left.

    Going user by user instead would mispredict a branch for nearly every hit.
    """
    left = np.uint64(0)
    for at in range(n_words):
        word, bits = turn.words[at], turn.bits[at]
        turn.users[at] = word // _WORDS
        turn.items[at] = members[np.uint64(word % _WORDS * 64 + lowest_bit(bits))]
        prefetch(items.weights, turn.items[at])
        bits &= bits - _ONE
        turn.words[left], turn.bits[left] = word, bits
        left += np.uint64(bits != 0)
    for at in range(0, n_words, GROUP):
        prefetch_rows(items.factors, turn.items, at + _AHEAD)
        store(turn.scores, at, pair_dots(items.factors, turn.items, at, users.factors, turn.users))
    for at in range(n_words):
        user, item = turn.users[at], turn.items[at]
        key = key_of(turn.scores[at] * items.weights[item], item)
        search.keys[user, np.uint64(search.counts[user])] = key
        search.counts[user] += key < search.floors[user]
    return np.int64(left)  # type: ignore[return-value]


@part
def _raise_floors(search: _Search, n_active: int, n: int, most: int, crowded: int) -> None:
    for at in range(n_active):
        user = search.active[at]
        count = search.counts[user]
        if count >= (n if search.floors[user] == NOTHING else crowded):
            search.counts[user], search.floors[user] = keep_best(search.keys[user], count, n, most)
