"""What every kind of source looks like once it is open."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from duckdb.sqltypes import DuckDBPyType

from tastemaker.data.columns import find_column
from tastemaker.data.interactions import BadRow
from tastemaker.data.settings import Location, Source
from tastemaker.data.workspace import Workspace, quoted

SAMPLE_SIZE = 2000


@dataclass(frozen=True)
class Field:
    """A column, or a part of a nested one."""

    name: str
    sql: str
    type: DuckDBPyType


class Table:
    """Rows that DuckDB can select. Subclasses can leave old rows unread."""

    hand_written = False
    """Whether cells may carry stray spaces, and the header may come again."""
    blank_is_broken = False
    """Whether a row of nulls stands for a line that could not be parsed."""

    def __init__(self, space: Workspace, name: str, location: Location, query: str = "") -> None:
        self.space = space
        self.name = name
        self.location = location
        self.section = "source" if isinstance(location, Source) else "catalog"
        self._query = query

    def rows(self, time: Field | None = None, since: int | None = None) -> str:
        """A query for every row whose `time` is from `since` on, and perhaps for older ones too."""
        return self._query

    def preview(self) -> str:
        """A query with every column, whose first rows are cheap."""
        return self.rows()

    def newest(self, time: Field | None) -> int | None:
        """Roughly when the newest row is from, if that is known without reading the rows."""
        return None

    def broken_lines(self) -> tuple[int, list[BadRow]]:
        """How many lines the scans so far could not split into columns, and some of them."""
        return 0, []

    @cached_property
    def fields(self) -> dict[str, Field]:
        relation = self.space.connection.sql(self.preview())
        columns = zip(relation.columns, relation.types, strict=True)
        return {
            leaf.name: leaf for name, kind in columns for leaf in _leaves(Field(name, quoted(name), kind))
        }

    def find(self, role: str) -> Field | None:
        given = getattr(self.location, role, None)
        name = find_column(role, given, list(self.fields), self.name, self.section)
        return None if name is None else self.fields[name]

    def sample(self, field: Field) -> list[str]:
        """The first values of a column that are not blank, as text."""
        for rows in (self._first_rows, f"({self.preview()})"):  # A column of tips may start far down.
            values = f"SELECT trim(CAST({field.sql} AS VARCHAR)) AS cell FROM {rows}"
            with self.space.in_file_order():
                found = self.space.rows(f"FROM ({values}) WHERE cell <> '' LIMIT {SAMPLE_SIZE}")
            if found:
                break
        return [cell for (cell,) in found if cell != field.name]

    @cached_property
    def _first_rows(self) -> str:
        with self.space.in_file_order():
            return self.space.store("sample", f"FROM ({self.preview()}) LIMIT {SAMPLE_SIZE}")


def _leaves(field: Field) -> Iterator[Field]:
    if field.type.id != "struct":
        yield field
        return
    for name, kind in field.type.children:
        assert isinstance(kind, DuckDBPyType)
        yield from _leaves(Field(f"{field.name}.{name}", f"{field.sql}.{quoted(name)}", kind))
