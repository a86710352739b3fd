"""Reading the log and drawing charts would stall a worker, so another process does both, and seldom."""

import asyncio
import sys
import time
from contextlib import suppress

from tastemaker.eventlog.log import open_log
from tastemaker.resources import Resources, limited_to, memory_budget
from tastemaker.server.dashboard.order import Order
from tastemaker.server.service import Edition

_REST = 3
"""Figures are kept for this many times as long as they took to make."""
_MEMORY_SHARE = 0.25


class FigureCache:
    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._html, self._version, self._expires = b"", "", 0.0

    async def latest(self, edition: Edition) -> bytes:
        async with self._turn:
            version, started = repr((edition.trained, edition.phase)), time.monotonic()
            if version != self._version or started > self._expires:
                self._html, self._version = await _draw(_order_for(edition)), version
                self._expires = time.monotonic() + _REST * (time.monotonic() - started)
            return self._html


def _order_for(edition: Edition) -> Order:
    settings, experiment = edition.settings, edition.settings.experiment
    with limited_to(settings.resources):
        resources = Resources.parse({"threads": 1, "memory": int(memory_budget() * _MEMORY_SHARE)})
    if experiment:
        arms = {name: arm.model_copy(update={"settings": {}}) for name, arm in experiment.arms.items()}
        experiment = experiment.model_copy(update={"arms": arms})
    log = open_log(settings.eventlog, settings.store.path)
    return Order(folder=settings.store.path, log=log.folder, experiment=experiment, resources=resources)


async def _draw(order: Order) -> bytes:
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-m", f"{__package__}.figures", stdin=pipe, stdout=pipe
    )
    try:
        html, _ = await process.communicate(order.model_dump_json().encode())
    finally:
        with suppress(ProcessLookupError):
            process.kill()
    if process.returncode:
        raise RuntimeError(f"Drawing the dashboard's figures ended with status {process.returncode}.")
    return html
