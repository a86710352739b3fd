import uuid
from contextlib import closing

import pytest

from tastemaker.errors import UserError
from tests.publish.lists import INTEGERS, destination, publication
from tests.publish.readers import SqlReader, as_text


def test_rows_keep_their_types(database):
    destination(database.url).publish(publication({2**53 + 1: [5, -6]}))
    rows = database.run("SELECT * FROM recommendations t ORDER BY t.rank")
    assert rows == [(2**53 + 1, 5, 1, 1.0, "als"), (2**53 + 1, -6, 2, 0.5, "als")]


@pytest.mark.parametrize("table", ["recommendations", "recommendations_similar"])
def test_the_apps_own_table_is_never_replaced(database, table):
    database.run(f"CREATE TABLE {table} (note TEXT)")
    database.run(f"INSERT INTO {table} VALUES ('mine')")

    with pytest.raises(UserError, match=r"did not make.*publish\.table"):
        destination(database.url).publish(publication(INTEGERS))
    destination(database.url, table="order").publish(publication(INTEGERS))
    assert database.run(f"SELECT * FROM {table}") == [("mine",)]


def test_a_view_follows_the_swap_or_is_named(database):
    destination(database.url).publish(publication({1: [1]}))
    database.run("CREATE VIEW shelf AS SELECT item_id FROM recommendations")
    if database.url.startswith("postgres"):
        with pytest.raises(UserError, match="view shelf depends"):
            destination(database.url).publish(publication({1: [2]}))
        assert database.users() == {"1": ["1"]}
    else:
        destination(database.url).publish(publication({1: [2]}))
        assert database.run("SELECT * FROM shelf") == [(2,)]


@pytest.mark.parametrize("database", ["mariadb", "postgres"], indirect=True)
def test_a_stuck_reader_fails_the_swap_and_keeps_the_old_lists(database):
    destination(database.url).publish(publication(INTEGERS))
    with closing(database.connect()) as stuck:
        stuck.cursor().execute("BEGIN")
        stuck.cursor().execute("SELECT * FROM recommendations_fallback")
        with pytest.raises(UserError, match="transaction that has read"):
            destination(database.url, wait_seconds=0).publish(publication({1: [2]}))
    assert database.users() == as_text(INTEGERS)


def test_postgres_keeps_grants_and_shows_rows_to_older_snapshots(postgres_url):
    database, role = SqlReader(postgres_url), f"app_{uuid.uuid4().hex}"
    destination(postgres_url).publish(publication({1: [1]}))
    database.run(f"CREATE ROLE {role}; GRANT SELECT ON recommendations TO {role}")
    with database.connect() as reader:
        reader.execute(f"SET ROLE {role}")
        reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        reader.execute("SELECT 1")
        destination(postgres_url).publish(publication({1: [2]}))
        assert reader.execute("SELECT item_id FROM recommendations").fetchall() == [(2,)]


def test_newer_tables_are_refused(database):
    destination(database.url).publish(publication(INTEGERS))
    database.run("UPDATE tastemaker_tables SET format = format + 1")
    with pytest.raises(UserError, match="newer Tastemaker"):
        destination(database.url).publish(publication(INTEGERS))
