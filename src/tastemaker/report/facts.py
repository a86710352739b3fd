"""What pages show of the data and the lists."""

from typing import NamedTuple

import numpy as np

from tastemaker.data.events import Events
from tastemaker.data.histories import Histories
from tastemaker.data.ids import Id
from tastemaker.data.interactions import Interactions
from tastemaker.data.recipe import DAY
from tastemaker.data.workspace import Workspace
from tastemaker.recommender.recommender import Recommender

Volume = dict[str, dict[int, float]]
"""Counts by action, then by day since 1970."""

SAMPLE_USERS = 6
SHOWN_ITEMS = 8
_MOST_ACTIONS = 6
_TAIL_POINTS = 200


class LongTail(NamedTuple):
    points: list[tuple[float, float]]
    """An item's rank and its users, at ranks evenly spaced on a log scale."""
    head_share: float
    """The share of pairs that the top tenth of the liked items hold."""
    unliked: int


class Entry(NamedTuple):
    item_id: Id
    title: str | None
    note: str
    reason: str = ""


class SampleUser(NamedTuple):
    user_id: Id
    liked: int
    history: list[Entry]
    recommended: list[Entry]


def long_tail(data: Interactions) -> LongTail:
    fans = data.histories.fans()
    fans = np.sort(fans[fans > 0])[::-1]
    ranks = np.unique(np.geomspace(1, len(fans), _TAIL_POINTS).round().astype(int))
    head_share = float(fans[: max(len(fans) // 10, 1)].sum() / fans.sum())
    points = list(zip(ranks.tolist(), fans[ranks - 1].tolist(), strict=True))
    return LongTail(points, head_share, len(data.items) - len(fans))


def events_by_day(events: Events) -> Volume:
    if (end := events.as_of) is None:
        return {}
    return daily_volume(events.space, f"FROM ({events.sql}) WHERE time <= {end}")


def daily_volume(space: Workspace, events: str) -> Volume:
    """The commonest actions by name, and the rest together. `events` is a query with action and time."""
    counts = space.rows(f"""
        WITH daily AS (
            SELECT coalesce(action, 'events') AS action, time // {DAY} AS day, count(*) AS n
            FROM ({events}) GROUP BY ALL
        ), ranked AS (
            SELECT action, row_number() OVER (ORDER BY sum(n) DESC, action) AS place FROM daily GROUP BY 1
        )
        SELECT if(place <= {_MOST_ACTIONS}, action, 'other'), day, sum(n)
        FROM daily JOIN ranked USING (action) GROUP BY 1, 2 ORDER BY min(place), day""")
    volume: Volume = {}
    for action, day, count in counts:
        volume.setdefault(action, {})[day] = count
    return volume


def pairs_by_day(data: Interactions) -> Volume:
    """A model keeps only each pair's last day."""
    times = data.histories.last_seen
    counts = np.bincount(times[times > 0] // DAY)
    days = np.flatnonzero(counts)
    return {"pairs": dict(zip(days.tolist(), counts[days].tolist(), strict=True))} if len(days) else {}


def sample_users(recommender: Recommender) -> list[SampleUser]:
    """Users from light to heavy, evenly spaced by the length of their history."""
    lengths = np.diff(recommender.data.histories.starts)
    by_activity = np.argsort(lengths, kind="stable")
    places = np.unique((np.linspace(0.15, 0.95, SAMPLE_USERS) * len(lengths)).astype(int))
    return [_sample_user(recommender, number) for number in by_activity[places].tolist()]


def latest_likes(recommender: Recommender, row: Histories) -> list[Entry]:
    """One user's newest likes, with their scores."""
    liked = np.flatnonzero(row.totals > 0)
    shown = liked[np.lexsort((row.totals[liked], row.last_seen[liked]))[::-1][:SHOWN_ITEMS]]
    scores = [f"{total:,.0f}" if total >= 100 else f"{total:.3g}" for total in row.totals[shown].tolist()]
    return _entries(recommender, recommender.data.items.to_list(row.items[shown]), scores)


def _sample_user(recommender: Recommender, number: int) -> SampleUser:
    data = recommender.data
    [user_id], row = data.users.to_list(np.array([number])), data.histories.take(slice(number, number + 1))
    recommended = recommender.recommend(user_id, SHOWN_ITEMS)
    return SampleUser(
        user_id,
        int(np.count_nonzero(row.totals > 0)),
        latest_likes(recommender, row),
        _entries(recommender, [one.item_id for one in recommended], [one.source for one in recommended]),
    )


def _entries(recommender: Recommender, ids: list[Id], notes: list[str]) -> list[Entry]:
    return list(map(Entry, ids, recommender.titles(ids), notes))
