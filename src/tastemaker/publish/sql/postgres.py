"""PostgreSQL. A draft is filled by COPY and indexed afterwards."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import psycopg
import pyarrow as pa
import pyarrow.csv

from tastemaker.errors import UserError
from tastemaker.publish.locks import wait_for_turn
from tastemaker.publish.sql.database import Database, connect, draft_of

GRANTS = """SELECT privilege_type, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
    FROM pg_class, aclexplode(relacl) WHERE oid = to_regclass(quote_ident(%s))"""


class PostgreSQL(Database):
    error = psycopg.Error

    def __init__(self, url: str) -> None:
        self.connection = connect(url, "postgresql+psycopg", client_encoding="utf8")

    def columns(self, table: str) -> dict[str, str]:
        query = """SELECT attname, atttypid::regtype::text FROM pg_attribute
            WHERE attrelid = to_regclass(quote_ident(%s)) AND attnum > 0 AND NOT attisdropped
            ORDER BY attnum"""
        return dict(self.run(query, [table]))

    @contextmanager
    def locked(self, name: str, seconds: float) -> Iterator[None]:
        wait_for_turn(lambda: self.run("SELECT pg_try_advisory_lock(hashtext(%s))", [name])[0][0], seconds)
        yield  # Closing the connection releases it.

    def load(self, table: str, schema: pa.Schema, key: str, batches: Iterable[pa.RecordBatch]) -> None:
        options = pyarrow.csv.WriteOptions(include_header=False, batch_size=1 << 14)
        with self.transaction():
            self.create(table, schema)
            # Frozen rows are visible even to a reader whose snapshot is older than the swap.
            with self.connection.cursor().copy(f'COPY "{table}" FROM STDIN (FORMAT csv, FREEZE)') as copy:
                for batch in batches:
                    sink = pa.BufferOutputStream()
                    pyarrow.csv.write_csv(batch, sink, options)
                    copy.write(sink.getvalue().to_pybytes())
            self.run(f'ALTER TABLE "{table}" ADD PRIMARY KEY ({key})')
        self.run(f'ANALYZE "{table}"')

    def swap(self, tables: Sequence[str], seconds: float) -> None:
        wait_for_turn(lambda: self._try_swap(tables), seconds, "A transaction that has read the tables")

    def _try_swap(self, tables: Sequence[str]) -> bool:
        try:
            with self.connection.transaction():
                # While we wait for a slow reader, all others wait for us.
                self.run("SET LOCAL lock_timeout = '100ms'")
                for table in tables:
                    for privilege, role in self.run(GRANTS, [table]):
                        self.run(f'GRANT {privilege} ON "{draft_of(table)}" TO {role}')
                    self.run(f'DROP TABLE IF EXISTS "{table}"')
                    self.run(f'ALTER TABLE "{draft_of(table)}" RENAME TO "{table}"')
        except psycopg.errors.LockNotAvailable:
            return False
        except psycopg.errors.DependentObjectsStillExist as error:
            raise UserError(
                f"The tables cannot be swapped: {error.diag.message_detail}. "
                "Query the table directly, or through a function. The old lists are still in place."
            ) from None
        return True
