"""Add events up by user and item, in one pass that also counts the rows that it drops."""

from dataclasses import dataclass

from tastemaker.data.reasons import Reason, first_reason
from tastemaker.data.recipe import CLICKS, IMPRESSIONS, SEARCHES, Recipe, is_one_of
from tastemaker.data.workspace import Workspace


@dataclass(frozen=True)
class Tally:
    pairs: str
    """A query for user_id, item_id, total, hidden, last_seen, likes and kept (its rows that count)."""
    impressions: str
    """A query for item_id, shown and clicked."""
    read: int
    dropped: dict[Reason, int]
    table: str


def tally(space: Workspace, events: str, recipe: Recipe, as_of: int | None, *, has_actions: bool) -> Tally:
    """`as_of` is None when it is not yet known; nothing in the recipe depends on it then."""
    start = recipe.window_start(as_of)
    is_bounded = start is not None or recipe.scoring.as_of is not None
    uncounted = first_reason(
        {Reason.IMPRESSION: is_one_of(IMPRESSIONS), Reason.SEARCH: is_one_of(SEARCHES)},
        str(int(Reason.NO_WEIGHT)),
    )
    late = first_reason(
        {
            Reason.TOO_NEW: f"time > {as_of}" if is_bounded and as_of is not None else None,
            Reason.TOO_OLD: f"time < {start}" if start is not None else None,
        },
        f"CASE WHEN score IS NULL THEN {uncounted} END",
    )
    # A row that does not count, yet hides its item, must reach its pair. The rest collapse by reason.
    still_hides = f"reason > {Reason.DUPLICATE} AND reason <> {Reason.TOO_NEW}"
    judged = f"""
        SELECT *, reason IS NULL OR (hides AND ({still_hides})) AS paired,
            CASE WHEN reason IS NULL THEN {recipe.decayed("score", as_of)} END AS worth
        FROM (SELECT *, coalesce(dropped, {late}) AS reason FROM ({events}))"""
    # Each aggregate widens the hash table, so none is kept that the recipe already answers.
    is_count = not has_actions and recipe.gives_whole_numbers
    hide_seen, weighted = recipe.scoring.hide_seen, set(recipe.weights)
    is_plain = isinstance(hide_seen, bool) and weighted.isdisjoint(IMPRESSIONS + SEARCHES)
    likes = "count(*)" if is_count or recipe.always_likes else "count(CASE WHEN worth > 0 THEN true END)"
    clicks = f"count(CASE WHEN {is_one_of(CLICKS)} THEN true END)" if has_actions else "0"
    table = space.store(
        "tally",
        f"""
        SELECT CASE WHEN paired THEN user_id END AS user_id,
            CASE WHEN paired OR reason IN ({Reason.IMPRESSION}, {Reason.NO_WEIGHT})
                THEN item_id END AS item_id,
            reason,
            count(*) AS n,
            CAST({"count(*)" if is_count else recipe.total("worth")} AS FLOAT) AS total,
            {hide_seen if is_plain else "bool_or(hides)"} AS hidden,
            max(CASE WHEN worth > 0 THEN CAST(time AS UINTEGER) END) AS last_seen,
            CAST(least({likes}, 65535) AS USMALLINT) AS likes,
            {clicks} AS clicks
        FROM ({judged}) GROUP BY 1, 2, 3""",
    )
    counts = space.rows(f"SELECT reason, sum(n), count(user_id) FROM {table} GROUP BY 1 ORDER BY 1")
    columns = "user_id, item_id, total, hidden, last_seen, likes, n AS kept"
    pairs = f"SELECT {columns} FROM {table} WHERE reason IS NULL"
    if any(reason and paired for reason, _, paired in counts):
        only_hidden = f"SELECT DISTINCT user_id, item_id FROM {table} WHERE reason > 0 AND user_id NOTNULL"
        pairs = f"""
            SELECT user_id, item_id, coalesce(total, 0) AS total, coalesce(also, hidden) AS hidden, last_seen,
                coalesce(likes, 0) AS likes, coalesce(kept, 0) AS kept
            FROM ({pairs}) FULL JOIN (SELECT *, true AS also FROM ({only_hidden})) USING (user_id, item_id)"""
    impressions = f"""
        SELECT item_id, sum(n) FILTER (reason = {Reason.IMPRESSION}) AS shown,
            sum(clicks) FILTER (reason IS NULL OR reason = {Reason.NO_WEIGHT}) AS clicked
        FROM {table} GROUP BY 1"""
    dropped = {Reason(reason): int(rows) for reason, rows, _ in counts if reason}
    return Tally(pairs, impressions, sum(int(rows) for _, rows, _ in counts), dropped, table)


def without_rare(space: Workspace, pairs: str, recipe: Recipe) -> tuple[str, dict[Reason, int]]:
    """Apply the minimum counts, items first. A pair that stays hidden loses only its total."""
    dropped = {}
    for reason, column, minimum in (
        (Reason.RARE_ITEM, "item_id", recipe.scoring.min_item_users),
        (Reason.RARE_USER, "user_id", recipe.scoring.min_user_items),
    ):
        if minimum == 1:
            continue
        rare = (
            f"{column} IN (SELECT {column} FROM ({pairs}) GROUP BY 1 HAVING count_if(total > 0) < {minimum})"
        )
        marked = f"SELECT *, {rare} AS rare FROM ({pairs})"
        dropped[reason] = int(space.value(f"SELECT coalesce(sum(kept), 0) FROM ({marked}) WHERE rare"))
        cleared = ", ".join(
            f"if(rare, 0, {name}) AS {name}" for name in ("total", "last_seen", "likes", "kept")
        )
        pairs = f"SELECT user_id, item_id, hidden, {cleared} FROM ({marked}) WHERE hidden OR NOT rare"
    return pairs, {reason: rows for reason, rows in dropped.items() if rows}
