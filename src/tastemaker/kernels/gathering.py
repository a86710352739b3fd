"""Products with a few scattered rows of a matrix.

A matrix is float32, or halved: each uint32 then holds the top 16 bits of two floats that are `LANES` apart.
Scattered rows cost more to fetch than to multiply, and halved ones are half the bytes.
"""

from llvmlite import ir
from numba.core import cgutils, types

from tastemaker.kernels import llvm
from tastemaker.kernels.llvm import ARRAY, F32, I32, I64, Builder, Value, emits
from tastemaker.kernels.memory import CACHE_LINE
from tastemaker.kernels.vectors import FLOATS, LANES, VECTOR, multiply_add

GROUP = 8
"""Rows that are taken at once: `rows[at:at + GROUP]`."""

_WORDS = ir.VectorType(I32, LANES)


@emits(VECTOR, ARRAY, ARRAY, types.int64, ARRAY)
def row_dots(builder: Builder, matrix: Value, rows: Value, at: Value, vector: Value) -> Value:
    """The group's products with `vector`, each summed in the same order, in the first lanes."""
    return _dots(builder, matrix, _group_starts(builder, matrix, rows, at), [vector.data] * GROUP)


@emits(VECTOR, ARRAY, ARRAY, types.int64, ARRAY, ARRAY)
def pair_dots(
    builder: Builder, matrix: Value, rows: Value, at: Value, other: Value, partners: Value
) -> Value:
    """Like `row_dots`, with a row of `other` for each."""
    starts = _group_starts(builder, matrix, rows, at)
    return _dots(builder, matrix, starts, _group_starts(builder, other, partners, at))


@emits(types.void, ARRAY, ARRAY, types.int64, VECTOR, ARRAY)
def add_rows(builder: Builder, matrix: Value, rows: Value, at: Value, weights: Value, total: Value) -> None:
    """Add the group's rows to `total`, each times its lane of `weights`."""
    starts = _group_starts(builder, matrix, rows, at)
    spread = [llvm.shuffle(builder, weights, weights, [row] * LANES) for row in range(GROUP)]
    with llvm.counting(builder, llvm.width_of(builder, matrix), LANES) as (word, _):
        for part, column in enumerate(_columns(builder, matrix, word)):
            # Adding to the total last lets the next group start before this one ends.
            running = ir.Constant(FLOATS, [-0.0] * LANES)
            for start, weight in zip(starts, spread, strict=True):
                running = multiply_add(builder, _read(builder, start, word)[part], weight, running)
            before = llvm.read(builder, total.data, column, FLOATS)
            llvm.write(builder, total.data, column, builder.fadd(before, running))


@emits(types.void, ARRAY, ARRAY, types.int64)
def prefetch_rows(builder: Builder, matrix: Value, rows: Value, at: Value) -> None:
    starts = _group_starts(builder, matrix, rows, at)
    with llvm.counting(builder, llvm.width_of(builder, matrix), CACHE_LINE // 4) as (word, _):
        for start in starts:
            llvm.prefetch(builder, builder.gep(start, [word]))


@emits(types.void, ARRAY, types.int64, VECTOR, VECTOR)
def store_pair(builder: Builder, matrix: Value, at: Value, first: Value, second: Value) -> None:
    """Write two vectors, from float number `at` of either kind of matrix."""
    if not _is_halved(matrix.data):
        llvm.write(builder, matrix.data, at, first)
        llvm.write(builder, matrix.data, builder.add(at, I64(LANES)), second)
        return
    low, high = (builder.add(builder.bitcast(own, _WORDS), _each(0x8000)) for own in (first, second))
    words = builder.or_(builder.lshr(low, _each(16)), builder.and_(high, _each(-0x10000)))
    llvm.write(builder, matrix.data, builder.lshr(at, I64(1)), words)


def _dots(builder: Builder, matrix: Value, starts: list[Value], vectors: list[Value]) -> Value:
    sums = [cgutils.alloca_once_value(builder, ir.Constant(FLOATS, None)) for _ in starts]
    with llvm.counting(builder, llvm.width_of(builder, matrix), LANES) as (word, _):
        for start, vector, total in zip(starts, vectors, sums, strict=True):
            for own, column in zip(_read(builder, start, word), _columns(builder, matrix, word), strict=True):
                partner = llvm.read(builder, vector, column, FLOATS)
                builder.store(multiply_add(builder, own, partner, builder.load(total)), total)
    return _sum_each(builder, [builder.load(total) for total in sums])


def _is_halved(pointer: Value) -> bool:
    return bool(pointer.type.pointee != F32)


def _each(number: int) -> Value:
    return ir.Constant(_WORDS, [number] * LANES)


def _columns(builder: Builder, matrix: Value, word: Value) -> list[Value]:
    """Where each of `_read`'s vectors belongs in a row of floats."""
    if not _is_halved(matrix.data):
        return [word]
    return [builder.add(builder.add(word, word), I64(offset)) for offset in (0, LANES)]


def _read(builder: Builder, start: Value, word: Value) -> list[Value]:
    if not _is_halved(start):
        return [llvm.read(builder, start, word, FLOATS)]
    words = llvm.read(builder, start, word, _WORDS)
    halves = builder.shl(words, _each(16)), builder.and_(words, _each(-0x10000))
    return [builder.bitcast(half, FLOATS) for half in halves]


def _group_starts(builder: Builder, matrix: Value, rows: Value, at: Value) -> list[Value]:
    numbers = [llvm.read_index(builder, rows, builder.add(at, I64(row))) for row in range(GROUP)]
    return [llvm.row_of(builder, matrix, number) for number in numbers]


def _sum_each(builder: Builder, vectors: list[Value]) -> Value:
    """The lane sums of eight vectors, in shuffles that x86 finds cheap."""

    def fold(left: Value, right: Value, pattern: list[int], apart: int) -> Value:
        lanes = [first + lane for first in range(0, LANES, len(pattern)) for lane in pattern]
        picks = (llvm.shuffle(builder, left, right, [lane + by for lane in lanes]) for by in (0, apart))
        return builder.fadd(*picks)

    for pattern, apart in (
        ([0, LANES, 1, LANES + 1], 2),
        ([0, 1, LANES, LANES + 1], 2),
        ([*range(4), *range(LANES, LANES + 4)], 4),
    ):
        vectors = [fold(vectors[at], vectors[at + 1], pattern, apart) for at in range(0, len(vectors), 2)]
    return fold(vectors[0], vectors[0], [*range(LANES)], GROUP) if LANES > GROUP else vectors[0]
