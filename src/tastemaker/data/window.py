"""When the window ends."""

import time
from datetime import date, datetime
from datetime import time as clock

import numpy as np

from tastemaker.arrays import Array
from tastemaker.data.recipe import DAY
from tastemaker.data.times import zone_of
from tastemaker.data.workspace import Workspace

STRAY_SHARE = 0.001
STRAY_GAP = 30 * DAY
TIMES_AT_ONCE = 1 << 18

Days = list[tuple[int, int]]
"""Each day's last time and its count, in order."""


def chosen_end(as_of: date | datetime, timezone: str) -> int:
    moment = as_of if isinstance(as_of, datetime) else datetime.combine(as_of, clock.max)
    return int((moment if moment.tzinfo else moment.replace(tzinfo=zone_of(timezone))).timestamp())


def latest_plausible() -> int:
    """A day's grace covers a log whose time zone was left unset."""
    return int(time.time()) + DAY


def newest_time(space: Workspace, times: str) -> int | None:
    """The newest `time` in a query, passing over stray dates."""
    return newest_among(days_in(space, times))


def days_in(space: Workspace, times: str) -> Days:
    return space.rows(
        f"SELECT max(time), count(*) FROM ({times}) WHERE time >= 0 GROUP BY time // {DAY} ORDER BY 1"
    )


def newest_of(times: Array) -> int | None:
    """Likewise for an array of uint32, in which 0 stands for no time."""
    return newest_among(days_of(times))


def days_of(times: Array) -> Days:
    newest, counts = np.zeros(2**32 // DAY + 1, np.uint32), np.zeros(2**32 // DAY + 1, np.int64)
    for first in range(0, len(times), TIMES_AT_ONCE):
        block = times[first : first + TIMES_AT_ONCE]
        days = (block // DAY).astype(np.intp)
        np.maximum.at(newest, days, block)
        counts += np.bincount(days, minlength=len(counts))
        counts[0] -= len(block) - np.count_nonzero(block)
    return list(zip(newest[counts > 0].tolist(), counts[counts > 0].tolist(), strict=True))


def newest_among(days: Days) -> int | None:
    """Stray are dates in the future, unless most are, and a handful that come long after all the rest."""
    if not days:
        return None
    total = sum(count for _, count in days)
    past = [day for day in days if day[0] <= latest_plausible()]
    if past and (
        2 * sum(count for _, count in past) >= total or days[len(past)][0] - past[-1][0] > STRAY_GAP
    ):
        days = past
    newest, later = days[-1][0], 0
    for (earlier, _), (moment, count) in zip(days[-2::-1], days[::-1], strict=False):
        later += count
        if later > STRAY_SHARE * total:
            break
        if moment - earlier > STRAY_GAP:
            newest = earlier
    return int(newest)
