"""Float32 vectors as values in kernels, in generic LLVM that lowers to any CPU.

Rows have any width that is a multiple of `LANES`, so one compilation serves every rank.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import lower_builtin, models, register_model, type_callable

from tastemaker.kernels import llvm
from tastemaker.kernels.cpu import SIMD
from tastemaker.kernels.llvm import ARRAY, F32, I32, I64, Builder, Value, emits
from tastemaker.kernels.memory import CACHE_LINE

LANES = SIMD.float_lanes
GROUP = 8
"""Rows that `row_dots` and `add_rows` take at once."""
FETCHED = GROUP // 2
"""Rows that `prefetch_rows` takes. More at once would stall on the CPU's few miss buffers."""

_FLOATS = ir.VectorType(F32, LANES)
_FUSABLE = ("contract",)


class _VectorType(types.Type):
    pass


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


VECTOR = _VectorType("Vector")


def _define_operator(operation: Callable[..., Any], instruction: str) -> None:
    type_callable(operation)(lambda _: lambda left, right: VECTOR if left == right == VECTOR else None)
    lower_builtin(operation, _VectorType, _VectorType)(
        lambda _, builder, __, operands: getattr(builder, instruction)(*operands, flags=_FUSABLE)
    )


_define_operator(operator.add, "fadd")
_define_operator(operator.iadd, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


@emits(VECTOR, ARRAY, types.int64)
def load(builder: Builder, array: Value, at: Value) -> Value:
    return llvm.read(builder, array.data, at, _FLOATS)


@emits(types.void, ARRAY, types.int64, VECTOR)
def store(builder: Builder, array: Value, at: Value, vector: Value) -> None:
    llvm.write(builder, array.data, at, vector)


@emits(VECTOR, types.float32)
def splat(builder: Builder, scalar: Value) -> Value:
    return llvm.broadcast(builder, scalar, LANES)


@emits(types.float32, VECTOR)
def lane_sum(builder: Builder, vector: Value) -> Value:
    name = f"llvm.vector.reduce.fadd.v{LANES}f32"
    return llvm.call(builder, name, F32, F32(-0.0), vector, fastmath=("reassoc",))


@emits(types.uint64, VECTOR, VECTOR)
def lanes_at_least(builder: Builder, vector: Value, floor: Value) -> Value:
    """One bit for each lane that reaches the floor."""
    return builder.zext(builder.bitcast(builder.fcmp_ordered(">=", vector, floor), ir.IntType(LANES)), I64)


@emits(types.int64, types.uint64)
def lowest_bit(builder: Builder, bits: Value) -> Value:
    return builder.cttz(bits, cgutils.true_bit)


@emits(types.void, ARRAY, ARRAY, types.int64, ARRAY, ARRAY)
def row_dots(builder: Builder, matrix: Value, rows: Value, at: Value, vector: Value, dots: Value) -> None:
    """`dots[at:at + GROUP] = matrix[rows[at:at + GROUP]] @ vector`, each summed in the same order."""
    starts = _group_starts(builder, matrix, rows, at)
    sums = [cgutils.alloca_once_value(builder, ir.Constant(_FLOATS, None)) for _ in starts]
    with llvm.counting(builder, llvm.width_of(builder, matrix), LANES) as (column, _):
        shared = llvm.read(builder, vector.data, column, _FLOATS)
        for start, total in zip(starts, sums, strict=True):
            own = llvm.read(builder, start, column, _FLOATS)
            builder.store(_multiply_add(builder, own, shared, builder.load(total)), total)
    llvm.write(builder, dots.data, at, _sum_each(builder, [builder.load(total) for total in sums]))


@emits(types.void, ARRAY, ARRAY, types.int64, ARRAY, ARRAY)
def add_rows(builder: Builder, matrix: Value, rows: Value, at: Value, weights: Value, total: Value) -> None:
    """`total += weights[at:at + GROUP] @ matrix[rows[at:at + GROUP]]`."""
    starts = _group_starts(builder, matrix, rows, at)
    scalars = [llvm.read(builder, weights.data, builder.add(at, I64(row)), F32) for row in range(GROUP)]
    spread = [llvm.broadcast(builder, scalar, LANES) for scalar in scalars]
    with llvm.counting(builder, llvm.width_of(builder, matrix), LANES) as (column, _):
        running = llvm.read(builder, total.data, column, _FLOATS)
        for start, weight in zip(starts, spread, strict=True):
            running = _multiply_add(builder, llvm.read(builder, start, column, _FLOATS), weight, running)
        llvm.write(builder, total.data, column, running)


@emits(types.void, ARRAY, ARRAY, types.int64)
def prefetch_rows(builder: Builder, matrix: Value, rows: Value, at: Value) -> None:
    """Start loading `matrix[rows[at:at + FETCHED]]` into the cache."""
    starts = _group_starts(builder, matrix, rows, at, FETCHED)
    with llvm.counting(builder, llvm.width_of(builder, matrix), CACHE_LINE // 4) as (column, _):
        for start in starts:
            line = builder.gep(start, [column])
            llvm.call(builder, "llvm.prefetch.p0", ir.VoidType(), line, I32(0), I32(3), I32(1))


def _group_starts(builder: Builder, matrix: Value, rows: Value, at: Value, count: int = GROUP) -> list[Value]:
    numbers = [llvm.read_index(builder, rows, builder.add(at, I64(row))) for row in range(count)]
    return [llvm.row_of(builder, matrix, number) for number in numbers]


def _multiply_add(builder: Builder, left: Value, right: Value, addend: Value) -> Value:
    return builder.fadd(builder.fmul(left, right, flags=_FUSABLE), addend, flags=_FUSABLE)


def _sum_each(builder: Builder, vectors: list[Value]) -> Value:
    """The lane sums of eight vectors, as one vector of eight, in shuffles that x86 finds cheap."""

    def fold(left: Value, right: Value, first: list[int], second: list[int]) -> Value:
        return builder.fadd(*(llvm.shuffle(builder, left, right, lanes) for lanes in (first, second)))

    if LANES == 16:
        vectors = [fold(vector, vector, [*range(8)], [*range(8, 16)]) for vector in vectors]
    for first, second in (
        ([0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15]),
        ([0, 1, 8, 9, 4, 5, 12, 13], [2, 3, 10, 11, 6, 7, 14, 15]),
        ([0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15]),
    ):
        vectors = [fold(vectors[at], vectors[at + 1], first, second) for at in range(0, len(vectors), 2)]
    return vectors[0]
