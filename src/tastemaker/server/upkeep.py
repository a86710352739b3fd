"""What each worker does beside answering: follow new versions, and move events to the log."""

import logging
import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event, Thread

from tastemaker.errors import UserError
from tastemaker.eventlog.event import to_table
from tastemaker.eventlog.log import open_log
from tastemaker.eventlog.writer import writing
from tastemaker.jobs.arms import running_arms
from tastemaker.jobs.shared_state import oldest_reach
from tastemaker.server.service import Service
from tastemaker.settings import Settings
from tastemaker.store.folder import ModelFolder

logger = logging.getLogger("uvicorn.error")

_WATCH_SECONDS = 0.1
_FLUSH_SECONDS = 2
_TIDY_SECONDS = 60


class Upkeep:
    def __init__(self, service: Service, read_settings: Callable[[], Settings]) -> None:
        self._service, self._read_settings = service, read_settings
        settings = service.edition.settings
        self._log = open_log(settings.eventlog, settings.store.path)
        self._failed: dict[Path, str | None] = {}
        self._stop = Event()

    @contextmanager
    def running(self) -> Iterator[None]:
        chores = {
            self._follow_versions: _WATCH_SECONDS,
            self._flush: _FLUSH_SECONDS,
            self._tidy: _TIDY_SECONDS,
        }
        threads = [Thread(target=self._repeat, args=chore, daemon=True) for chore in chores.items()]
        Thread(target=_end_with_parent, daemon=True).start()
        _attempt(self._service.state.check)
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self._stop.set()
            for thread in threads:
                thread.join()
            _attempt(self._flush)
            self._service.state.close()

    def _repeat(self, chore: Callable[[], None], seconds: float) -> None:
        complaint = None
        while not self._stop.wait(seconds):
            complaint = _attempt(chore, complaint)

    def _follow_versions(self) -> None:
        edition = self._service.edition
        models = {edition.settings.store.path: edition.main}
        models |= {
            arm.folder: edition.arms[name]
            for name, arm in running_arms(edition.settings).items()
            if arm.folder
        }
        current = {folder: ModelFolder(folder).current() for folder in models}
        if current in (
            {folder: model.stock.trained.version for folder, model in models.items()},
            self._failed,
        ):
            return
        try:
            self._service.load(self._read_settings())
        except Exception:
            self._failed = current
            self._service.metrics.failed_swaps.inc()
            logger.warning("Version %s keeps serving.", edition.main.stock.trained.version)
            raise
        self._failed = {}
        logger.info("Serving version %s.", self._service.edition.main.stock.trained.version)

    def _flush(self) -> None:
        waiting = self._service.exposures
        if rows := [waiting.popleft() for _ in range(len(waiting))]:
            try:
                with writing(self._log) as writer:
                    writer.append(to_table(rows), {})
            except OSError:
                waiting.extendleft(reversed(rows))
                raise
        self._service.state.flush()

    def _tidy(self) -> None:
        edition = self._service.edition
        serving = (model.reach for model in (edition.main, *edition.arms.values()))
        self._service.state.maintain(min(oldest_reach(edition.settings), *serving))


def _attempt(chore: Callable[[], None], last_complaint: str | None = None) -> str | None:
    """A failed chore is tried again at its next turn, and logged only when the reason changes."""
    try:
        chore()
    except Exception as error:
        if str(error) != last_complaint:
            logger.warning("%s", error, exc_info=not isinstance(error, UserError | OSError))
        return str(error)
    return None


def _end_with_parent() -> None:
    """A worker that outlived a killed supervisor would keep the port from its successor."""
    if supervisor := multiprocessing.parent_process():
        supervisor.join()
        os.kill(os.getpid(), signal.SIGTERM)
