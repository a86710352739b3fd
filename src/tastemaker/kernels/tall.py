"""The two products that ALS takes of its tall factors. BLAS is slower at these shapes."""

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.types import containers

from tastemaker.arrays import Array, Floats
from tastemaker.kernels import llvm
from tastemaker.kernels.compiling import kernel, part
from tastemaker.kernels.gathering import store_pair
from tastemaker.kernels.llvm import ARRAY, F32, I64, Builder, Value, emits
from tastemaker.kernels.memory import CACHE_LINE, aligned_zeros, padded
from tastemaker.kernels.vectors import FLOATS, LANES, VECTOR, load, multiply_add, prefetch, store

PANEL = 2 * LANES
"""Widths are multiples of this."""

_TILE = LANES // 2
_SUMS = containers.UniTuple(VECTOR, 2 * _TILE)
_BLOCK = 64
_LINE = CACHE_LINE // 4


def panels_of(rotation: Array) -> Floats:
    """A square matrix as `rotate` reads it."""
    columns = padded(rotation, PANEL).reshape(len(rotation), -1, PANEL).swapaxes(0, 1)
    panels = aligned_zeros(columns.shape)
    panels[:] = columns
    return panels


def rotate(factors: Floats, panels: Floats, rotated: Array) -> None:
    """`rotated` may be halved, or `factors` itself."""
    _rotate(factors, panels, rotated, aligned_zeros((_BLOCK + _TILE, factors.shape[1])))


def lower_gram(factors: Floats, rank: int) -> Floats:
    """`factors.T @ factors`, of which only the lower triangle is sure to be filled."""
    sums = aligned_zeros((factors.shape[1], factors.shape[1]))
    _gram(factors, rank, sums)
    return sums[:rank, :rank]


@kernel
def _rotate(factors: Floats, panels: Floats, rotated: Array, sums: Floats) -> None:
    width, rank = factors.shape[1], panels.shape[1]
    for first in range(0, len(factors), _BLOCK):
        block = factors[first : first + _BLOCK]
        in_tiles = len(block) - len(block) % _TILE
        for panel in range(len(panels)):
            row = 0
            while row < len(block):
                # The last few rows each fill a tile alone, so that nothing past the end is read.
                apart = width if row < in_tiles else 0
                _prefetch_tile(factors, first + _BLOCK + row, panel)
                _prefetch_tile(rotated, first + _BLOCK + row, panel)
                tile = _tile(block[row], apart, 1, panels[panel], PANEL, rank)
                for at in range(_TILE):
                    store_pair(sums, (row + at) * width + panel * PANEL, tile[2 * at], tile[2 * at + 1])
                row += _TILE if apart else 1
        for at in range(0, block.size, PANEL):
            store_pair(rotated, first * width + at, load(sums, at), load(sums, at + LANES))


@kernel
def _gram(factors: Floats, rank: int, sums: Floats) -> None:
    width = factors.shape[1]
    for first in range(0, len(factors), _BLOCK):
        count = min(_BLOCK, len(factors) - first)
        upcoming = (first + _BLOCK) * width  # Each tile fetches its share of the next block.
        for column in range(0, rank, PANEL):
            for row in range(column, rank, _TILE):
                for _ in range(0, _BLOCK * _TILE * 2 // (width // PANEL + 1), _LINE):
                    prefetch(factors, upcoming)
                    upcoming += _LINE
                tile = _tile(factors[first, row:], 1, width, factors[first, column:], width, count)
                for at in range(2 * _TILE):
                    place = (row + at // 2) * width + column + at % 2 * LANES
                    store(sums, place, load(sums, place) + tile[at])


@part
def _prefetch_tile(matrix: Array, first: int, panel: int) -> None:
    for row in range(first, first + _TILE):
        for at in range(panel * PANEL, min((panel + 1) * PANEL, matrix.shape[1]), _LINE):
            prefetch(matrix, row * matrix.shape[1] + at)


@emits(_SUMS, ARRAY, types.int64, types.int64, ARRAY, types.int64, types.int64)
def _tile(
    builder: Builder,
    left: Value,
    apart: Value,
    left_step: Value,
    right: Value,
    right_step: Value,
    steps: Value,
) -> Value:
    """`_TILE` rows by one panel of a product, as two vectors a row. The left side's rows are `apart`."""
    sums = [cgutils.alloca_once_value(builder, ir.Constant(FLOATS, None)) for _ in range(2 * _TILE)]
    with llvm.counting(builder, steps) as (step, _):
        panel = builder.gep(right.data, [builder.mul(step, right_step)])
        halves = [llvm.read(builder, panel, I64(at), FLOATS) for at in (0, LANES)]
        column = builder.gep(left.data, [builder.mul(step, left_step)])
        for row in range(_TILE):
            own = llvm.broadcast(
                builder, llvm.read(builder, column, builder.mul(I64(row), apart), F32), LANES
            )
            for half, total in zip(halves, sums[2 * row : 2 * row + 2], strict=True):
                builder.store(multiply_add(builder, own, half, builder.load(total)), total)
    return cgutils.pack_array(builder, [builder.load(total) for total in sums])
