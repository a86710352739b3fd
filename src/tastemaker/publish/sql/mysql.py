"""MySQL and MariaDB. Long INSERT statements fill a draft, since LOAD DATA LOCAL is often switched off."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.compute as pc
import pymysql

from tastemaker.publish.batches import write_behind
from tastemaker.publish.locks import wait_for_turn
from tastemaker.publish.sql.database import Database, connect, draft_of
from tastemaker.publish.text import as_text, byte_lengths, concat, contents

STATEMENT_BYTES = 1 << 20
LOCK_TIMEOUT = 1205


class MySQL(Database):
    error = pymysql.Error
    real = "FLOAT"

    def __init__(self, url: str) -> None:
        self.connection = connect(url, "mysql+pymysql", charset="utf8mb4")
        self.run("SET sql_mode = 'ANSI_QUOTES,NO_BACKSLASH_ESCAPES,STRICT_ALL_TABLES'")
        # Under the usual collations "Ann", "ann" and "ann " would be one user.
        mariadb = "MariaDB" in self.connection.get_server_info()
        self.text = f"VARCHAR(760) COLLATE {'utf8mb4_nopad_bin' if mariadb else 'utf8mb4_0900_bin'}"

    def columns(self, table: str) -> dict[str, str]:
        query = """SELECT column_name, data_type FROM information_schema.columns
            WHERE table_schema = DATABASE() AND table_name = %s ORDER BY ordinal_position"""
        return dict(self.run(query, [table]))

    @contextmanager
    def locked(self, name: str, seconds: float) -> Iterator[None]:
        query = "SELECT GET_LOCK(LEFT(CONCAT(%s, '.', DATABASE()), 64), 0)"
        wait_for_turn(lambda: self.run(query, [name])[0][0], seconds)
        yield  # Closing the connection releases it.

    def load(self, table: str, schema: pa.Schema, key: str, batches: Iterable[pa.RecordBatch]) -> None:
        self.create(table, schema, key)
        write_behind(self.run, (insert for batch in batches for insert in _inserts(table, batch)))

    def swap(self, tables: Sequence[str], seconds: float) -> None:
        old = {table: f"tastemaker_old_{table}" for table in tables}
        drop_old = "DROP TABLE IF EXISTS " + ", ".join(old.values())
        moves = [f'"{table}" TO {old[table]}' for table in tables if self.columns(table)]
        moves += [f'{draft_of(table)} TO "{table}"' for table in tables]

        def rename() -> bool:
            try:
                self.run("RENAME TABLE " + ", ".join(moves))
            except pymysql.OperationalError as error:
                if error.args[0] != LOCK_TIMEOUT:
                    raise
                return False
            return True

        self.run(drop_old)
        self.run("SET lock_wait_timeout = 1")  # While we wait for a slow reader, all others wait for us.
        wait_for_turn(rename, seconds, "A transaction that has read the tables")
        self.run(drop_old)

    def drop_drafts(self, tables: Iterable[str]) -> None:
        for table in tables:
            self.run(f"DROP TABLE IF EXISTS {draft_of(table)}, tastemaker_old_{table}")

    def insert_new(self, table: str, rows: str) -> str:
        return f'REPLACE INTO "{table}" VALUES {rows}'


def _inserts(table: str, batch: pa.RecordBatch) -> Iterator[str]:
    parts: list[pa.Array | str] = []
    for column in batch.columns:
        parts.append("," if parts else ",(")
        if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
            parts.append(column)
        else:
            parts += ["'", pc.replace_substring(as_text(column), "'", "''"), "'"]
    rows = concat(*parts, ")")
    step = max(1, STATEMENT_BYTES // int(byte_lengths(rows).max(initial=1)))
    for start in range(0, len(rows), step):
        yield f'INSERT INTO "{table}" VALUES ' + str(contents(rows.slice(start, step))[1:], "utf-8")
