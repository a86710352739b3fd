"""A DuckDB connection with a scratch folder, and the quoting that SQL text needs."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import pyarrow as pa

from tastemaker.errors import UserError
from tastemaker.resources import memory_budget, thread_count

# DuckDB's limit leaves out its readers' buffers, and the events that it has handed to Python.
ENGINE_SHARE = 0.5
BATCH_ROWS = 1 << 17


def quoted(column: str) -> str:
    return '"' + column.replace('"', '""') + '"'


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def literals(texts: Iterable[object]) -> str:
    return ", ".join(map(literal, texts))


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0].split(" Error: ", 1)[-1]


def out_of_room(cause: str) -> UserError:
    return UserError(
        f"Reading ran out of room: {cause}\n"
        "Raise --memory, lower --threads, or point TMPDIR at a disk with more space."
    )


def connect(**config: Any) -> duckdb.DuckDBPyConnection:
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    connection = duckdb.connect(config=offline | config)
    connection.execute(
        "SET TimeZone = 'UTC'; SET enable_progress_bar = false; SET arrow_large_buffer_size = true"
    )
    return connection


class ArrowStream:
    """Shows DuckDB only a table's C interface. Given the table itself, it would import pandas."""

    def __init__(self, table: pa.Table) -> None:
        self._table = table

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._table.__arrow_c_stream__()

    def __arrow_c_schema__(self) -> object:
        return self._table.schema.__arrow_c_schema__()


class Workspace:
    def __init__(self, connection: duckdb.DuckDBPyConnection, folder: Path) -> None:
        self.connection = connection
        self.folder = folder
        self._serial = count()

    def new_name(self, stem: str) -> str:
        return f"{stem}_{next(self._serial)}"

    def new_file(self, suffix: str = "") -> Path:
        return self.folder / (self.new_name("file") + suffix)

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return self.connection.execute(query).fetchall()

    def value(self, query: str) -> Any:
        return self.rows(query)[0][0]

    def arrow(self, query: str) -> pa.Table:
        return self.connection.sql(query).to_arrow_table().combine_chunks()

    def batches(self, query: str) -> Iterator[pa.RecordBatch]:
        """A query's rows, in no order. No other query may run until the last is taken."""
        try:
            yield from self.connection.sql(query).to_arrow_reader(BATCH_ROWS)
        except OSError as error:  # Arrow passes on only the text of DuckDB's errors.
            if str(error).lower().startswith("interrupt"):
                raise KeyboardInterrupt from None
            is_memory = str(error).startswith("Out of Memory")
            raise (duckdb.OutOfMemoryException if is_memory else duckdb.IOException)(str(error)) from None

    def store(self, stem: str, query: str) -> str:
        """Keep a query's rows, on disk if memory is short, and return the table's name."""
        name = self.new_name(stem)
        self.connection.execute(f"CREATE TEMP TABLE {name} AS {query}")
        return name

    @contextmanager
    def in_file_order(self) -> Iterator[None]:
        """Make LIMIT take the first rows, whatever the thread count."""
        self.connection.execute("SET preserve_insertion_order = true")
        try:
            yield
        finally:
            self.connection.execute("SET preserve_insertion_order = false")

    def register(self, table: pa.Table) -> str:
        name = self.new_name("arrow")
        self.connection.register(name, ArrowStream(table))
        return name


@contextmanager
def open_workspace() -> Iterator[Workspace]:
    """Inside it, DuckDB's complaints about the user's data or memory become UserErrors."""
    with (
        TemporaryDirectory(prefix="tastemaker-") as folder,
        connect(
            threads=thread_count(),
            memory_limit=f"{int(memory_budget() * ENGINE_SHARE)}B",
            temp_directory=f"{folder}/spill",
            preserve_insertion_order=False,
        ) as connection,
    ):
        try:
            yield Workspace(connection, Path(folder))
        except duckdb.OutOfMemoryException as error:
            raise out_of_room(first_line(error)) from None
        except (duckdb.InvalidInputException, duckdb.IOException, duckdb.DataError) as error:
            hint = " Does a file mix two kinds of line end?" if "state machine" in str(error) else ""
            raise UserError(f"The source cannot be read: {first_line(error)}{hint}") from None
