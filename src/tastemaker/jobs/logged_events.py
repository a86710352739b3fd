"""The event log as further sources for training."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import duckdb

from tastemaker.data.columns import named
from tastemaker.data.live import LiveScorer
from tastemaker.data.recipe import Recipe
from tastemaker.data.settings import LoggedSource, Scoring, Source
from tastemaker.data.workspace import Workspace, first_line, literal, literals, open_workspace, quoted
from tastemaker.eventlog.event import Row

EXPOSURE = "exposure"
"""The action of the server's own record that it gave a user a list."""

_SERVED = f"action = '{EXPOSURE}' AND phase IS NOT NULL"
_COLUMNS = {
    "user": "user_id",
    "item": "item_id",
    "time": "timestamp",
    "action": "action",
    "event_id": "event_id",
}


@contextmanager
def log_sources(
    files: Sequence[Path], scoring: Scoring, warn: Callable[[str], None]
) -> Iterator[list[Source]]:
    """Exactly these files, whatever joins the log meanwhile."""
    with open_workspace() as space:
        rows = f"read_parquet([{literals(files)}], hive_partitioning = false)"
        fields = _own_fields(space, rows, scoring)
        if fields or space.rows(f"SELECT 1 FROM {rows} WHERE {_SERVED} LIMIT 1"):
            paths = list(_copies(space, rows, fields, scoring, warn))
        else:
            paths = [_links(files, space.folder / "event-log")]
        common = {"format": "parquet", "max_bad_share": 1, **_COLUMNS}
        yield [LoggedSource.parse({"path": path, **common}) for path in paths]


def _links(files: Sequence[Path], folder: Path) -> Path:
    for file in files:
        (folder / file.parent.name).mkdir(parents=True, exist_ok=True)
        (folder / file.parent.name / file.name).symlink_to(file.absolute())
    return folder


def _copies(
    space: Workspace, rows: str, fields: dict[str, str], scoring: Scoring, warn: Callable[[str], None]
) -> Iterator[Path]:
    """One file for each set of fields that events came with, so that each scores as it did when live."""
    kinds = ", ".join(
        f"CASE WHEN TRY_CAST({sql} AS DOUBLE) NOT NULL THEN 'DOUBLE' WHEN {sql} NOT NULL THEN 'VARCHAR' END"
        for sql in fields.values()
    )
    shaped = f"(SELECT *, CAST([{kinds}] AS VARCHAR[]) AS shape FROM {rows} WHERE NOT ({_SERVED}))"
    shapes = space.rows(
        f"SELECT shape, CAST(shape AS VARCHAR), count(*) FROM {shaped} GROUP BY ALL ORDER BY 2"
    )
    for shape, label, count in shapes:
        typed = zip(fields.items(), shape, strict=True)
        own = "".join(f", CAST({sql} AS {kind}) AS {quoted(name)}" for (name, sql), kind in typed if kind)
        alike = f"CAST(shape AS VARCHAR) = {literal(label)}"
        query = f"SELECT * EXCLUDE (extra, shape){own} FROM {shaped} WHERE {alike}"
        try:
            if "VARCHAR" in shape:
                LiveScorer(scoring)(space.arrow(f"{query} LIMIT 100"))
        except duckdb.Error as error:  # One bad event must not stop every later run.
            warn(f"{count:,} logged events were left out, as [scoring] fails on them: {first_line(error)}")
            continue
        path = space.folder / space.new_name("event-log")
        space.connection.execute(f"COPY ({query}) TO {literal(path)} (FORMAT parquet)")
        yield path


def _own_fields(space: Workspace, rows: str, scoring: Scoring) -> dict[str, str]:
    """SQL for each of the app's own fields, such as a quantity, that the recipe uses."""
    expressions = Recipe.parse(space.connection, scoring).expressions
    wanted = {name.lower() for one in expressions for name in one.columns if not named(name, Row._fields)}
    if not wanted:
        return {}
    sent = space.rows(f"SELECT DISTINCT unnest(json_keys(extra)) FROM {rows} ORDER BY 1")
    spellings = {name: [_value_of(key) for (key,) in sent if named(name, [key])] for name in sorted(wanted)}
    return {name: f"coalesce({', '.join(values)})" for name, values in spellings.items() if values}


def _value_of(key: str) -> str:
    return f"json_extract_string(extra, {literal('/' + key.replace('~', '~0').replace('/', '~1'))})"
