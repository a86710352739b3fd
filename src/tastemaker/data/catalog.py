"""What is known about each item: from a table of its own, or from columns of the events."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from tastemaker.data.columns import USUAL_NAMES, missing_column, named, plain, usual
from tastemaker.data.databases import DatabaseTable
from tastemaker.data.feed import Admission, Feed, all_integers
from tastemaker.data.formats import format_of
from tastemaker.data.numbering import Numbering
from tastemaker.data.settings import CatalogSource
from tastemaker.data.sources import open_table
from tastemaker.data.table import Field, Table
from tastemaker.data.times import as_time
from tastemaker.data.values import as_id, as_number, as_text, as_truth, as_written
from tastemaker.data.workspace import Workspace, literal, literals, quoted
from tastemaker.errors import UserError

ROLES = ("title", "categories", "tags", "price", "available", "created")
TOTALS = ("total", "totals", "grand total", "sum", "summe", "gesamt", "合计", "总计", "合計")
# In an event file, "name" may be the user's and "created_at" is the event's.
FOUND_IN_EVENTS = {
    "title": [name for name in USUAL_NAMES["title"] if name not in ("name", "名称")],
    "categories": USUAL_NAMES["categories"],
}


@dataclass(frozen=True)
class Catalog:
    space: Workspace
    table: str
    """One row for each `id`."""
    integer_ids: bool

    def in_order_of(self, items: Numbering) -> pa.Table | None:
        if len(self.space.connection.table(self.table).columns) == 1:
            return None
        return self.space.arrow(
            f"SELECT c.* EXCLUDE (id) FROM {items.table(self.space)} i "
            f"LEFT JOIN {self.table} c USING (id) ORDER BY i.number"
        )


def open_catalog(
    space: Workspace, settings: CatalogSource, frame: object, events: Feed, integer_events: bool
) -> Catalog | None:
    if frame is None and settings.path is None:
        if not (settings.table or settings.query):
            return None
        if not isinstance(events.table, DatabaseTable) and format_of(events.source.path or "") != "xlsx":
            raise UserError("catalog.table names a table, but the source is no database. Use --items FILE.")
        settings = settings.model_copy(update={"path": events.source.path})
    table = open_table(space, settings, frame)
    item = _item_column(table, settings, events.item.name)
    integer = integer_events and all_integers([item])
    described = {role: field for role in ROLES if (field := table.find(role))}
    columns = {role: _read(table, role, field) for role, field in described.items()}
    for field in table.fields.values():
        if field != item and field not in described.values() and field.name.lower() not in ("id", *ROLES):
            columns[field.name] = as_written(table, field)
    selected = "".join(f", {sql} AS {quoted(name)}" for name, sql in columns.items())
    rows = f"SELECT {as_id(table, item, integer=integer)} AS id{selected} FROM ({table.rows()})"
    # Of an item's several rows, such as its sizes, one that is available wins; then any, but always the same.
    order = ["available DESC"] * ("available" in columns) + [quoted(name) for name in ("id", *columns)]
    stored = space.store(
        "catalog", f"SELECT DISTINCT ON (id) * FROM ({rows}) WHERE id IS NOT NULL ORDER BY {', '.join(order)}"
    )
    if table.hand_written:
        _drop_total_row(space, stored, rows, has_titles="title" in columns)
    broken, lines = table.broken_lines()
    if broken:
        raise UserError(
            f"{table.name}, line {lines[0].line}: {lines[0].reason}: {lines[0].row[:200]!r}\n"
            f"Mend the {broken:,} such lines: a cell that holds the separator needs double quotes around it."
        )
    return Catalog(space, stored, integer)


def _drop_total_row(space: Workspace, stored: str, rows: str, *, has_titles: bool) -> None:
    """A sheet may end with its sums. An item that is really called Total has a title, or is not last."""
    is_total = f"lower(rtrim(id, ':： ')) IN ({literals(TOTALS)}){' AND title IS NULL' * has_titles}"
    if space.rows(f"FROM {stored} WHERE {is_total}"):
        with space.in_file_order():
            ids = space.arrow(f"SELECT id FROM ({rows}) WHERE id IS NOT NULL").column(0)
        space.connection.execute(f"DELETE FROM {stored} WHERE {is_total} AND id = {literal(ids[-1].as_py())}")


def catalog_in_events(
    feeds: Sequence[Feed],
    admission: Admission,
    since: int | None,
    condition: str | None,
) -> Catalog | None:
    """Each item's most frequent value wins, and the least of those that tie."""
    space, settings = feeds[0].table.space, admission.catalog
    selects, roles = [], set()
    for feed in feeds:
        described = {role: field for role in ROLES if (field := _in_events(feed.table, settings, role))}
        if described:
            extra = {f"item_{role}": _read(feed.table, role, field) for role, field in described.items()}
            rows = feed.query(admission, since, extra=extra)
            selects.append(f"FROM ({rows}) WHERE item_id IS NOT NULL AND ({condition or 'true'})")
            roles |= set(described)
    for role in ROLES:
        if getattr(settings, role) and role not in roles:
            raise UserError(f"catalog.{role}: the events have no column '{getattr(settings, role)}'.")
    if not selects:
        return None
    present = [role for role in ROLES if role in roles]
    values = ", ".join(f"item_{role} AS {role}" for role in present)
    counts = space.store(
        "descriptions",
        f"SELECT item_id AS id, {values}, count(*) AS n "
        f"FROM ({' UNION ALL BY NAME '.join(selects)}) GROUP BY ALL",
    )
    winners = "".join(
        f" LEFT JOIN (SELECT DISTINCT ON (id) id, {role} FROM {counts} WHERE {role} IS NOT NULL "
        f"GROUP BY id, {role} ORDER BY sum(n) DESC, {role}) USING (id)"
        for role in present
    )
    stored = space.store("catalog", f"FROM (SELECT DISTINCT id FROM {counts}){winners}")
    return Catalog(space, stored, admission.integer_items)


def _in_events(table: Table, settings: CatalogSource, role: str) -> Field | None:
    columns, given = list(table.fields), getattr(settings, role)
    if isinstance(given, int):
        return table.fields[columns[given - 1]] if given <= len(columns) else None
    name = named(given, columns) if given else usual(FOUND_IN_EVENTS.get(role, []), columns)
    return table.fields[name] if name else None


def _item_column(table: Table, settings: CatalogSource, in_events: str) -> Field:
    columns = list(table.fields)
    if settings.item is None and (
        name := usual([plain(in_events), "id"], [c for c in columns if "." not in c])
    ):
        return table.fields[name]
    if field := table.find("item"):
        return field
    raise missing_column("item", columns, table.name, "catalog")


def _read(table: Table, role: str, field: Field) -> str:
    text = as_text(table, field)
    if role == "title":
        return text
    if role == "available":
        return as_truth(table, field)
    if role == "created":
        return f"CAST({as_time(table, field)} AS BIGINT)"
    if role == "price":
        return f"CAST({as_number(table, field) or 'NULL'} AS DOUBLE)"
    if field.type.id in ("list", "array"):
        return f"CAST({field.sql} AS VARCHAR[])"
    split = f"regexp_split_to_array({text}, '[|,;，、；]')"
    parts = f"CASE WHEN {text} LIKE '[%]' THEN TRY_CAST({text} AS VARCHAR[]) ELSE {split} END"
    return f"list_filter(list_transform({parts}, lambda part: trim(part)), lambda part: part <> '')"
