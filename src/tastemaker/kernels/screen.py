"""Multiply quantised users by a block of quantised items, and mark the items that reach each user's cut.

Items are unsigned bytes, offset by `ITEM_OFFSET`, and users are signed bytes. A user's running sum starts
from a bias that cancels the offset. Sums may wrap on the way, as only their final value has to fit.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from tastemaker.kernels import llvm
from tastemaker.kernels.cpu import SIMD
from tastemaker.kernels.llvm import ARRAY, I8, I32, I64, Builder, Value, emits

BLOCK = 256
"""Items that share one scale and one error bound."""
ITEM_OFFSET = 128

_SUM = ir.IntType(SIMD.sum_bits)
_SUMS = ir.VectorType(_SUM, SIMD.sum_lanes)
_BYTES = ir.VectorType(I8, SIMD.sum_lanes * SIMD.depth)


def _screen_for(n_users: int) -> Callable[..., Any]:
    @emits(types.void, ARRAY, ARRAY, ARRAY, ARRAY, ARRAY, types.int64, ARRAY)
    def screen(
        builder: Builder,
        block: Value,
        codes: Value,
        biases: Value,
        cuts: Value,
        users: Value,
        first: Value,
        hits: Value,
    ) -> None:
        """Set one bit an item in `hits[user]`, for some users from `users[first:]`.

        `block` is laid out as [tile][step][item][depth]. `codes[user, step]` holds the step's factors,
        repeated to fill 32 bits, which every CPU broadcasts as it loads.
        """
        numbers = [llvm.read_index(builder, users, builder.add(first, I64(at))) for at in range(n_users)]
        code_rows = [llvm.row_of(builder, codes, user) for user in numbers]
        steps = llvm.width_of(builder, codes)

        def each_lane(array: Value, user: Value) -> Value:
            return llvm.broadcast(builder, llvm.read(builder, array.data, user, _SUM), SIMD.sum_lanes)

        with llvm.counting(builder, I64(BLOCK), SIMD.tile_items) as (item, _):
            tile = builder.gep(block.data, [builder.mul(item, steps)])
            sums = [
                [
                    cgutils.alloca_once_value(builder, each_lane(biases, user))
                    for _ in range(SIMD.tile_registers)
                ]
                for user in numbers
            ]
            with llvm.counting(builder, steps) as (step, _):
                _accumulate(builder, tile, code_rows, step, sums)
            for user, own in zip(numbers, sums, strict=True):
                cut = each_lane(cuts, user)
                reached = _joined(
                    builder, [builder.icmp_signed(">", builder.load(total), cut) for total in own]
                )
                marks = builder.bitcast(llvm.row_of(builder, hits, user), I8.as_pointer())
                bits = builder.bitcast(reached, ir.IntType(SIMD.tile_items))
                llvm.write(
                    builder, builder.gep(marks, [builder.lshr(item, I64(3))], source_etype=I8), I64(0), bits
                )

    return screen


screen_tile = _screen_for(SIMD.tile_users)
screen_one = _screen_for(1)


def _accumulate(
    builder: Builder, tile: Value, code_rows: list[Value], step: Value, sums: list[Value]
) -> None:
    lanes = builder.gep(tile, [builder.mul(step, I64(SIMD.tile_items))])
    items = [llvm.read(builder, lanes, I64(at), _BYTES) for at in range(0, SIMD.tile_items, SIMD.sum_lanes)]
    for code_row, own in zip(code_rows, sums, strict=True):
        code = llvm.read(builder, code_row, step, I32)
        user = builder.bitcast(llvm.broadcast(builder, code, _BYTES.count // 4), _BYTES)
        for item, total in zip(items, own, strict=True):
            builder.store(_multiply_add(builder, builder.load(total), item, user), total)


def _multiply_add(builder: Builder, total: Value, items: Value, user: Value) -> Value:
    """Add to each lane the dot product of its bytes."""
    if SIMD.instruction and SIMD.sum_bits == 32:
        return llvm.call(builder, SIMD.instruction, _SUMS, total, items, user)
    if SIMD.instruction:
        return builder.add(total, llvm.call(builder, SIMD.instruction, _SUMS, items, user))
    items, user = builder.bitcast(items, _SUMS), builder.bitcast(user, _SUMS)
    top = _SUMS([SIMD.sum_bits - 8] * SIMD.sum_lanes)
    for shift in range(0, SIMD.sum_bits, 8):
        up = _SUMS([shift] * SIMD.sum_lanes)
        product = builder.mul(
            builder.lshr(builder.shl(items, up), top), builder.ashr(builder.shl(user, up), top)
        )
        total = builder.add(total, product)
    return total


def _joined(builder: Builder, vectors: list[Value]) -> Value:
    def join(left: Value, right: Value) -> Value:
        return llvm.shuffle(builder, left, right, range(2 * left.type.count))

    half = len(vectors) // 2
    return join(_joined(builder, vectors[:half]), _joined(builder, vectors[half:])) if half else vectors[0]
