"""State in one SQLite file, shared by the processes of one host."""

import os
import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from tastemaker.disk import locked
from tastemaker.eventlog.event import now
from tastemaker.state.backend import FORMAT_VERSION, Entry, Receipt, StateUnavailable, check_format

_SCHEMA = f"""
    PRAGMA journal_mode = WAL;
    BEGIN IMMEDIATE;
    CREATE TABLE events (arrival INTEGER PRIMARY KEY, user_id TEXT NOT NULL, key TEXT, fields TEXT);
    CREATE INDEX events_by_user ON events (user_id);
    CREATE UNIQUE INDEX events_by_key ON events (key) WHERE key IS NOT NULL;
    CREATE TABLE erased (user_id TEXT PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE items (key TEXT PRIMARY KEY, value TEXT, revision INTEGER) WITHOUT ROWID;
    CREATE INDEX items_by_revision ON items (revision);
    CREATE TABLE counters (arrival, held, revision, bookmark_arrival, bookmark);
    INSERT INTO counters VALUES (0, 0, 0, 0, '');
    PRAGMA user_version = {FORMAT_VERSION};
    COMMIT;
"""
_USER = """
    SELECT revision, EXISTS (SELECT 1 FROM erased WHERE user_id = ?1),
           EXISTS (SELECT 1 FROM events WHERE user_id = ?1 AND arrival > ?2)
    FROM counters
"""
_ROWS = "SELECT '[' || arrival || ',' || fields FROM events"


class SqliteBackend:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._connections: dict[tuple[int, int], sqlite3.Connection] = {}

    def check(self) -> None:
        self._read("SELECT 1")

    def append(self, entries: Sequence[Entry], above: int, capacity: int, bookmark: str) -> Receipt | None:
        with self._writing() as db:
            last, held = db.execute("SELECT arrival, held FROM counters").fetchone()
            if held >= capacity:
                return None
            is_erased = "SELECT 1 FROM erased WHERE user_id = ?"
            allowed = [entry for entry in entries if not db.execute(is_erased, entry[:1]).fetchone()]
            first = max(last + 1, above + 1, now())
            accepted = db.executemany(
                "INSERT OR IGNORE INTO events VALUES (?, ?, ?, ?)",
                ((arrival, *entry) for arrival, entry in enumerate(allowed, first)),
            ).rowcount
            if accepted:
                db.execute("UPDATE counters SET arrival = (SELECT max(arrival) FROM events)")
                db.execute("UPDATE counters SET held = held + ?", [accepted])
            if accepted and bookmark:
                db.execute("UPDATE counters SET bookmark_arrival = arrival, bookmark = ?", [bookmark])
        return Receipt(accepted, len(allowed) - accepted, len(entries) - len(allowed))

    def bookmark(self) -> tuple[int, str]:
        [(arrival, bookmark)] = self._read("SELECT bookmark_arrival, bookmark FROM counters")
        return arrival, bookmark

    def user(self, user_id: str, after: int, limit: int) -> tuple[int, bool, list[str]]:
        [(revision, erased, active)] = self._read(_USER, user_id, after)
        latest = f"{_ROWS} WHERE user_id = ? AND arrival > ? ORDER BY arrival DESC LIMIT ?"
        rows = self._read(latest, user_id, after, limit) if active else []
        return revision, bool(erased), [row for (row,) in rows]

    def events(self, after: int, limit: int) -> list[str]:
        return [
            row for (row,) in self._read(f"{_ROWS} WHERE arrival > ? ORDER BY arrival LIMIT ?", after, limit)
        ]

    def trim(self, through: int, keep: int, limit: int) -> int:
        oldest = """
            SELECT arrival FROM events WHERE arrival <= ? ORDER BY arrival
            LIMIT max(0, min(?, (SELECT held FROM counters) - ?))
        """
        with self._writing() as db:
            return _delete(db, f"arrival IN ({oldest})", through, limit, keep)

    def erase(self, user_id: str) -> None:
        with self._writing() as db:
            db.execute("INSERT OR IGNORE INTO erased VALUES (?)", [user_id])
            _delete(db, "user_id = ?", user_id)
        self._read("PRAGMA wal_checkpoint(TRUNCATE)")  # The write-ahead log holds old pages.

    def erased(self) -> set[str]:
        return {user_id for (user_id,) in self._read("SELECT user_id FROM erased")}

    def put_items(self, values: Mapping[str, str]) -> None:
        with self._writing() as db:
            db.execute("UPDATE counters SET revision = revision + 1")
            db.executemany("REPLACE INTO items SELECT ?, ?, revision FROM counters", values.items())

    def items(self, after: int) -> tuple[int, list[tuple[int, str, str]]]:
        [(revision,)] = self._read("SELECT revision FROM counters")
        changes = self._read("SELECT revision, key, value FROM items WHERE revision > ?", after)
        return max([revision, *(change[0] for change in changes)]), changes

    def close(self) -> None:
        for key in [key for key in self._connections if key[0] == os.getpid()]:
            self._connections.pop(key).close()

    def _read(self, query: str, *parameters: object) -> list[Any]:
        try:
            return self._db().execute(query, parameters).fetchall()
        except (sqlite3.DatabaseError, OSError) as error:
            raise StateUnavailable(f"Cannot read the state in {self._path}: {error}.") from error

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        try:
            db = self._db()
            with self._turn(), db:
                db.execute("BEGIN IMMEDIATE")
                yield db
        except (sqlite3.DatabaseError, OSError) as error:
            raise StateUnavailable(f"Cannot write the state in {self._path}: {error}.") from error

    def _turn(self) -> AbstractContextManager[None]:
        """Writers queue here, as SQLite's own sleep-and-retry starves some of them under load."""
        return locked(Path(f"{self._path}-lock"))

    def _db(self) -> sqlite3.Connection:
        """A connection must not cross a fork, and a reader should not wait for another thread's write."""
        key = (os.getpid(), threading.get_ident())
        if key not in self._connections:
            self._connections[key] = self._connect()
        return self._connections[key]

    def _connect(self) -> sqlite3.Connection:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        db = sqlite3.connect(self._path, isolation_level=None, check_same_thread=False)
        with self._turn():
            db.executescript("PRAGMA synchronous = FULL; PRAGMA secure_delete = ON")
            [version] = db.execute("PRAGMA user_version").fetchone()
            check_format(version, str(self._path))
            if not version:
                db.executescript(_SCHEMA)
        return db


def _delete(db: sqlite3.Connection, condition: str, *parameters: object) -> int:
    deleted = db.execute(f"DELETE FROM events WHERE {condition}", parameters).rowcount
    if deleted:
        db.execute("UPDATE counters SET held = held - ?", [deleted])
    return deleted
