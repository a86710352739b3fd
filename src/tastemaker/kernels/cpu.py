"""The vector instructions that kernels may use, chosen once for the process."""

import os
from dataclasses import dataclass, replace

from numba.core import codegen, config

from tastemaker.errors import UserError


@dataclass(frozen=True)
class Simd:
    """All that differs between CPUs. The kernels' logic is the same for each."""

    name: str
    needs: frozenset[str]
    float_lanes: int
    instruction: str | None
    """The LLVM intrinsic that multiplies unsigned by signed bytes, or None for plain vector arithmetic."""
    sum_bits: int
    """Width of each item's running sum in the integer screen."""
    sum_lanes: int
    tile_users: int
    tile_registers: int
    user_peak: int
    """The largest quantised user value. AVX2 saturates above 64."""

    @property
    def depth(self) -> int:
        """Factors that one multiplication consumes."""
        return self.sum_bits // 8

    @property
    def tile_items(self) -> int:
        return self.tile_registers * self.sum_lanes


_VNNI = Simd(
    name="avx512-vnni",
    needs=frozenset({"+avx512f", "+avx512bw", "+avx512vnni"}),
    float_lanes=16,
    instruction="llvm.x86.avx512.vpdpbusd.512",
    sum_bits=32,
    sum_lanes=16,
    tile_users=6,
    tile_registers=4,
    user_peak=127,
)
_AVX2 = Simd(
    name="avx2",
    needs=frozenset({"+avx2"}),
    float_lanes=8,
    instruction="llvm.x86.avx2.pmadd.ub.sw",
    sum_bits=16,
    sum_lanes=16,
    tile_users=6,
    tile_registers=2,
    user_peak=64,
)
_PORTABLE = replace(_AVX2, name="portable", needs=frozenset(), instruction=None, sum_lanes=8, tile_users=4)
# Lets a CPU without AVX-512 test that path's layout and bounds.
_EMULATED = replace(_VNNI, name="avx512-emulated", needs=frozenset(), instruction=None)


def available() -> dict[str, Simd]:
    """The paths that Numba's target can run, fastest first."""
    features = config.CPU_FEATURES if config.CPU_FEATURES is not None else codegen.get_host_cpu_features()
    offered = set(features.split(","))
    return {simd.name: simd for simd in (_VNNI, _AVX2, _PORTABLE, _EMULATED) if simd.needs <= offered}


def _choose() -> Simd:
    paths = available()
    name = os.environ.get("TASTEMAKER_SIMD") or next(iter(paths))
    if name not in paths:
        raise UserError(f"TASTEMAKER_SIMD is '{name}', but this CPU runs only: {', '.join(paths)}.")
    return paths[name]


SIMD = _choose()
