"""Accounts, items and ids that deserve a second look. A person judges these signs; nothing acts on them."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tastemaker.data.arrow import as_arrow
from tastemaker.data.events import Events
from tastemaker.data.interactions import Interactions
from tastemaker.data.recipe import DAY
from tastemaker.data.workspace import Workspace, literal

FEWEST_BOT_EVENTS = 100
BOT_SIGNS = {
    "far more events than 99% of users": "events > 5 * busy AND events > 50 * typical",
    "acted on most of the items": "all_items >= 200 AND items > 0.8 * all_items",
    "active round the clock": "hours_a_day >= 23",
    "acts at a fixed interval": "steps >= 50 AND same_steps >= 0.9 * steps",
    "acts faster than a person": "seconds_an_hour >= 1000",
}
# What a bill lists beside the goods. The word must end a short name, so a "carriage clock" is no charge.
CHARGES = (
    r"^(\S+\s+){0,2}(postage|shipping|carriage|freight|delivery|handling|fees?|(sur)?charges?|commission"
    r"|discounts?|coupon|voucher|adjustment|rounding|refund|deposit|tax|vat)$"
    r"|^(manual|misc(ellaneous)?|samples?|gift[ _-]?(card|wrap(ping)?)|test|unknown|undefined)$"
    r"|^(versand(kosten)?|porto|rabatt)$"
    r"|^.{0,6}(运费|邮费|差价|手续费|优惠券|测试商品)"
)
ITEM_SIGNS = {
    "named like a charge or a placeholder": f"regexp_matches(name, {literal(CHARGES)})",
    "its id breaks the pattern of the others": "patterned AND kin < 0.01 * all_items",
    "nearly always a negative score": "users >= 5 AND negative >= 0.8 * users",
    "nearly every user has it": "all_users >= 100 AND all_items >= 100 AND users > 0.8 * all_users",
}


class Suspect(NamedTuple):
    id: str
    size: int
    """An account's events, or an item's users."""
    signs: list[str]


def likely_bots(events: Events, data: Interactions) -> list[Suspect]:
    space = events.space
    acts = f"SELECT user_id, item_id, time FROM ({events.sql}) WHERE score IS NOT NULL"
    counts = space.store("activity", f"SELECT user_id, count(*) AS events FROM ({acts}) GROUP BY 1")
    found = space.rows(f"""
        WITH heavy AS (
            FROM ({acts}) SEMI JOIN (FROM {counts} WHERE events >= {FEWEST_BOT_EVENTS}) USING (user_id)),
        -- The lines of one order share a time, and count as one moment.
        moments AS (SELECT DISTINCT user_id, time FROM heavy WHERE time IS NOT NULL),
        hours AS (SELECT user_id, time // 3600 AS hour, count(*) AS seconds FROM moments GROUP BY ALL),
        days AS (SELECT user_id, count(*) AS n, max(seconds) AS most FROM hours GROUP BY user_id, hour // 24),
        gaps AS (
            SELECT user_id, time - lag(time) OVER (PARTITION BY user_id ORDER BY time) AS gap FROM moments),
        rhythm AS (SELECT user_id, count(*) AS n FROM gaps WHERE gap < {DAY} GROUP BY user_id, gap)
        SELECT CAST(user_id AS VARCHAR), events, {_signs(BOT_SIGNS)} AS signs
        FROM {counts}
        JOIN (SELECT user_id, count(DISTINCT item_id) AS items FROM heavy GROUP BY 1) USING (user_id)
        LEFT JOIN (SELECT user_id, max(n) AS hours_a_day, max(most) AS seconds_an_hour FROM days GROUP BY 1)
            USING (user_id)
        LEFT JOIN (SELECT user_id, sum(n) AS steps, max(n) AS same_steps FROM rhythm GROUP BY 1)
            USING (user_id),
        (SELECT median(events) AS typical, {len(data.items)} AS all_items FROM {counts}),
        (SELECT events AS busy FROM {counts} ORDER BY events DESC LIMIT 1 OFFSET {len(data.users) // 100 + 1})
        WHERE len(signs) > 0 ORDER BY events DESC, user_id""")
    return _unusual([Suspect(*row) for row in found], len(data.users))


def likely_non_products(space: Workspace, data: Interactions) -> list[Suspect]:
    histories, size = data.histories, len(data.items)
    has_titles = data.catalog is not None and "title" in data.catalog.column_names
    facts = {
        "item_id": data.items.ids,
        "title": data.catalog["title"] if data.catalog and has_titles else pa.nulls(size, pa.string()),
        "users": as_arrow(np.bincount(histories.items, minlength=size)),
        "negative": as_arrow(np.bincount(histories.items[histories.totals < 0], minlength=size)),
    }
    # "85123A" has the shape "9a". Where three shapes cover nearly all ids, a rare kind stands out.
    found = space.rows(rf"""
        WITH items AS (
            SELECT *, CAST(item_id AS VARCHAR) AS id, lower(trim(coalesce(title, id))) AS name,
                regexp_replace(regexp_replace(id, '\pL+', 'a', 'g'), '\d+', '9', 'g') AS shape
            FROM {space.register(pa.table(facts))}),
        usual AS (
            SELECT count(*) AS n FROM items WHERE contains(shape, '9') GROUP BY shape ORDER BY n DESC LIMIT 3)
        SELECT id, users, {_signs(ITEM_SIGNS)} AS signs
        FROM (SELECT *, count(*) OVER (PARTITION BY shape[1], contains(shape, '9')) AS kin FROM items),
            (SELECT sum(n) >= 0.95 * {size} AS patterned, {size} AS all_items, {len(data.users)} AS all_users
            FROM usual)
        WHERE len(signs) > 0 AND users > 0 ORDER BY len(signs) DESC, users DESC, id""")
    return _unusual([Suspect(*row) for row in found], size)


def case_twins(events: Events, column: str) -> list[list[str]]:
    """Groups of ids that differ only by letter case, among all rows, even dropped ones."""
    found = events.space.rows(f"""
        WITH ids AS (SELECT CAST(id AS VARCHAR) AS id FROM (
            SELECT DISTINCT {column} AS id FROM {events.cached().stored} WHERE typeof({column}) = 'VARCHAR'))
        SELECT list(id ORDER BY id) FROM ids
        WHERE lower(id) IN (SELECT lower(id) FROM ids GROUP BY 1 HAVING count(*) > 1)
        GROUP BY lower(id) ORDER BY 1""")
    return [group for (group,) in found]


def _signs(signs: dict[str, str]) -> str:
    cases = ", ".join(f"CASE WHEN {test} THEN {literal(name)} END" for name, test in signs.items())
    return f"list_filter([{cases}], lambda sign: sign IS NOT NULL)"


def _unusual(suspects: list[Suspect], population: int) -> list[Suspect]:
    """A sign that many show is how the log works, such as a player that reports once a minute."""
    counts = Counter(sign for suspect in suspects for sign in suspect.signs)
    common = {sign for sign, count in counts.items() if count > max(5, 0.1 * population)}
    kept = (one._replace(signs=[sign for sign in one.signs if sign not in common]) for one in suspects)
    return [suspect for suspect in kept if suspect.signs]
