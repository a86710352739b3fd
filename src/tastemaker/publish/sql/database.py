"""What publishing needs from a SQL database, with the parts that they all share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

import pyarrow as pa

from tastemaker.errors import UserError
from tastemaker.publish.urls import without_password


def draft_of(table: str) -> str:
    return f"tastemaker_new_{table}"


class Database(ABC):
    """An open DB-API connection in autocommit mode. Table names are validated; columns are our own."""

    connection: Any
    error: type[Exception]
    placeholder = "%s"
    begin = "BEGIN"
    text = "TEXT"
    real = "REAL"
    table_options = ""

    @abstractmethod
    def __init__(self, url: str) -> None: ...

    def run(self, sql: str, values: Sequence[object] = ()) -> list[tuple[Any, ...]]:
        cursor = self.connection.cursor()
        cursor.execute(sql, *([values] if values else []))
        return list(cursor.fetchall()) if cursor.description else []

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.run(self.begin)
        yield  # After an error the connection is closed, which rolls back.
        self.run("COMMIT")

    def create(self, table: str, schema: pa.Schema, key: str = "") -> None:
        types = {pa.int64(): "BIGINT", pa.int32(): "INTEGER", pa.float32(): self.real}
        parts = [f'"{field.name}" {types.get(field.type, self.text)} NOT NULL' for field in schema]
        parts += [f"PRIMARY KEY ({key})"] if key else []
        self.run(f'CREATE TABLE "{table}" ({", ".join(parts)}) {self.table_options}')

    def drop_drafts(self, tables: Iterable[str]) -> None:
        for table in tables:
            self.run(f'DROP TABLE IF EXISTS "{draft_of(table)}"')

    @abstractmethod
    def columns(self, table: str) -> dict[str, str]:
        """Each column's type, in order; none if there is no such table."""

    @abstractmethod
    def locked(self, name: str, seconds: float) -> AbstractContextManager[None]:
        """Keep other publishers out, by a lock that dies with this process."""

    @abstractmethod
    def load(self, table: str, schema: pa.Schema, key: str, batches: Iterable[pa.RecordBatch]) -> None:
        """Create a table and fill it in bulk."""

    @abstractmethod
    def swap(self, tables: Sequence[str], seconds: float) -> None:
        """Put each table's draft in its place, all in one step."""

    def insert_new(self, table: str, rows: str) -> str:
        """The statement that inserts rows unless their key is there."""
        return f'INSERT INTO "{table}" VALUES {rows} ON CONFLICT DO NOTHING'


def connect(url: str, driver: str, **options: str) -> Any:
    """A driver's own connection. SQLAlchemy only translates the URL and its query options."""
    import sqlalchemy

    address = None
    with suppress(ValueError, sqlalchemy.exc.ArgumentError):
        address = sqlalchemy.make_url(url).set(drivername=driver)
    if address is None or "@" in (address.host or ""):  # A driver would print the rest of such a password.
        raise UserError(
            f"'{without_password(url)}' is not like mysql://user:password@host/database. "
            "Write ${NAME} for the password, and put it in that environment variable."
        )
    dialect = sqlalchemy.create_engine(address).dialect
    arguments, named = dialect.create_connect_args(address)
    return dialect.connect(*arguments, **{"connect_timeout": 10, **named, **options, "autocommit": True})
