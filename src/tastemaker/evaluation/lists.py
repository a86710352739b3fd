"""The lists that are judged, as test users x k item numbers: a recommender's own, or a file's."""

import numpy as np

from tastemaker.arrays import Array
from tastemaker.data.columns import named, usual
from tastemaker.data.settings import Source
from tastemaker.data.sources import open_table
from tastemaker.data.table import Field, Table
from tastemaker.data.values import as_id, as_number
from tastemaker.errors import UserError
from tastemaker.evaluation.targets import HeldOut, columns_of
from tastemaker.kernels import pool
from tastemaker.recommender.audience import Audience
from tastemaker.recommender.recommender import Recommender

_BATCH_USERS = 2048


def served_lists(recommender: Recommender, users: Array, k: int) -> Array:
    """What each user would be served. A user of -1 is new."""
    data, plan = recommender.data, recommender.plan()
    lists, known = np.full((len(users), k), -1, np.int32), np.flatnonzero(users >= 0)

    def fill(rows: Array, audience: Audience) -> None:
        found = recommender.ranking.personal(audience, k, plan).indices
        lists[rows, : found.shape[1]] = found

    def fill_known(span: slice) -> None:
        fill(known[span], Audience.known(data, users[known[span]]))

    fill(np.flatnonzero(users < 0), Audience.newcomers(data))
    # The first batch runs alone, so that whatever a model prepares on first use is prepared once.
    spans = pool.even_spans(len(known), _BATCH_USERS)
    pool.run(fill_known, spans[:1])
    pool.run(fill_known, spans[1:], "Making lists")
    return lists


def lists_in_file(path: str, held: HeldOut, k: int) -> Array:
    """An item listed twice counts once. Any that the events never name takes its place as `held.n_items`."""
    space, events = held.test.space, held.test.feeds[0]
    table = open_table(space, Source(path=path))
    user, item = (
        as_id(table, _id_column(table, role, own.name), integer=False)
        for role, own in (("user", events.user), ("item", events.item))
    )
    entries = space.store(
        "listed",
        f"SELECT {user} AS owner, {item} AS item, {_position(table)} AS position FROM ({table.rows()})",
    )
    incomplete = "owner IS NULL OR item IS NULL OR position IS NULL"
    if bad := space.value(f"SELECT count(*) FROM {entries} WHERE {incomplete}") + table.broken_lines()[0]:
        raise UserError(f"{table.name} has {bad:,} rows without a readable user, item, and rank or score.")
    rows, places, items = columns_of(
        space,
        f"""
        SELECT u.number, row_number() OVER (PARTITION BY owner ORDER BY position, item) - 1 AS place,
            coalesce(i.number, {held.n_items})
        FROM (SELECT owner, item, min(position) AS position FROM {entries} GROUP BY 1, 2)
        JOIN {held.user_table} u ON owner = u.id LEFT JOIN {held.item_table} i ON item = i.id
        QUALIFY place < {k}""",
    )
    if (items == held.n_items).all():
        raise UserError(
            f"{table.name} lists no known item for any test user. Are its ids those of the events?"
        )
    lists = np.full((len(held.users), k), -1, np.int32)
    lists[rows, places] = items
    return lists


def _id_column(table: Table, role: str, in_events: str) -> Field:
    name = named(in_events, list(table.fields))
    if field := table.fields[name] if name else table.find(role):
        return field
    raise UserError(
        f"{table.name} needs a header with a column '{role}_id'. It has: {', '.join(table.fields)}."
    )


def _position(table: Table) -> str:
    """SQL that is least for the best item."""
    for sign, names in (("", ("rank", "position")), ("-", ("score", "prediction"))):
        if (name := usual(names, list(table.fields))) and (number := as_number(table, table.fields[name])):
            return f"{sign}CAST({number} AS DOUBLE)"
    raise UserError(
        f"{table.name} needs a column of numbers, 'rank' or 'score', that orders each user's list."
    )
