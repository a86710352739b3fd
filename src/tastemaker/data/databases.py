"""MySQL, MariaDB, PostgreSQL and SQLite: copied in bulk to scratch Parquet, only from the day asked for."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote, unquote

from tastemaker.data.recipe import DAY
from tastemaker.data.settings import Location
from tastemaker.data.table import SAMPLE_SIZE, Field, Table
from tastemaker.data.values import INTEGERS
from tastemaker.data.window import latest_plausible
from tastemaker.data.workspace import Workspace, first_line, literal
from tastemaker.errors import UserError, needs_extra

DIALECTS = {"mysql": "mysql", "mariadb": "mysql", "postgres": "postgresql", "postgresql": "postgresql"}
DRIVERS = {"mysql": "mysql+pymysql", "postgresql": "postgresql+psycopg"}
BATCH_ROWS = 250_000


def is_database(path: str) -> bool:
    scheme = re.match(r"(\w+)(\+\w+)?://", path)
    return scheme[1] in (*DIALECTS, "sqlite") if scheme else path.endswith((".sqlite", ".sqlite3", ".db"))


class DatabaseTable(Table):
    def __init__(self, space: Workspace, location: Location, url: str) -> None:
        self._url, shown, self._password = _understand(url)
        super().__init__(space, f"{location.table or 'the query'} in {shown}", location)
        if bool(location.table) == bool(location.query):
            raise UserError(
                f"{shown} is a database: set either {self.section}.table or {self.section}.query."
            )
        parts = (location.table or "").split(".")
        query = location.query and f"({location.query.strip().rstrip(';')}\n) AS chosen"
        self._from = query or ".".join(map(self._quoted, parts))
        self._try_login()
        self._preview = self._copy(f"SELECT * FROM {self._from} LIMIT {SAMPLE_SIZE}")
        self._copied: tuple[float, str] | None = None
        if space.value(f"SELECT count(*) FROM ({self._preview})") < SAMPLE_SIZE:
            self._copied = 0, self._preview

    def preview(self) -> str:
        return self._preview

    def rows(self, time: Field | None = None, since: int | None = None) -> str:
        """One copy serves every later scan, so they agree although the table grows."""
        start = max(since - DAY, 0) if since else 0  # A day's slack covers any time zone.
        if self._copied is None or self._copied[0] > start:
            query = f"SELECT * FROM {self._from}"
            if time and start and (bound := self._as_stored(time, start)):
                column = self._quoted(time.name)
                self._copied = start, self._copy(f"{query} WHERE {column} >= {bound} OR {column} IS NULL")
            else:
                self._copied = 0, self._copy(query)
        return self._copied[1]

    def newest(self, time: Field | None) -> int | None:
        if not time or not (bound := self._as_stored(time, latest_plausible())):
            return None
        column = self._quoted(time.name)
        found = self._copy(f"SELECT max({column}) AS newest FROM {self._from} WHERE {column} <= {bound}")
        unit = self._ticks_a_second(time)
        seconds = f"newest // {unit}" if unit else "epoch(TRY_CAST(newest AS TIMESTAMP))"
        newest = self.space.value(f"SELECT {seconds} FROM ({found})")
        return None if newest is None else int(newest)

    def _as_stored(self, time: Field, seconds: int) -> str | None:
        """A literal to compare the column with. None if its values do not sort by time."""
        if time.name not in self.fields:
            return None
        if unit := self._ticks_a_second(time):
            return str(seconds * unit)
        is_iso = all(re.match(r"\d{4}-\d\d-\d\d", cell) for cell in self.sample(time))
        # SQLite may hold numbers and text in one column, and orders every number before any text.
        if is_iso and (time.type.id != "varchar" or not self.location.date_format):
            return literal(datetime.fromtimestamp(seconds, UTC).date())
        return None

    def _ticks_a_second(self, time: Field) -> int | None:
        digits = {len(cell) for cell in self.sample(time)} if time.type.id in INTEGERS else set()
        return {10: 1, 13: 1000}.get(digits.pop()) if len(digits) == 1 else None

    def _quoted(self, name: str) -> str:
        mark = '"' if self._url.startswith("postgresql") else "`"
        return mark + name.replace(mark, mark * 2) + mark

    def _try_login(self) -> None:
        """connectorx would retry a wrong password or port for half a minute."""
        scheme, _, rest = self._url.partition("://")
        if scheme == "sqlite" or "?" in rest:  # Its options are not the drivers'.
            return
        with needs_extra("sql"):
            import sqlalchemy

            engine = sqlalchemy.create_engine(f"{DRIVERS[scheme]}://{rest}", poolclass=sqlalchemy.NullPool)
        with self._reporting_errors():
            engine.connect().close()

    def _copy(self, query: str) -> str:
        with needs_extra("sql"):
            import connectorx
        import pyarrow.parquet as pq

        file = self.space.new_file(".parquet")
        with self._reporting_errors():
            batches = connectorx.read_sql(self._url, query, return_type="arrow_stream", batch_size=BATCH_ROWS)
            with pq.ParquetWriter(file, batches.schema) as writer:
                for batch in batches:
                    writer.write_batch(batch)
        return f"FROM read_parquet({literal(file)})"

    @contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        try:
            yield
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # A panic in connectorx is not an Exception.
            cause = first_line(error)
            for secret in filter(None, (self._password, quote(self._password, safe=""))):
                cause = cause.replace(secret, "***")
            raise UserError(f"{self.name} cannot be read: {cause}") from None


def _understand(url: str) -> tuple[str, str, str]:
    """The URL as connectorx wants it, as it may be shown, and its password."""
    scheme, _, rest = url.rpartition("://") if "://" not in url else url.partition("://")
    dialect = DIALECTS.get(scheme.partition("+")[0])
    if dialect is None:
        # As in SQLAlchemy, three slashes start a relative path and four an absolute one.
        file = Path(rest.removeprefix("/") if scheme else rest).expanduser()
        file = file if file.exists() else Path(rest)
        if not file.is_file():
            raise UserError(f"There is no database file {rest}.")
        return f"sqlite://{quote(str(file.resolve()))}", str(file), ""
    account, _, place = rest.rpartition("@")
    user, _, password = account.partition(":")
    password = unquote(password)
    login = (f"{user}:{quote(password, safe='')}" if password else user) + "@" * bool(account)
    return f"{dialect}://{login}{place}", f"{dialect}://{place.partition('?')[0]}", password
