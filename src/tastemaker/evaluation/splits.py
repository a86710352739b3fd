"""Ways to set some events aside. Each is a condition on the events, so row order cannot matter."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime

from tastemaker.data.events import Events
from tastemaker.data.recipe import DAY
from tastemaker.errors import UserError

TEST_SHARE = 0.2
MONTH = 30 * DAY
ENOUGH_USERS = 1000


@dataclass(frozen=True)
class Split:
    train: Events
    test: Events
    description: str


def default_split(events: Events, seed: int = 0, share: float = TEST_SHARE) -> Split:
    """By time, or by pair if the log has no times to tell its events apart."""
    if events.has_times and (cut := _default_cut(events, share)):
        return _cut_at(events, cut, _end_of(events))
    return random_split(events, share, seed)


def time_split(events: Events, days: float | None = None, share: float = TEST_SHARE) -> Split:
    """Hold out the last `days`. Default: the newest `share` of the likes, or a month if that is ample."""
    return rolling_splits(events, 1, days, share)[0]


def rolling_splits(
    events: Events, windows: int, days: float | None = None, share: float = TEST_SHARE
) -> list[Split]:
    """Test periods of equal length, oldest first, each trained on all that came before it."""
    end = _end_of(events)
    if days is not None:
        length = max(round(days * DAY), 1)
    elif cut := _default_cut(events, min(share, 0.5 / windows)):
        length = end - cut
    else:
        raise UserError(
            "Nearly all events have the same time, so time cannot split them. Use --split random."
        )
    start = events.space.value(f"SELECT min(time) FROM ({events.sql}) WHERE score > 0")
    if start is None or end - windows * length < start:
        raise UserError(
            f"Testing on {windows * length / DAY:.3g} days leaves nothing to train on: the events span "
            f"{(end - (start or end)) / DAY:.3g} days. Lower --days or --windows."
        )
    return [_cut_at(events, end - back * length, end - (back - 1) * length) for back in range(windows, 0, -1)]


def random_split(events: Events, share: float = TEST_SHARE, seed: int = 0) -> Split:
    """Hold out a share of the user-item pairs, each with all of its events."""
    held = f"{_lot(events, seed)} < {int(share * 2**64)}"
    return _divided(events, held, f"a random {share:.0%} of the user-item pairs")


def leave_last_out(events: Events, seed: int = 0) -> Split:
    """Hold out the last like of each user who likes more than one item. Lots break ties."""
    last = events.space.store(
        "last",
        f"""
        SELECT user_id AS owner, unnest(max({{'since': coalesce(time, 0), 'lot': {_lot(events, seed)},
            'item': item_id}}))
        FROM ({events.sql}) WHERE score > 0 GROUP BY 1 HAVING min(item_id) <> max(item_id)""",
    )
    held = f"EXISTS (FROM {last} WHERE owner = user_id AND item = item_id AND since <= coalesce(time, 0))"
    return _divided(events, held, "each user's last item")


def _divided(events: Events, held: str, description: str) -> Split:
    test = events.where(held)
    if events.recipe.scoring.as_of or events.recipe.scoring.window_days:
        test = test.where(f"time BETWEEN {events.recipe.window_start(events.as_of) or 0} AND {events.as_of}")
    return Split(events.where(f"NOT ({held})"), test, description)


def _lot(events: Events, seed: int) -> str:
    """A random 64-bit number for each pair. A split within a split must draw anew."""
    depth = (events.condition or "").count("hash(")
    return f"hash(concat_ws('|', user_id, item_id, {seed}, {depth}))"


def _cut_at(events: Events, cut: int, end: int) -> Split:
    train = events.where(f"time IS NULL OR time <= {cut}")
    if events.recipe.scoring.as_of:
        scoring = events.recipe.scoring.model_copy(update={"as_of": datetime.fromtimestamp(cut, UTC)})
        train = replace(train, recipe=replace(events.recipe, scoring=scoring))
    period = f"{_moment(cut + 1)} to {_moment(end)} UTC ({(end - cut) / DAY:.3g} days)"
    return Split(train, events.where(f"time > {cut} AND time <= {end}"), period.replace("(1 days", "(1 day"))


def _end_of(events: Events) -> int:
    if not events.has_times or events.as_of is None:
        raise UserError(
            "A split by time needs times, and none were found. Use --time COLUMN or --split random."
        )
    return events.as_of


def _default_cut(events: Events, share: float) -> int | None:
    """The last second of training, or None if no cut leaves likes on both sides."""
    if (end := events.as_of) is None:
        return None
    start = events.recipe.window_start(end) or 0
    likes = f"FROM ({events.sql}) WHERE score > 0 AND time BETWEEN {start} AND {end}"
    [(cut, moments)] = events.space.rows(f"""
        SELECT coalesce(max(time) FILTER (so_far <= {1 - share} * total), min(time)), count(*)
        FROM (SELECT time, sum(n) OVER (ORDER BY time) AS so_far, sum(n) OVER () AS total
            FROM (SELECT time, count(*) AS n {likes} GROUP BY 1))""")
    if moments < 2:
        return None
    last_month = f"SELECT count(DISTINCT user_id) {likes} AND time > {end - MONTH}"
    return end - MONTH if cut < end - MONTH and events.space.value(last_month) >= ENOUGH_USERS else int(cut)


def _moment(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M")
