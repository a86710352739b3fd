"""Score events as they arrive, by the recipe that training used."""

import threading
from functools import lru_cache

import duckdb
import pyarrow as pa

from tastemaker.data.columns import named
from tastemaker.data.expressions import field_name
from tastemaker.data.recipe import LARGEST_SCORE, Recipe, action_sql
from tastemaker.data.settings import Scoring
from tastemaker.data.workspace import ArrowStream, connect, quoted

SCORED = pa.schema({"score": pa.float64(), "hides": pa.bool_()})


class LiveScorer:
    """Make one for a model and keep it. Any thread may call it."""

    def __init__(self, scoring: Scoring, as_of: int | None = None) -> None:
        """`as_of` is the model's: a late event fades, or misses the window, as it would have in training."""
        self._connection = connect(threads=1)
        self._connection.execute("PRAGMA disable_optimizer")  # Planning would cost more than the rows do.
        self._recipe = Recipe.parse(self._connection, scoring)
        self._as_of = as_of
        self._lock = threading.Lock()
        self._statement = lru_cache(maxsize=64)(self._parse)

    def __call__(self, events: pa.Table) -> pa.Table:
        """`score` (null if the event does not count) and `hides` for each row, in order.

        The table has `action`, perhaps `timestamp` (a timestamp, or epoch seconds), and any other fields.
        """
        with self._lock:
            self._connection.register("arrivals", ArrowStream(events))
            rows = self._connection.execute(self._statement(events.schema)).fetchall()
        return pa.table([[row[0] for row in rows], [row[1] for row in rows]], schema=SCORED)

    def _parse(self, schema: pa.Schema) -> duckdb.Statement:
        return self._connection.extract_statements(self._query(schema))[0]

    def _query(self, schema: pa.Schema) -> str:
        recipe, present = self._recipe, schema.names
        wanted = {column.lower(): column for one in recipe.expressions for column in one.columns}
        found = {column: named(column, present) for column in wanted.values()}
        lacking = [c for one in recipe.expressions for c in one.columns if found[wanted[c.lower()]] is None]
        numbers = [c for c, name in found.items() if name and _is_number(schema.field(name).type)]
        time = "NULL"
        if "timestamp" in present:
            is_moment = pa.types.is_timestamp(schema.field("timestamp").type)
            time = 'epoch_us("timestamp") // 1000000' if is_moment else 'CAST("timestamp" AS BIGINT)'
        fields = "".join(
            f", {quoted(n) if n else 'NULL'} AS {quoted(field_name(c))}" for c, n in found.items()
        )
        action = action_sql("CAST(action AS VARCHAR)")
        typed = f"SELECT {action} AS action, {time} AS time{fields} FROM arrivals"
        scored = recipe.scored(
            f"SELECT *, {recipe.passes(lacking)} AS passes FROM ({typed})", numbers, lacking
        )
        start = recipe.window_start(self._as_of) or 0
        counts = f"passes AND abs(score) < {LARGEST_SCORE} AND coalesce(time, {start}) >= {start}"
        return (
            f"SELECT CASE WHEN {counts} THEN {recipe.decayed('score', self._as_of)} END AS score, "
            f"passes AND hides AS hides FROM ({scored})"
        )


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))
