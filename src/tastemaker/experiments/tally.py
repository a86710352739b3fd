"""Users' totals as arrays, taken from DuckDB one day at a time so that memory follows the users."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import pairwise

import numpy as np

from tastemaker.arrays import Array, Mask
from tastemaker.data.workspace import literals
from tastemaker.errors import UserError
from tastemaker.experiments.inference import Totals
from tastemaker.experiments.user_days import UserDays

EPOCH = date(1970, 1, 1)


@dataclass(frozen=True)
class Cohort:
    """Some users' totals, by metric. The users of an arm lie side by side."""

    arms: dict[str, slice]
    totals: dict[str, Totals]
    before: dict[str, Totals]
    """Totals from before the experiment, for the metrics that have any."""

    @property
    def sizes(self) -> dict[str, int]:
        return {arm: users.stop - users.start for arm, users in self.arms.items()}


class Tally:
    """The enrolled users, numbered arm by arm, and their totals as arrays."""

    def __init__(
        self, summed: UserDays, arms: list[str], cuped_days: int, first_day: int | None = None
    ) -> None:
        """`first_day` is when the experiment's first phase began. Default: the first day that counts."""
        self.arms, self.timed = arms, summed.events.has_times
        self._space, self._metrics, self._sums = summed.events.space, summed.events.metrics, summed.sums
        space = self._space
        numbered = space.store(
            "numbered",
            f"""SELECT (row_number() OVER (ORDER BY place, user_id) - 1)::INTEGER AS number, *
                FROM (SELECT user_id, list_position([{literals(arms)}], arm) - 1 AS place FROM enrolled)""",
        )
        sizes = dict(space.rows(f"SELECT place, count(*) FROM {numbered} GROUP BY 1"))
        self._edges = np.cumsum([0, *(sizes.get(place, 0) for place in range(len(arms)))])
        self._table = space.store(
            "sums",
            f"""SELECT number, day, arm IS NOT NULL AS counted, {", ".join(self._sums.values())}
                FROM user_days JOIN {numbered} USING (user_id) WHERE dropped IS NULL""",
        )
        self.active_by_day: dict[int, int] = dict(
            space.rows(f"SELECT day, count(*) FROM {self._table} WHERE counted GROUP BY 1 ORDER BY 1")
        )
        self.users_in_two_arms: int = space.value("SELECT count(*) FROM enrolled WHERE lowest != highest")
        self.rows_counted, self.rows_left_out = summed.rows_counted, summed.rows_left_out
        # Days of an earlier phase will not do for CUPED: the arms already differed then.
        first_day = min(self.active_by_day, default=0) if first_day is None else first_day
        _, before = self._fetch(f"NOT counted AND day >= {first_day - cuped_days} AND day < {first_day}")
        self._before = {name: totals for name, totals in self._totals(before).items() if totals.value}

    def by_day(self) -> Iterator[tuple[date, Cohort, Cohort]]:
        """Each day, its active users with that day's totals, and all users so far with theirs."""
        enrolled, running = self._fetch("false")
        for day in self.active_by_day:
            active, today = self._fetch(f"counted AND day = {day}")
            enrolled |= active
            running = {sql: running[sql] + today[sql] for sql in today}
            yield (
                EPOCH + timedelta(day),
                self._cohort(active, today, {}),
                self._cohort(enrolled, running, self._before),
            )

    def nobody(self) -> Cohort:
        return self._cohort(*self._fetch("false"), {})

    def _fetch(self, condition: str) -> tuple[Mask, dict[str, Array]]:
        query = f"SELECT * EXCLUDE (day, counted) FROM {self._table} WHERE {condition}"
        rows, users = self._space.connection.execute(query).fetchnumpy(), self._edges[-1]
        numbers = np.asarray(rows["number"], np.intp)
        sums = {sql: np.bincount(numbers, np.asarray(rows[name]), users) for sql, name in self._sums.items()}
        for name, metric in self._metrics.items():
            if not all(abs(sums[sql]).sum() < 1e100 for sql in (metric.numerator, metric.denominator) if sql):
                raise UserError(
                    f"The metric '{name}' is infinite for some events. Look for a division by zero."
                )
        return np.bincount(numbers, minlength=users) > 0, sums

    def _totals(self, sums: dict[str, Array]) -> dict[str, Totals]:
        totals = {}
        for name, metric in self._metrics.items():
            above = sums[metric.numerator]
            below = sums[metric.denominator] if metric.denominator else np.ones(len(above))
            totals[name] = Totals((above > 0) * 1.0 if metric.once_per_user else above, below)
        return totals

    def _cohort(self, members: Mask, sums: dict[str, Array], before: dict[str, Totals]) -> Cohort:
        numbers = np.flatnonzero(members)
        edges = np.searchsorted(numbers, self._edges).tolist()
        chosen = slice(None) if members.all() else numbers
        return Cohort(
            arms={arm: slice(*ends) for arm, ends in zip(self.arms, pairwise(edges), strict=True)},
            totals=self._totals({sql: values[chosen] for sql, values in sums.items()}),
            before={name: totals[chosen] for name, totals in before.items()},
        )
