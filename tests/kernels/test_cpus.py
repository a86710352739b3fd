"""The kernels are compiled for one instruction set a process, so each other set gets a process of its own."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

from tastemaker.kernels import cpu

HERE = Path(__file__).parent


@pytest.mark.parametrize("name", [name for name in cpu.available() if name != cpu.SIMD.name])
def test_every_other_path_that_this_cpu_runs_passes_the_kernel_tests(name):
    files = [
        HERE / f"test_{kernel}.py" for kernel in ("dense_top_n", "sparse_top_n", "least_squares", "tall")
    ]
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", "not twin", *files]
    run = subprocess.run(command, env={**os.environ, "TASTEMAKER_SIMD": name}, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout[-3000:]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="compiles for x86")
@pytest.mark.parametrize(
    ("name", "features", "instruction"),
    [
        ("haswell", "+avx,+avx2,+fma", "vpmaddubsw"),
        ("cascadelake", "+avx,+avx2,+fma,+avx512f,+avx512bw,+avx512vl,+avx512vnni", "vpdpbusd"),
    ],
)
def test_each_tuned_path_compiles_to_its_instruction(name, features, instruction):
    program = """
import numba
from tastemaker.kernels import screen
lane = f"i{screen.SIMD.depth}"
@numba.njit(f"void({lane}[::1], i4[:, ::1], {lane}[::1], {lane}[::1], u4[::1], u8[:, ::1])")
def tile(block, codes, biases, cuts, users, hits):
    screen.screen_tile(block, codes, biases, cuts, users, 0, hits)
print(tile.inspect_asm(tile.signatures[0]))
"""
    target = {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features, "TASTEMAKER_SIMD": ""}
    assert instruction in subprocess.check_output(
        [sys.executable, "-c", program], env=os.environ | target, text=True
    )
