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

LANES = SIMD.float_lanes
FLOATS = ir.VectorType(F32, LANES)
_FUSABLE = ("contract",)


class _VectorType(types.Type):
    pass


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, FLOATS)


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
    return llvm.read(builder, array.data, at, FLOATS)


@emits(types.void, ARRAY, types.int64, VECTOR)
def store(builder: Builder, array: Value, at: Value, vector: Value) -> None:
    llvm.write(builder, array.data, at, vector)


@emits(types.void, ARRAY, types.int64)
def prefetch(builder: Builder, array: Value, at: Value) -> None:
    """Start loading the cache line at a place, which may be past the end."""
    llvm.prefetch(builder, builder.gep(array.data, [at]))


@emits(VECTOR, types.float32)
def splat(builder: Builder, scalar: Value) -> Value:
    return llvm.broadcast(builder, scalar, LANES)


@emits(types.float32, VECTOR)
def lane_sum(builder: Builder, vector: Value) -> Value:
    name = f"llvm.vector.reduce.fadd.v{LANES}f32"
    return llvm.call(builder, name, F32, F32(-0.0), vector, fastmath=("reassoc",))


@emits(VECTOR, VECTOR, types.int32)
def first_lanes(builder: Builder, vector: Value, count: Value) -> Value:
    """The vector, with zero in every later lane."""
    numbers = ir.Constant(ir.VectorType(I32, LANES), list(range(LANES)))
    wanted = builder.icmp_signed("<", numbers, llvm.broadcast(builder, count, LANES))
    return builder.select(wanted, vector, ir.Constant(FLOATS, None))


@emits(types.uint64, VECTOR, VECTOR)
def lanes_at_least(builder: Builder, vector: Value, floor: Value) -> Value:
    """One bit for each lane that reaches the floor."""
    return builder.zext(builder.bitcast(builder.fcmp_ordered(">=", vector, floor), ir.IntType(LANES)), I64)


@emits(types.int64, types.uint64)
def lowest_bit(builder: Builder, bits: Value) -> Value:
    return builder.cttz(bits, cgutils.true_bit)


def multiply_add(builder: Builder, left: Value, right: Value, addend: Value) -> Value:
    return builder.fadd(builder.fmul(left, right, flags=_FUSABLE), addend, flags=_FUSABLE)
