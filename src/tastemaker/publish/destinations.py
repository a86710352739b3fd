"""Choosing a destination by its URL."""

from pathlib import Path

from tastemaker.errors import UserError, needs_extra
from tastemaker.publish.publication import Destination
from tastemaker.publish.settings import PublishSettings
from tastemaker.publish.urls import without_password
from tastemaker.variables import with_variables

CHOICES = "a redis://, mysql://, postgresql:// or sqlite:/// URL, or a .parquet, .csv or .jsonl file"


def is_redis(settings: PublishSettings) -> bool:
    return with_variables(settings.to or "").startswith(("redis://", "rediss://", "unix://"))


def open_destination(settings: PublishSettings) -> Destination:
    """Checks the settings, but connects to nothing yet."""
    if not settings.to:
        raise UserError(f"Say where to publish, with --to or publish.to: {CHOICES}.")
    url = with_variables(settings.to)
    scheme, is_url, _ = url.partition("://")
    if not is_url and Path(url).suffix.lower() in (".parquet", ".csv", ".jsonl", ".ndjson"):
        from tastemaker.publish.file_destination import FileDestination

        return FileDestination(Path(url), settings)
    if is_redis(settings):
        with needs_extra("redis"):
            from tastemaker.publish.redis.destination import RedisDestination
        return RedisDestination(url, settings)

    from tastemaker.publish.sql.destination import SqlDestination

    if url.startswith("sqlite:///"):
        from tastemaker.publish.sql.sqlite import SQLite

        return SqlDestination(SQLite, url, settings)
    with needs_extra("sql"):
        if is_url and scheme.startswith(("mysql", "mariadb")):
            from tastemaker.publish.sql.mysql import MySQL

            return SqlDestination(MySQL, url, settings)
        if is_url and scheme.startswith("postgres"):
            from tastemaker.publish.sql.postgres import PostgreSQL

            return SqlDestination(PostgreSQL, url, settings)
    raise UserError(f"Cannot publish to '{without_password(url)}'. Give {CHOICES}.")
