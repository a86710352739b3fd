"""A thin way to write Numba intrinsics, and the LLVM idioms that they share."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

Value = Any
Builder = Any

F32 = ir.FloatType()
I8, I32, I64 = (ir.IntType(bits) for bits in (8, 32, 64))
ARRAY = types.Array


def emits(returns: Any, *takes: Any) -> Callable[[Callable[..., Value]], Callable[..., Any]]:
    """Turn `emit(builder, *arguments)` into a function that kernels call.

    Numbers arrive as the types in `takes`. An `ARRAY` is contiguous, and arrives with `.data` and `.shape`.
    """

    def decorate(emit: Callable[..., Value]) -> Callable[..., Any]:
        def generate(context: Any, builder: Builder, signature: Any, arguments: Sequence[Value]) -> Value:
            unpacked = [
                context.make_array(kind)(context, builder, value) if isinstance(kind, ARRAY) else value
                for kind, value in zip(signature.args, arguments, strict=True)
            ]
            result = emit(builder, *unpacked)
            return context.get_dummy_value() if result is None else result

        def infer(_: Any, *given: Any) -> Any:
            kinds = [kind if wanted is ARRAY else wanted for wanted, kind in zip(takes, given, strict=True)]
            return returns(*kinds), generate

        infer.__name__ = emit.__name__
        infer.__signature__ = inspect.signature(emit)  # type: ignore[attr-defined]
        return intrinsic(infer)  # type: ignore[no-any-return]

    return decorate


def width_of(builder: Builder, matrix: Value) -> Value:
    return builder.extract_value(matrix.shape, 1)


def read_index(builder: Builder, indices: Value, at: Value) -> Value:
    """`indices[at]`, from an array of uint32."""
    return builder.zext(builder.load(builder.gep(indices.data, [at])), I64)


def row_of(builder: Builder, matrix: Value, row: Value) -> Value:
    return builder.gep(matrix.data, [builder.mul(row, width_of(builder, matrix))])


def read(builder: Builder, pointer: Value, at: Value, kind: Value) -> Value:
    return builder.load(builder.bitcast(builder.gep(pointer, [at]), kind.as_pointer()), align=1)


def write(builder: Builder, pointer: Value, at: Value, value: Value) -> None:
    builder.store(value, builder.bitcast(builder.gep(pointer, [at]), value.type.as_pointer()), align=1)


def shuffle(builder: Builder, left: Value, right: Value, lanes: Sequence[int]) -> Value:
    return builder.shuffle_vector(left, right, ir.Constant(ir.VectorType(I32, len(lanes)), list(lanes)))


def broadcast(builder: Builder, scalar: Value, lanes: int) -> Value:
    single = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, 1), None), scalar, I32(0))
    return shuffle(builder, single, single, [0] * lanes)


def call(builder: Builder, name: str, returns: Value, *arguments: Value, **options: Any) -> Value:
    kind = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments, **options)


def prefetch(builder: Builder, address: Value) -> None:
    line = builder.bitcast(address, I8.as_pointer())
    call(builder, "llvm.prefetch.p0", ir.VoidType(), line, I32(0), I32(3), I32(1))


def counting(builder: Builder, stop: Value, step: int = 1) -> Any:
    """A loop from zero, as a context that gives (position, turn)."""
    return cgutils.for_range_slice(builder, I64(0), stop, I64(step))
