"""Any table of events as the few columns that an experiment needs."""

from collections import Counter
from collections.abc import Collection

import duckdb

from tastemaker.data.columns import find_column, missing_column, named
from tastemaker.data.expressions import Expression, field_name, parse_expression
from tastemaker.data.histories import LAST_SECOND
from tastemaker.data.reasons import Reason, first_reason
from tastemaker.data.recipe import action_sql
from tastemaker.data.table import Field, Table
from tastemaker.data.times import as_time
from tastemaker.data.values import (
    INTEGERS,
    as_id,
    as_number,
    as_text,
    as_written,
    is_unreadable,
    lost_digits,
)
from tastemaker.data.workspace import first_line, literal, literals, quoted
from tastemaker.errors import UserError, did_you_mean
from tastemaker.experiments.settings import Analysis, Metric


class ExperimentEvents:
    """`rows` and `distinct_rows` are queries with these columns, and those that `metrics` use.

    user_id, time (epoch seconds; 0 if the table has none), dropped (a Reason, or null), and `labels`.
    """

    def __init__(
        self,
        table: Table,
        analysis: Analysis,
        labels: dict[str, str],
        until: int | None = None,
        erased: Collection[str] = (),
    ) -> None:
        """`labels` gives a name to each further column of the table that is wanted as text."""
        self.table, self.space = table, table.space
        if (user := table.find("user")) is None:
            raise missing_column("user", list(table.fields), table.name, "source")
        self._user, self._time, self._action = user, table.find("time"), table.find("action")
        self._columns: dict[str, str] = {}
        self._bad_numbers: list[str] = []
        self.metrics = self._usable_metrics(analysis)
        for name, given in labels.items():
            column = find_column(name, given, list(table.fields), table.name, "experiment")
            self._columns[name] = as_text(table, table.fields[str(column)])
        self.rows = self._query(until, erased)

    @property
    def has_times(self) -> bool:
        return self._time is not None

    def distinct_rows(self) -> str:
        """With repeated deliveries of one event marked. Only the few suspects are sorted."""
        if not self.table.find("event_id"):
            return self.rows
        repeats = self.space.store(
            "repeats",
            f"SELECT delivery FROM ({self.rows}) WHERE delivery IS NOT NULL GROUP BY 1 HAVING count(*) > 1",
        )
        if not self.space.value(f"SELECT count(*) FROM {repeats}"):
            return self.rows
        again = "row_number() OVER (PARTITION BY delivery, user_id, dropped ORDER BY time) > 1"
        dropped = f"coalesce(dropped, {first_reason({Reason.DUPLICATE: again})})"
        return f"""FROM ({self.rows}) ANTI JOIN {repeats} USING (delivery)
                   UNION ALL SELECT * REPLACE ({dropped} AS dropped)
                   FROM ({self.rows}) SEMI JOIN {repeats} USING (delivery)"""

    def account(self, read: int, dropped: Counter[Reason]) -> dict[str, int]:
        """Dropped rows by reason. Refuses a log in which too many are unreadable."""
        counts = dropped + Counter({Reason.BROKEN_LINE: self.table.broken_lines()[0]})
        unreadable = Counter({reason: rows for reason, rows in counts.items() if reason.is_unreadable})
        if unreadable.total() > getattr(self.table.location, "max_bad_share", 0) * read:
            raise UserError(
                f"{unreadable.total():,} rows of {self.table.name} cannot be used, most for this reason: "
                f"{unreadable.most_common()[0][0].words}. To go on without them, raise source.max_bad_share."
            )
        return {reason.words: counts[reason] for reason in sorted(counts)}

    def _query(self, until: int | None, erased: Collection[str]) -> str:
        table, user = self.table, self._user
        columns = {
            "user_id": as_id(table, user, integer=user.type.id in INTEGERS),
            "time": as_time(table, self._time) if self._time else "0",
            "lost_digits": lost_digits(user) or "false",
            "bad_number": " OR ".join(self._bad_numbers) or "false",
            **self._columns,
        }
        if event_id := table.find("event_id"):
            parts = [field.sql for field in (event_id, user, table.find("item"), self._action) if field]
            columns["delivery"] = (
                f"CASE WHEN {as_text(table, event_id)} IS NOT NULL THEN hash({', '.join(parts)}) END"
            )
        dropped = first_reason(
            {
                Reason.NO_USER: "user_id IS NULL",
                Reason.HEADER: f"user_id = {literal(user.name)}"
                if table.hand_written and not user.name.isdecimal()
                else None,
                Reason.ERASED: f"user_id IN ({literals(erased)})" if erased else None,
                Reason.LOST_DIGITS: "lost_digits",
                Reason.BAD_TIME: f"time IS NULL OR time < 0 OR time > {LAST_SECOND}",
                Reason.BAD_NUMBER: "bad_number",
                Reason.TOO_NEW: None if until is None else f"time >= {until}",
            }
        )
        selected = ", ".join(f"{sql} AS {quoted(name)}" for name, sql in columns.items())
        return f"SELECT *, {dropped} AS dropped FROM (SELECT {selected} FROM ({table.rows()}))"

    def _usable_metrics(self, analysis: Analysis) -> dict[str, Metric]:
        """A built-in metric that nobody asked for is left out if the log lacks its columns."""
        usable, asked_for = {}, [analysis.primary, *(analysis.guardrails or []), *analysis.metrics]
        for name, metric in analysis.all_metrics.items():
            parts = {
                key: parse_expression(self.space.connection, f"experiment.metrics.{name}.{key}", sql)
                for key in ("numerator", "denominator")
                if (sql := getattr(metric, key))
            }
            lacking = [
                column for part in parts.values() for column in part.columns if not self._field(column)
            ]
            if lacking and name in asked_for:
                raise UserError(
                    f"The metric '{name}' needs a column '{lacking[0]}', which {self.table.name} lacks. "
                    f"{did_you_mean(lacking[0], self.table.fields)}"
                )
            if not lacking:
                usable[name] = metric.model_copy(
                    update={key: self._bind(part) for key, part in parts.items()}
                )
        return usable

    def _bind(self, expression: Expression) -> str:
        """Add the expression's columns, and try it alone so that a mistake names its setting."""
        for column in expression.columns:
            if field_name(column) not in self._columns and (field := self._field(column)):
                self._columns[field_name(column)] = self._typed(field)
        fields = ", ".join(["1", *(f"{sql} AS {quoted(name)}" for name, sql in self._columns.items())])
        try:
            sample = f"SELECT {fields} FROM ({self.table.preview()}) LIMIT 100"
            self.space.rows(f"SELECT sum({expression.sql}::DOUBLE) FROM ({sample})")
        except (duckdb.ProgrammingError, duckdb.DataError) as error:
            cause = first_line(error).replace(field_name(""), "")
            raise UserError(f"{expression.setting} fails on {self.table.name}: {cause}") from None
        return expression.sql

    def _field(self, column: str) -> Field | None:
        if column.lower() == "action":
            return self._action
        name = named(column, list(self.table.fields))
        return self.table.fields[name] if name else None

    def _typed(self, field: Field) -> str:
        table = self.table
        if field == self._action:
            return action_sql(as_text(table, field))
        number = None if field in (self._user, table.find("item")) else as_number(table, field)
        if number is None:
            return as_written(table, field)
        if field.type.id == "varchar":
            self._bad_numbers.append(is_unreadable(field, number))
        return f"coalesce({number}, 0)"
