"""Round factors to bytes for the screen, recording how far the rounding can move a score."""

from math import sqrt
from typing import NamedTuple

import numpy as np

from tastemaker.arrays import Array, Floats
from tastemaker.errors import UserError
from tastemaker.kernels import pool
from tastemaker.kernels.compiling import kernel, part, vectorised
from tastemaker.kernels.cpu import SIMD
from tastemaker.kernels.gathering import GROUP, prefetch_rows
from tastemaker.kernels.memory import aligned_zeros, padded, plain
from tastemaker.kernels.screen import BLOCK, ITEM_OFFSET

MAX_RANK = 65_536

_DEPTH, _TILE, _USER_PEAK = SIMD.depth, SIMD.tile_items, SIMD.user_peak
_LANE = np.dtype(f"int{SIMD.sum_bits}")
_ITEM_PEAK = 127
# The product of the two quantised norms bounds a sum, so these keep it inside a lane.
_ITEM_NORM = 1.1 * sqrt(np.iinfo(_LANE).max)
_USER_NORM = (np.iinfo(_LANE).max - 1) / _ITEM_NORM


class PackedItems(NamedTuple):
    """Items in falling order of norm, in blocks. Build it once to rank many users."""

    factors: Floats
    weights: Floats
    order: Array
    """The item at each position."""
    positions: Array
    blocks: Array
    scales: Array
    norms: Array
    """Each block's largest norm."""
    errors: Array
    """The largest norm of an item's rounding error in each block."""


class PackedUsers(NamedTuple):
    factors: Floats
    """Rescaled by a power of two, so that float32 scores neither overflow nor vanish."""
    units: Array
    """What a rescaled score is multiplied by to give the true one."""
    codes: Array
    biases: Array
    scales: Array
    norms: Array
    errors: Array


def pack_items(factors: Array, weights: Array | None = None) -> PackedItems:
    """Prepare to rank by `weights[item] * (user @ factors[item])`. Weights are not negative."""
    count, rank = factors.shape
    if not 0 < rank <= MAX_RANK:
        raise UserError(f"Factors must have 1 to {MAX_RANK:,} columns, not {rank:,}.")
    factors = padded(factors)
    weights = np.ones(count, np.float32) if weights is None else plain(weights, np.float32)
    norms, peaks = np.empty((2, count))
    pool.run(lambda rows: _measure(factors[rows], norms[rows], peaks[rows]), pool.even_spans(count, 16_384))
    _require_finite(norms, "item")
    norms *= weights
    peaks *= weights
    order = np.argsort(-norms).astype(np.uint32)
    positions = np.empty_like(order)
    positions[order] = np.arange(count, dtype=np.uint32)
    n_blocks, width = -(-count // BLOCK), factors.shape[1]
    blocks = aligned_zeros((n_blocks, BLOCK * width // _DEPTH), _LANE)
    items = PackedItems(factors, weights, order, positions, blocks, *np.zeros((3, n_blocks)))

    def pack(span: slice) -> None:
        codes = np.empty(width, np.int8)
        _pack_blocks(items, norms, peaks, span.start, span.stop, codes, codes.view(_LANE))

    pool.run(pack, pool.even_spans(n_blocks, 32))
    return items


def pack_users(factors: Array, items: PackedItems) -> PackedUsers:
    factors = padded(factors)
    count, width = factors.shape
    norms, peaks = np.empty((2, count))
    _measure(factors, norms, peaks)
    _require_finite(norms, "user")
    # Aim the largest possible score at 2^60, while the user's own values stay well inside float32.
    wanted = min(max(60 - np.frexp(items.norms[0])[1], -60), 120)
    units = np.ldexp(1.0, np.frexp(norms)[1] - wanted)
    codes = np.empty((count, width // _DEPTH), np.int32)
    rescaled = aligned_zeros((count, width))
    users = PackedUsers(rescaled, units, codes, np.empty(count, _LANE), peaks, norms, np.empty(count))
    row = np.empty(width, np.int8)
    _pack_users(factors, users, row, row.view(f"uint{SIMD.sum_bits}"))
    return users


def _require_finite(norms: Array, side: str) -> None:
    if not np.isfinite(norms.sum()):
        raise UserError(f"The {side} factors hold NaN or infinity, or a value too large for float32.")


@kernel
def _measure(factors: Floats, norms: Array, peaks: Array) -> None:
    for row in range(len(factors)):
        norms[row], peaks[row] = _norm_and_peak(factors[row])


@vectorised
def _norm_and_peak(vector: Floats) -> tuple[float, np.float32]:
    squares, peak = 0.0, np.int32(0)
    for at in range(len(vector)):
        squares += np.float64(vector[at]) * np.float64(vector[at])
        # The bits of magnitudes order as the magnitudes do, and an integer maximum vectorises.
        peak = max(peak, np.float32(abs(vector[at])).view(np.int32))
    return sqrt(squares), np.int32(peak).view(np.float32)


@part
def _scale_for(peak: float, norm: float, peak_limit: int, norm_limit: float, width: int) -> float:
    """The finest step that keeps a vector within both limits, though rounding may lengthen it."""
    return max(peak / peak_limit, norm / (norm_limit - sqrt(width) / 2), 1e-150)


@vectorised
def _round(vector: Floats, multiplier: float, offset: int, codes: Array) -> float:
    """Write the bytes nearest to `vector * multiplier`. Returns the norm of the rounding error."""
    squares = 0.0
    for at in range(len(vector)):
        exact = vector[at] * multiplier
        nearest = np.rint(exact)
        codes[at] = np.int32(nearest) + offset
        squares += (exact - nearest) * (exact - nearest)
    return sqrt(squares)


@kernel
def _pack_blocks(
    items: PackedItems, norms: Array, peaks: Array, first: int, stop: int, codes: Array, lanes: Array
) -> None:
    for block in range(first, stop):
        members = items.order[block * BLOCK : (block + 1) * BLOCK]
        peak = error = 0.0
        for at in range(len(members)):
            peak = max(peak, peaks[members[at]])
        scale = _scale_for(peak, norms[members[0]], _ITEM_PEAK, _ITEM_NORM, len(codes))
        for at in range(len(members)):
            item, upcoming = members[at], block * BLOCK + at + 2 * GROUP
            if at % GROUP == 0 and upcoming + GROUP <= len(items.order):
                prefetch_rows(items.factors, items.order, upcoming)
            error = max(error, _round(items.factors[item], items.weights[item] / scale, ITEM_OFFSET, codes))
            column = items.blocks[block, at // _TILE * _TILE * len(lanes) + at % _TILE :]
            for step in range(len(lanes)):
                column[np.uint64(step * _TILE)] = lanes[step]
        items.scales[block], items.norms[block], items.errors[block] = scale, norms[members[0]], error * scale


@kernel
def _pack_users(factors: Floats, users: PackedUsers, codes: Array, lanes: Array) -> None:
    """On entry `users.scales` holds each user's peak, and `users.norms` is not yet rescaled."""
    for user in range(len(factors)):
        rescale = 1 / users.units[user]
        scale = _scale_for(users.scales[user], users.norms[user], _USER_PEAK, _USER_NORM, len(codes))
        users.errors[user] = _round(factors[user], 1 / scale, 0, codes) * scale * rescale
        users.scales[user] = scale * rescale
        users.norms[user] *= rescale
        total = 0
        for at in range(len(codes)):
            users.factors[user, at] = factors[user, at] * rescale
            total += codes[at]
        users.biases[user] = -ITEM_OFFSET * total
        for step in range(len(lanes)):
            users.codes[user, step] = lanes[step] * (0x10001 if _DEPTH == 2 else 1)
