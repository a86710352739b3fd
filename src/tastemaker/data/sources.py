"""Open a file, folder, database or data frame as a Table."""

from pathlib import Path
from typing import Any

import pyarrow as pa

from tastemaker.data.columns import USUAL_NAMES, usual
from tastemaker.data.databases import DatabaseTable, is_database
from tastemaker.data.files import FileTable
from tastemaker.data.formats import format_of
from tastemaker.data.matrices import is_matrix, open_matrix
from tastemaker.data.settings import Location, Source
from tastemaker.data.table import Table
from tastemaker.data.values import as_text
from tastemaker.data.workspace import Workspace
from tastemaker.errors import UserError
from tastemaker.variables import with_variables


def open_table(space: Workspace, location: Location, frame: object = None) -> Table:
    if frame is not None:
        return Table(space, "the data frame", location, f"FROM {space.register(_as_arrow(frame))}")
    if location.path is None:
        raise UserError("Every source needs a path: a file, a folder or a database URL.")
    path = with_variables(location.path)
    if is_database(path):
        return DatabaseTable(space, location, path)
    if "://" in path and not path.startswith("s3://"):
        scheme = path.partition("://")[0]
        if scheme == "hive":
            raise UserError("Hive tables are read by Spark. Use `tastemaker train --engine spark`.")
        raise UserError(
            f"{scheme}:// cannot be read. Use a path, s3://, mysql://, postgresql:// or sqlite://."
        )
    if isinstance(location, Source) and is_matrix(location):
        return open_matrix(space, location, path)
    return FileTable(space, location, path)


def open_known_users(space: Workspace, source: Source) -> str | None:
    """A table of the users that `known_users` names, as text in its `id` column."""
    if source.known_users is None:
        return None
    name, _, column = source.known_users.rpartition(".")
    names_table = (
        not Path(source.known_users).exists() and not format_of(source.known_users) and column != "csv"
    )
    if names_table and not (source.path and is_database(with_variables(source.path))):
        raise UserError(
            f"source.known_users: '{source.known_users}' is no file, and the source is no database. "
            "Name a file that lists the users, or remove the setting."
        )
    if names_table:
        query = f"SELECT {column} FROM {name}" if name else f"SELECT id FROM {column}"
        table = open_table(space, Source(path=source.path, query=query))
        [field] = table.fields.values()
    else:
        table = open_table(space, Source(path=source.known_users, encoding=source.encoding))
        if not (found := usual(["id", *USUAL_NAMES["user"]], list(table.fields))):
            raise UserError(f"source.known_users: {table.name} needs a column named id or user_id.")
        field = table.fields[found]
    return space.store("known_users", f"SELECT {as_text(table, field)} AS id FROM ({table.rows()})")


def _as_arrow(frame: Any) -> pa.Table:
    if type(frame).__module__.startswith("pandas"):
        # An object column may mix 7 and "a7", which Arrow refuses.
        mixed = [name for name, column in frame.items() if column.dtype == object and _is_mixed(column)]
        frame = frame.astype(dict.fromkeys(mixed, "string"))
        return pa.Table.from_pandas(frame.reset_index(drop=not any(frame.index.names)), preserve_index=False)
    if hasattr(frame, "collect") and type(frame).__module__.startswith("polars"):
        frame = frame.collect()
    if isinstance(frame, pa.Table):
        return frame
    if not hasattr(frame, "__arrow_c_stream__"):
        raise UserError(f"Give a path, or a pandas, Polars or Arrow table; this is a {type(frame).__name__}.")
    return pa.RecordBatchReader.from_stream(frame).read_all()


def _is_mixed(column: Any) -> bool:
    try:
        pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        return True
    return False
