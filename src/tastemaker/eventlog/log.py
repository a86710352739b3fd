"""The event log: Parquet files in one folder a day, shared by any number of writers and readers."""

import fcntl
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

from tastemaker.disk import replace_file
from tastemaker.eventlog.journal import Journal
from tastemaker.eventlog.settings import EventLogSettings


@dataclass(frozen=True)
class Snapshot:
    files: list[Path]
    reach: int
    """Store this with the model: the state's events after it are the ones that the model has not seen."""
    erased: frozenset[str]
    """Users to leave out, whichever source their events come from."""


class EventLog:
    """Nothing is created on disk until something is written."""

    def __init__(self, folder: Path, retention_days: int | None = None) -> None:
        self.folder = folder
        self.retention_days = retention_days
        self.journal = Journal(folder)
        self.dead_letters = folder / "_dead_letters.jsonl"
        self._erased = folder / "_erased.json"

    def positions(self) -> Mapping[str, int]:
        return self.journal.read().positions

    def erased(self) -> list[str]:
        """In the order of their erasure."""
        return json.loads(self._erased.read_bytes()) if self._erased.exists() else []

    @contextmanager
    def snapshot(self, first: date = date.min, last: date = date.max) -> Iterator[Snapshot]:
        """The files of these days, both included. None of them changes or goes until the block ends."""
        if not self.folder.exists():
            yield Snapshot([], 0, frozenset())
            return
        with self.journal.lock("readers", fcntl.LOCK_SH):
            with self.journal.writing() as manifest:
                files = [file for day, files in self.days().items() if first <= day <= last for file in files]
                snapshot = Snapshot(files, manifest.reach, frozenset(self.erased()))
            yield snapshot

    def days(self) -> dict[date, list[Path]]:
        """Each day's files at this moment. To read them, take a snapshot."""
        return {
            date.fromisoformat(folder.name.removeprefix("day=")): sorted(folder.glob("*.parquet"))
            for folder in sorted(self.folder.glob("day=????-??-??"))
        }

    def erase(self, user_ids: Iterable[str], wait: bool = True) -> None:
        """Remove these users' rows, and refuse their events from now on.

        Rows cannot go while a snapshot is held. Without `wait`, they are left to the next `tidy`.
        """
        with self.journal.writing():
            everyone = dict.fromkeys([*self.erased(), *user_ids])
            replace_file(self._erased, json.dumps(list(everyone)).encode())
        if wait:
            with self.journal.lock("readers"):
                self._purge()

    def tidy(self) -> None:
        """Finish erasures, expire old days and merge small files. Does nothing while a snapshot is held."""
        from tastemaker.eventlog.rewriting import merge, worth_merging

        with suppress(BlockingIOError), self.journal.lock("readers", fcntl.LOCK_EX | fcntl.LOCK_NB):
            self._purge()
            self._expire()
            for day, files in self.days().items():
                if small := worth_merging(files):
                    with self._replacing(small, day) as merged:
                        merge(small, merged)

    def _expire(self) -> None:
        if self.retention_days is None:
            return
        today = datetime.now(UTC).date()
        with self.journal.writing() as manifest:
            for day, files in self.days().items():
                if today - day > timedelta(self.retention_days):
                    self.journal.commit(manifest, remove=files)
                    with suppress(OSError):  # Somebody's own files stay.
                        (self.folder / f"day={day}").rmdir()

    def _purge(self) -> None:
        from tastemaker.eventlog.rewriting import copy_without, holding
        from tastemaker.eventlog.writer import Writer

        with self.journal.writing() as manifest:
            erased = self.erased()
            users = erased[manifest.purged :]
        if not users:
            return
        for day, files in self.days().items():
            for file in holding(files, users):
                with self._replacing([file], day) as copy:
                    copy_without(file, users, copy)
        with self.journal.writing() as manifest:
            manifest.purged = len(erased)
            Writer(self, manifest).purge_dead_letters(users)

    @contextmanager
    def _replacing(self, files: Sequence[Path], day: date) -> Iterator[Path]:
        """Yields where to write the files' replacement. Writers carry on meanwhile."""
        with self.journal.staging("rewriting") as staging:
            replacement = staging / f"{day}.0"
            yield replacement
            with self.journal.writing() as manifest:
                self.journal.commit(manifest, add=[replacement], remove=files)


def open_log(settings: EventLogSettings, model_folder: Path) -> EventLog:
    return EventLog(settings.path or model_folder / "events", settings.retention_days)
