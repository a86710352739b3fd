"""What it takes to run the peers at their best, and to time everyone alike."""

import os
import sys
import time
from importlib.metadata import version
from pathlib import Path

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def restart_with_best_blas():
    """Some peers bundle an OpenBLAS that does not recognise newer CPUs, and it reads this as it loads."""
    flags = Path("/proc/cpuinfo").read_text()
    best = "SkylakeX" if "avx512f" in flags and os.environ.get("TASTEMAKER_SIMD") != "avx2" else "Haswell"
    if "avx2" in flags and (os.environ.get("OPENBLAS_CORETYPE") != best or "OPENBLAS_L2_SIZE" in os.environ):
        os.environ.pop("OPENBLAS_L2_SIZE", None)
        os.execve(sys.executable, sys.orig_argv, os.environ | {"OPENBLAS_CORETYPE": best})


def describe_machine(*packages):
    from threadpoolctl import threadpool_info

    from tastemaker.kernels.cpu import SIMD
    from tastemaker.resources import thread_count

    blas = {
        f"{one['internal_api']} {one['architecture']}" for one in threadpool_info() if "architecture" in one
    }
    print(f"{thread_count()} threads, {SIMD.name} kernels, BLAS: {', '.join(sorted(blas))}")
    print(", ".join(f"{package} {version(package)}" for package in packages))


def best_of(repeats, work):
    """The shortest time, and the last result."""
    times = []
    for _ in range(repeats):
        time.sleep(0.2)  # Lets the previous contestant's spinning threads go to sleep.
        started = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - started)
    return min(times), result
