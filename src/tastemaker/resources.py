"""How many threads and how much memory a job may use."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from math import ceil
from pathlib import Path

from pydantic import ByteSize, PositiveInt

from tastemaker.section import Section


class Resources(Section):
    threads: PositiveInt | None = None
    """Default: every CPU that this process is allowed."""
    memory: ByteSize | None = None
    """Working memory, such as "4GB". Default: half of what this process is allowed."""


_current: ContextVar[Resources | None] = ContextVar("resources", default=None)


@contextmanager
def limited_to(resources: Resources) -> Iterator[None]:
    token = _current.set(resources)
    try:
        yield
    finally:
        _current.reset(token)


def thread_count() -> int:
    if (chosen := _current.get()) and chosen.threads:
        return chosen.threads
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # A container's quota; "max" or no file means none.
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        cpus = min(cpus, ceil(int(quota) / int(period)))
    return cpus


def memory_budget() -> int:
    if (chosen := _current.get()) and chosen.memory:
        return int(chosen.memory)
    allowed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with suppress(OSError, ValueError):
        allowed = min(allowed, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return allowed // 2
