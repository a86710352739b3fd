"""Who is in which arm, and their events summed by day, in DuckDB."""

from collections import Counter

from tastemaker.data.reasons import Reason
from tastemaker.data.recipe import DAY
from tastemaker.data.workspace import literal
from tastemaker.errors import UserError
from tastemaker.experiments.assignment import Assignment, bucket_sql
from tastemaker.experiments.events import ExperimentEvents

MAX_ARMS = 50


class UserDays:
    """Fills two tables, by one of its `enrol_` methods.

    enrolled   each user's first arm, and since when
    user_days  sums by user and day. Rows whose arm is null do not count, but may serve CUPED.
    """

    def __init__(self, events: ExperimentEvents) -> None:
        self.events, self._space = events, events.space
        parts = (sql for metric in events.metrics.values() for sql in (metric.numerator, metric.denominator))
        self.sums = {sql: f"sum_{at}" for at, sql in enumerate(dict.fromkeys(filter(None, parts)))}
        self._rows = events.distinct_rows()

    def enrol_by_column(self, arm: str) -> None:
        """`arm` is SQL for a row's arm. Where every row has one, a single pass is enough."""
        self._sum(f"({self._rows})", arm)
        if self._space.value(
            """SELECT count(*) FROM user_days WHERE arm IS NULL AND dropped IS NULL
               AND day >= (SELECT min(day) FROM user_days WHERE arm IS NOT NULL)"""
        ):
            self.enrol_by_exposure(arm)
        else:
            self._enrol("FROM user_days")

    def enrol_by_exposure(self, arm: str) -> None:
        """Rows for which `arm` is not null are exposures. A user's events count from their first."""
        self._enrol(f"SELECT user_id, {arm} AS arm, time AS since, dropped FROM ({self.events.rows})")
        joined = f"({self._rows}) LEFT JOIN (SELECT user_id, since AS exposed FROM enrolled) USING (user_id)"
        self._sum(joined, "CASE WHEN time >= exposed THEN true END")

    def enrol_by_hash(self, assignment: Assignment, started: int) -> None:
        """Everyone with an event since `started` counts, in the arm that they were assigned."""
        self._sum(f"({self._rows})", f"CASE WHEN time >= {started} THEN true END")
        arm = " ".join(f"WHEN bucket < {end} THEN {literal(arm)}" for end, arm in assignment.ranges)
        self._enrol(
            f"""SELECT *, CASE {arm} END AS arm, NULL AS dropped FROM (
                    SELECT user_id, {bucket_sql(literal(assignment.experiment), "user_id")} AS bucket,
                           min(since) AS since
                    FROM user_days WHERE arm AND dropped IS NULL GROUP BY user_id)"""
        )

    def arms(self) -> list[str]:
        found = self._space.rows(
            f"SELECT DISTINCT unnest([arm, lowest, highest]) FROM enrolled LIMIT {MAX_ARMS + 1}"
        )
        if len(found) > MAX_ARMS:
            raise UserError(f"The log has more than {MAX_ARMS} arms. Does --arm name the right column?")
        return sorted(arm for (arm,) in found)

    def _enrol(self, exposures: str) -> None:
        self._space.connection.execute(
            f"""CREATE TEMP TABLE enrolled AS
                SELECT user_id, min(since) AS since, min(arm) AS lowest, max(arm) AS highest,
                       arg_min(arm, (since, hash(user_id, arm))) AS arm
                FROM (SELECT user_id, arm, min(since) AS since FROM ({exposures})
                      WHERE arm IS NOT NULL AND dropped IS NULL GROUP BY 1, 2)
                GROUP BY user_id"""
        )

    def _sum(self, source: str, arm: str) -> None:
        sums = ", ".join(f"coalesce(sum({sql}::DOUBLE), 0) AS {name}" for sql, name in self.sums.items())
        self._space.connection.execute(
            f"""CREATE OR REPLACE TEMP TABLE user_days AS
                SELECT user_id, (time // {DAY})::INTEGER AS day, {arm} AS arm, dropped,
                       min(time) AS since, count(*) AS row_count, {sums}
                FROM {source} GROUP BY 1, 2, 3, 4"""
        )
        self._account()

    def _account(self) -> None:
        rows = self._space.rows(
            "SELECT dropped, arm IS NOT NULL, sum(row_count) FROM user_days GROUP BY 1, 2"
        )
        usable = {counted: count for reason, counted, count in rows if reason is None}
        dropped = Counter[Reason]()
        for reason, _, count in rows:
            if reason:
                dropped[Reason(reason)] += count
        self.rows_counted: int = usable.get(True, 0)
        self.rows_left_out = self.events.account(sum(count for *_, count in rows), dropped)
        if False in usable:
            self.rows_left_out["before or outside the experiment"] = usable[False]
