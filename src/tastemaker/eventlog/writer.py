"""Adding events to the log, in the same commit as the positions that they were read up to."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date, timedelta
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from tastemaker.disk import replace_file, sync
from tastemaker.eventlog.event import DAY, now
from tastemaker.eventlog.journal import Manifest

if TYPE_CHECKING:
    from tastemaker.eventlog.log import EventLog

_DEAD_LETTERS = "dead-letters"
_REPETITIVE = ["action", "arm", "phase"]


class Overtaken(Exception):
    """Another process has stored these messages already. Read on from the log's positions."""


class Writer:
    """The log's only writer for the moment. Get one from `writing`."""

    def __init__(self, log: "EventLog", manifest: Manifest) -> None:
        self._log = log
        self._manifest = manifest

    @property
    def reach(self) -> int:
        return self._manifest.reach

    def expect(self, positions: Mapping[str, int]) -> None:
        """Fences off a consumer that lost its partition without noticing."""
        if any(self._manifest.positions.get(source, 0) != at for source, at in positions.items()):
            raise Overtaken

    def append(self, events: pa.Table, positions: Mapping[str, int]) -> int:
        """Store events that do not pass through the state. Returns how many were not of erased users."""
        first = max(self._manifest.last_arrival + 1, now())
        self._manifest.last_arrival = first + len(events) - 1
        return self._commit(events.set_column(0, "arrival", [first + np.arange(len(events))]), positions)

    def append_from_state(self, events: pa.Table, positions: Mapping[str, int], reach: int) -> None:
        """Store the state's events from the log's reach up to a new one. They keep their arrival numbers."""
        self._manifest.reach = reach
        self._manifest.last_arrival = max(self._manifest.last_arrival, self.reach)
        self._commit(events, positions)

    def _commit(self, events: pa.Table, positions: Mapping[str, int]) -> int:
        import pyarrow.compute as pc
        import pyarrow.parquet as pq

        if erased := self._log.erased():
            events = events.filter(pc.invert(pc.is_in(events["user_id"], pa.array(erased))))
        self._manifest.positions.update(positions)
        with self._log.journal.staging("appending") as staging:
            files = []
            for day, rows in _by_day(events):
                files.append(staging / f"{day}.0")
                pq.write_table(rows, files[-1], use_dictionary=_REPETITIVE, write_statistics=["timestamp"])
            self._log.journal.commit(self._manifest, add=files)
        return len(events)

    def set_aside(self, letters: Sequence[Mapping[str, str]]) -> dict[str, int]:
        """Write dead letters. They stay only if the returned position is committed."""
        if not letters:
            return {}
        with self._log.dead_letters.open("ab") as file:
            file.truncate(min(file.tell(), self._manifest.positions.get(_DEAD_LETTERS, 0)))
            file.writelines(json.dumps(letter).encode() + b"\n" for letter in letters)
        sync(self._log.dead_letters)
        return {_DEAD_LETTERS: self._log.dead_letters.stat().st_size}

    def purge_dead_letters(self, users: Sequence[str]) -> None:
        """These cannot be parsed, so any that has such an id straight after `user_id` goes."""
        if self._log.dead_letters.exists():
            spellings = {spelling for user in users for spelling in (user, json.dumps(user)[1:-1])}
            named = re.compile(rf"user_id[\\\"':=\s]+({'|'.join(map(re.escape, spellings))})(?![\w-])")
            lines = self._log.dead_letters.read_bytes().splitlines(keepends=True)
            whole = (line for line in lines if line.endswith(b"\n"))
            kept = b"".join(line for line in whole if not named.search(json.loads(line)["message"]))
            replace_file(self._log.dead_letters, kept)
            self._manifest.positions[_DEAD_LETTERS] = len(kept)
        self._log.journal.commit(self._manifest)


@contextmanager
def writing(log: "EventLog") -> Iterator[Writer]:
    with log.journal.writing() as manifest:
        yield Writer(log, manifest)


def _by_day(events: pa.Table) -> Iterator[tuple[date, pa.Table]]:
    days = events["timestamp"].cast(pa.int64()).to_numpy() // DAY
    if (np.diff(days) < 0).any():
        order = np.argsort(days, kind="stable")
        events, days = events.take(order), days[order]
    for day, start, count in zip(*np.unique(days, return_index=True, return_counts=True), strict=True):
        yield date(1970, 1, 1) + timedelta(int(day)), events.slice(start, count)
