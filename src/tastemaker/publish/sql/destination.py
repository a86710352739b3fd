"""Publishing to SQL: fill drafts beside the live tables, then swap them all in at once."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager

import pyarrow as pa

from tastemaker.data.ids import Id
from tastemaker.errors import UserError
from tastemaker.publish.batches import id_array, ids_of_type, pieces
from tastemaker.publish.publication import Publication, Tally
from tastemaker.publish.settings import PublishSettings
from tastemaker.publish.sql.database import Database, draft_of
from tastemaker.publish.urls import without_password

FORMAT = 1
REGISTRY = "tastemaker_tables"
ROWS_A_ROUND = 1 << 17
IDS_A_STATEMENT = 500

Lists = tuple[pa.Schema, Iterable[pa.RecordBatch]]


class SqlDestination:
    def __init__(self, kind: type[Database], url: str, settings: PublishSettings) -> None:
        self._kind, self._url, self._seconds = kind, url, settings.wait_seconds
        self._users = settings.table
        self._similar, self._fallback, self._unavailable = (
            f"{settings.table}_{part}" for part in ("similar", "fallback", "unavailable")
        )
        self._tables = [self._users, self._similar, self._fallback, self._unavailable]

    def publish(self, publication: Publication) -> list[Tally]:
        with self._connected() as database, database.locked(draft_of(self._users), self._seconds):
            self._refuse_foreign_tables(database, publication)
            database.run(f"CREATE TABLE IF NOT EXISTS {REGISTRY} (name VARCHAR(64) PRIMARY KEY, format INT)")
            database.run(database.insert_new(REGISTRY, f"('{self._users}', {FORMAT})"))
            database.drop_drafts(self._tables)
            self._replace_unavailable(database, publication)
            tallies = []
            for table, (schema, batches) in self._lists(publication).items():
                tallies.append(tally := Tally(table))
                key = '"rank"' if table == self._fallback else f'"{schema.names[0]}", "rank"'
                database.load(draft_of(table), schema, key, tally.count(pieces(batches, ROWS_A_ROUND)))
            database.swap([tally.place for tally in tallies], self._seconds)
            return tallies

    def dry_run(self, publication: Publication) -> list[Tally]:
        with self._connected() as database:
            self._refuse_foreign_tables(database, publication)
        return [Tally.of(table, batches) for table, (_, batches) in self._lists(publication).items()]

    def set_available(self, items: Sequence[Id], available: bool) -> None:
        with self._connected() as database, database.transaction():
            if available:
                _delete(database, self._unavailable, "item_id", items)
                return
            for ids in _matching(database, self._unavailable, "item_id", items):
                rows = ", ".join([f"({database.placeholder})"] * len(ids))
                database.run(database.insert_new(self._unavailable, rows), ids)

    def erase(self, users: Sequence[Id]) -> None:
        with self._connected() as database, database.locked(draft_of(self._users), self._seconds):
            if self._is_registered(database):
                database.drop_drafts(self._tables)
                _delete(database, self._users, "user_id", users)

    def _lists(self, publication: Publication) -> dict[str, Lists]:
        users, similar, fallback = publication.users, publication.similar, publication.fallback
        item = fallback.schema.field("item_id")
        pairs = pa.schema([item, item.with_name("similar_id"), *list(fallback.schema)[1:]])
        return {
            self._users: (users.schema, users),
            self._similar: (pairs, similar or ()),
            self._fallback: (fallback.schema, [fallback]),
        }

    def _replace_unavailable(self, database: Database, publication: Publication) -> None:
        """Done first and apart, so that it does not undo changes made while the lists load."""
        table, field = self._unavailable, publication.fallback.schema.field("item_id")
        integer = pa.types.is_integer(field.type)
        items, current = publication.unavailable, database.columns(table)
        if items is None:
            if current and _is_integer(current["item_id"]) == integer:
                return
            items = [item for (item,) in database.run(f'SELECT item_id FROM "{table}"')] if current else []
        batch = pa.record_batch([id_array(items, field.type).unique()], [field.name])
        database.load(draft_of(table), batch.schema, "item_id", [batch])
        database.swap([table], self._seconds)

    def _is_registered(self, database: Database) -> bool:
        query = f"SELECT format FROM {REGISTRY} WHERE name = '{self._users}'"
        found = database.run(query) if database.columns(REGISTRY) else []
        if found and found[0][0] > FORMAT:
            raise UserError(f"A newer Tastemaker published '{self._users}'. Upgrade this one to replace it.")
        return bool(found)

    def _refuse_foreign_tables(self, database: Database, publication: Publication) -> None:
        ours = {table: schema.names for table, (schema, _) in self._lists(publication).items()}
        registered = self._is_registered(database)
        for table, names in {**ours, self._unavailable: ["item_id"]}.items():
            columns = list(database.columns(table))
            if columns and not (registered and columns == names):
                raise UserError(
                    f"The database has a table '{table}' that Tastemaker did not make, and publishing "
                    "would replace it. Choose another name with publish.table."
                )

    @contextmanager
    def _connected(self) -> Iterator[Database]:
        try:
            database = self._kind(self._url)
            with closing(database.connection):
                yield database
        except self._kind.error as error:
            raise UserError(f"The database at {without_password(self._url)}: {error}") from None


def _delete(database: Database, table: str, column: str, ids: Sequence[Id]) -> None:
    for some in _matching(database, table, column, ids):
        marks = ", ".join([database.placeholder] * len(some))
        database.run(f'DELETE FROM "{table}" WHERE {column} IN ({marks})', some)


def _matching(database: Database, table: str, column: str, ids: Sequence[Id]) -> Iterator[list[Id]]:
    """Groups of ids in the column's own type. Left to itself, MySQL would take "abc" for user 0."""
    if columns := database.columns(table):
        typed = ids_of_type(ids, _is_integer(columns[column]))
        for start in range(0, len(typed), IDS_A_STATEMENT):
            yield typed[start : start + IDS_A_STATEMENT]


def _is_integer(column_type: str) -> bool:
    return column_type.lower() == "bigint"
