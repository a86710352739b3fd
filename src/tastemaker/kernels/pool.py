"""Run small tasks on one thread pool.

Callers cut work into tasks of a fixed size and get the results in order, so nothing depends on the number
of threads. Between tasks the calling thread is free to draw progress and to notice Ctrl-C.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import pairwise
from typing import TypeVar

import numpy as np

from tastemaker.arrays import Array
from tastemaker.progress import stage
from tastemaker.resources import thread_count

Result = TypeVar("Result")


def even_spans(length: int, size: int) -> list[slice]:
    return [slice(first, min(first + size, length)) for first in range(0, length, size)]


def weighted_spans(work_before: Array, size: int) -> list[slice]:
    """Spans of rows with about `size` work each, given the total work before each row and after the last."""
    if work_before[-1] <= size:
        return [slice(0, len(work_before) - 1)]
    cuts = np.searchsorted(work_before, np.arange(0, work_before[-1], size))
    return [slice(*pair) for pair in pairwise(np.unique([0, *cuts, len(work_before) - 1]).tolist())]


def results(task: Callable[[slice], Result], spans: Sequence[slice]) -> Iterator[Result]:
    """Each span's result, in order, computing only a few ahead of the consumer."""
    if len(spans) <= 1 or getattr(_worker, "busy", False) or (threads := thread_count()) == 1:
        yield from map(task, spans)
        return
    pending: deque[Future[Result]] = deque()
    try:
        for span in spans:
            pending.append(_pool(threads).submit(task, span))
            if len(pending) > 4 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        wait([future for future in pending if not future.cancel()])


def run(task: Callable[[slice], object], spans: Sequence[slice], title: str | None = None) -> None:
    """Run tasks for their effect, as a stage of the job if there is a title."""
    with ExitStack() as stack:
        advance = stack.enter_context(stage(title, len(spans))) if title else lambda done: None
        for _ in results(task, spans):
            advance(1)


_worker = threading.local()


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, "tastemaker", initializer=lambda: setattr(_worker, "busy", True))


class _BlasLimit:
    """BLAS's thread count is global, so overlapping callers share one limit and the last one restores it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.limit = ExitStack()


_blas = _BlasLimit()


@contextmanager
def serial_blas() -> Iterator[None]:
    from threadpoolctl import threadpool_limits

    with _blas.lock:
        if not _blas.holders:
            _blas.limit.enter_context(threadpool_limits(1, "blas"))
        _blas.holders += 1
    try:
        yield
    finally:
        with _blas.lock:
            _blas.holders -= 1
            if not _blas.holders:
                _blas.limit.close()


def _forget_parent_threads() -> None:
    _pool.cache_clear()
    _blas.lock = threading.Lock()


os.register_at_fork(after_in_child=_forget_parent_threads)
