"""What has happened since the last training, shared by every server worker and ingest process.

Events reach the log in the order of their arrival, so one number, a snapshot's `reach`, splits them into
those that a model has seen and those that it has not.
"""

import json
import logging
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tastemaker.eventlog.event import Event, Row, now, to_table
from tastemaker.eventlog.log import EventLog
from tastemaker.eventlog.writer import Writer, writing
from tastemaker.state.backend import Backend, Entry, Receipt, StateUnavailable
from tastemaker.state.items import ItemChanges, encode_changes, encode_only
from tastemaker.state.settings import StateSettings

logger = logging.getLogger(__name__)

CHUNK = 10_000
"""The most events to handle in one call to the back end, which serves nobody else meanwhile."""

_compact = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class UserState(NamedTuple):
    events: list[Row]
    """Oldest first. `eventlog.event.to_table` gives them the log's columns."""
    erased: bool
    """If so, the model's row for this user must not be used either."""
    items_revision: int
    """Call `State.items` only when this differs from the revision in hand."""


class State:
    """Safe to share between threads. Any method may raise `StateUnavailable`."""

    def __init__(self, backend: Backend, log: EventLog, settings: StateSettings) -> None:
        self._backend, self._log, self._settings = backend, log, settings
        self._flushed = log.journal.read().reach
        self._items = ItemChanges()
        self._warned = False

    def check(self) -> None:
        """Raise unless the state can be reached and would keep what it is given."""
        self._backend.check()

    def append(self, events: Iterable[Event]) -> Receipt:
        """Store all of the events or none. They are durable, and every worker sees them, on return."""
        received = now()
        return self._append([event.row(received) for event in events])

    def user(self, user_id: str | int, after: int) -> UserState:
        """All that a request needs, in one round trip. `after` is the reach that the model was trained to."""
        revision, erased, rows = self._backend.user(str(user_id), after, self._settings.max_user_events)
        return UserState(_decode(rows[::-1]) if rows else [], erased, revision)

    def items(self) -> ItemChanges:
        """Fetches only what changed since the last call, and returns the same object if nothing did."""
        known = self._items
        revision, changes = self._backend.items(known.revision)
        if revision < known.revision:  # The state was lost or restored.
            known = self._items = ItemChanges()
            revision, changes = self._backend.items(0)
        if revision != known.revision:
            known = self._items = known.updated(revision, changes)
        return known

    def update_items(self, changes: Mapping[str, Mapping[str, Any]]) -> None:
        """Set `available` or any attribute of each item, as in {"42": {"available": False, "price": 9}}."""
        self._backend.put_items(encode_changes(changes))

    def set_available(self, only: Iterable[str | int] | None) -> None:
        """Make exactly these items available. None forgets every change of availability."""
        self._backend.put_items(encode_only(only))

    def erase(self, *user_ids: str | int, wait: bool = True) -> None:
        """Remove users from the state and the log for good. Without `wait`, `maintain` rewrites the log."""
        for user_id in user_ids:
            self._backend.erase(str(user_id))
        self._log.erase(map(str, user_ids), wait)

    def erased(self) -> set[str]:
        return self._backend.erased()

    def flush(self) -> None:
        """Copy new events to the log. Any number of processes may call this at any time."""
        if self._backend.events(self._flushed, 1):
            with writing(self._log) as writer:
                self.flush_to(writer)

    def maintain(self, oldest_reach: int) -> None:
        """Flush, trim and tidy the log; call it every minute or so.

        `oldest_reach` is the least reach among the retained models, or 0 if that is not known.
        """
        self.flush()
        recent = now() - int(self._settings.retry_hours * 3600e6)
        self._trim(min(oldest_reach, recent), keep=0)
        for user_id in set(self._log.erased()) - self.erased():  # The state was lost or replaced.
            self._backend.erase(user_id)
        self._log.tidy()

    def close(self) -> None:
        self._backend.close()

    def flush_to(self, writer: Writer) -> None:
        """For a caller that is writing to the log already."""
        marked, bookmark = self._backend.bookmark()
        self._flushed = writer.reach
        more = True
        while more and (rows := _decode(self._backend.events(writer.reach, CHUNK))):
            more = len(rows) == CHUNK
            reach = rows[-1].arrival if more else max(rows[-1].arrival, marked)  # That row may be erased.
            positions = json.loads(bookmark) if writer.reach < marked <= reach else {}
            writer.append_from_state(to_table(rows), positions, reach)
            self._flushed = reach
        if self._trim(self._flushed, keep=self._settings.max_events) and not self._warned:
            self._warned = True
            logger.warning(
                "The oldest events are leaving live histories. Retrain, or raise state.max_events."
            )

    def feed(self, writer: Writer, rows: Sequence[Row], positions: Mapping[str, int]) -> Receipt:
        """Store ingested rows here and in the log. Call `flush_to` before checking their positions.

        The positions are stored with the rows, so whoever flushes the rows after a crash commits both.
        """
        receipt = self._append(rows, json.dumps(positions))
        self.flush_to(writer)
        if not receipt.accepted:
            writer.append(to_table([]), positions)
        return receipt

    def _append(self, rows: Sequence[Row], bookmark: str = "") -> Receipt:
        entries = [Entry(row.user_id, _key(row), _compact(row[1:])[1:]) for row in rows]
        receipt = self._backend.append(entries, self._flushed, 2 * self._settings.max_events, bookmark)
        if receipt is None:
            raise StateUnavailable(
                f"The state is full, because its events are not reaching {self._log.folder}. "
                "Check that folder's disk, or raise state.max_events."
            )
        return receipt

    def _trim(self, through: int, keep: int) -> int:
        """Never what the log has yet to take."""
        total = 0
        while count := self._backend.trim(min(through, self._flushed), keep, CHUNK):
            total += count
        return total


def open_state(settings: StateSettings, model_folder: Path, log: EventLog) -> State:
    """Connects on first use, so a server can start while Redis is down."""
    url = settings.url.get_secret_value() if settings.url else f"sqlite:///{model_folder / 'state.sqlite'}"
    if url.startswith("sqlite:///"):
        from tastemaker.state.sqlite import SqliteBackend

        return State(SqliteBackend(Path(url.removeprefix("sqlite:///"))), log, settings)
    from tastemaker.state.redis import RedisBackend

    return State(RedisBackend(url, settings), log, settings)


def _key(row: Row) -> str | None:
    """As in training, an order's id may stand on each of its items. redis.py builds the same key."""
    return row.event_id and "\n".join([row.event_id, row.user_id, row.item_id, row.action])


def _decode(rows: Sequence[str]) -> list[Row]:
    return list(map(Row._make, json.loads(f"[{','.join(rows)}]")))
