"""SQLite. A draft is filled in short transactions, so that the app's own statements wait little."""

import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from itertools import chain, islice
from pathlib import Path

import pyarrow as pa

from tastemaker.publish.locks import file_locked
from tastemaker.publish.sql.database import Database, draft_of

ROWS_A_STATEMENT = 100


class SQLite(Database):
    error = sqlite3.Error
    placeholder = "?"
    begin = "BEGIN IMMEDIATE"  # A deferred transaction fails at once if another writer got in first.
    table_options = "WITHOUT ROWID"

    def __init__(self, url: str) -> None:
        self._path = Path(url.removeprefix("sqlite:///"))
        self.connection = sqlite3.connect(self._path, timeout=60, isolation_level=None)
        self.run("PRAGMA legacy_alter_table = ON")  # Views keep pointing at the name, not the old table.

    def columns(self, table: str) -> dict[str, str]:
        return dict(self.run("SELECT name, type FROM pragma_table_info(?)", [table]))

    def locked(self, name: str, seconds: float) -> AbstractContextManager[None]:
        return file_locked(self._path, seconds)

    def load(self, table: str, schema: pa.Schema, key: str, batches: Iterable[pa.RecordBatch]) -> None:
        self.create(table, schema, key)
        row = f"({', '.join('?' * len(schema))})"
        insert = f'INSERT INTO "{table}" VALUES '
        for batch in batches:
            columns = (c.dictionary_decode() if pa.types.is_dictionary(c.type) else c for c in batch.columns)
            values = chain.from_iterable(zip(*(column.to_pylist() for column in columns), strict=True))
            full, rest = divmod(len(batch), ROWS_A_STATEMENT)
            with self.transaction():
                for statements, rows in ((full, ROWS_A_STATEMENT), (rest, 1)):
                    groups = zip(*[values] * (rows * len(schema)), strict=False)
                    self.connection.executemany(insert + ", ".join([row] * rows), islice(groups, statements))

    def swap(self, tables: Sequence[str], seconds: float) -> None:
        with self.transaction():
            for table in tables:
                self.run(f'DROP TABLE IF EXISTS "{table}"')
                self.run(f'ALTER TABLE "{draft_of(table)}" RENAME TO "{table}"')
