"""The kernel cache and the thread pool, in the conditions that servers and cron jobs meet."""

import multiprocessing
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from threadpoolctl import threadpool_info, threadpool_limits

import tastemaker as tm
from tastemaker.kernels import pool

SMALL_KERNEL = """
import numpy as np
from tastemaker.kernels.selection import best_in_rows
print(best_in_rows(np.array([[4, 5, 6]]), np.array([[1.0, 3.0, 2.0]]), 2).indices.tolist())
"""
MATRIX = sp.random_array((6000, 400), density=0.05, format="csr", rng=0)


def start(program=SMALL_KERNEL, **environment):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", program], env=os.environ | environment, **pipes)


def compiled(process):
    output, errors = process.communicate(timeout=300)
    assert output == "[[5, 6]]\n", errors
    return "Compiling" in errors


def test_eight_cold_processes_then_a_warm_one_then_a_truncated_cache(tmp_path):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path)}
    assert any([compiled(process) for process in [start(**cache) for _ in range(8)]])  # noqa: C419
    assert not compiled(start(**cache))
    for file in tmp_path.glob("*/*"):
        file.write_bytes(file.read_bytes()[:-40])
    assert compiled(start(**cache))
    assert not compiled(start(**cache))


def test_a_change_to_any_kernel_source_retires_the_cache(tmp_path):

    shutil.copytree(tm.__path__[0], tmp_path / "tastemaker", ignore=shutil.ignore_patterns("__pycache__"))
    environment = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONPATH": str(tmp_path)}
    assert compiled(start(**environment))
    with (tmp_path / "tastemaker/kernels/llvm.py").open("a") as source:
        source.write("# changed\n")
    assert compiled(start(**environment))


def test_without_a_home_folder_the_cache_goes_to_a_private_temporary_one(tmp_path):
    homeless = {"HOME": "/dev/null", "XDG_CACHE_HOME": "", "NUMBA_CACHE_DIR": "", "TMPDIR": str(tmp_path)}
    assert compiled(start(**homeless))
    assert not compiled(start(**homeless))
    (folder,) = tmp_path.iterdir()
    folder.chmod(0o777)  # Anyone could have planted code here.
    assert compiled(start(**homeless))


def fitted_lists(_=None):
    als = tm.ALS(factors=8, iterations=3).fit(MATRIX)
    return tm.top_n(als.user_factors, als.item_factors, 5, MATRIX).indices


def test_eight_callers_at_once_agree_and_blas_is_restored():
    expected = fitted_lists()
    with threadpool_limits(2, "blas"):
        before = threadpool_info()
        with ThreadPoolExecutor(8) as callers:
            assert all(np.array_equal(lists, expected) for lists in callers.map(fitted_lists, range(8)))
        assert threadpool_info() == before


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_fork_after_training_does_not_hang():
    expected = fitted_lists()
    with multiprocessing.get_context("fork").Pool(1) as child:
        np.testing.assert_array_equal(child.apply_async(fitted_lists).get(timeout=120), expected)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_threads_follow_the_allowed_cpus():
    program = """
import os
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
from tastemaker.resources import thread_count
print(thread_count())
"""
    assert start(program).communicate()[0] == "1\n"


def test_a_failed_task_stops_the_rest():
    started = []

    def task(span):
        started.append(threading.get_ident())
        raise KeyError(span.start)

    with pytest.raises(KeyError, match="0"):
        pool.run(task, pool.even_spans(100_000, 1))
    assert len(started) < 1000
