"""What a log holds, in numbers that help to choose the settings."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np

from tastemaker.arrays import Array
from tastemaker.data.arrow import as_arrow
from tastemaker.data.catalog import FOUND_IN_EVENTS
from tastemaker.data.columns import usual
from tastemaker.data.events import Events
from tastemaker.data.feed import Feed
from tastemaker.data.ids import Id
from tastemaker.data.interactions import Interactions
from tastemaker.data.recipe import AGAINST, DAY, IMPRESSIONS, SEARCHES
from tastemaker.data.settings import CatalogSource

Row = dict[str, Any]
MOST_ACTIONS = 50
EXAMPLE_LENGTH = 40
SECRET = re.compile("pass|pwd|secret|token|密码", re.IGNORECASE)


@dataclass(frozen=True)
class Profile:
    """Each answer is plain data, ready for JSON. Activity covers the whole log; scores cover the window."""

    events: Events
    data: Interactions
    catalog: CatalogSource
    top: int = 10

    def columns(self) -> list[Row]:
        return [row for feed in self.events.feeds for row in self._columns_of(feed)]

    def dates(self) -> Row | None:
        query = f"SELECT min(time), max(time), count(DISTINCT time // {DAY}) FROM ({self.events.sql})"
        [(first, last, days)] = self.events.space.rows(query)
        if first is None:
            return None
        return {"first": iso(first), "last": iso(last), "active_days": days, "as_of": iso(self.data.as_of)}

    def actions(self) -> list[Row]:
        """An action that is fifty times rarer than the commonest sign of interest suggests a weight of 50."""
        if not self.events.has_actions:
            return []
        found = self.events.space.rows(f"""
            SELECT action, count(*) AS n, n / sum(n) OVER (), count(DISTINCT user_id), avg(score)
            FROM ({self.events.sql}) GROUP BY 1 ORDER BY n DESC, action LIMIT {MOST_ACTIONS}""")
        neutral = (*IMPRESSIONS, *SEARCHES, None, "")
        commonest = max((n for action, n, *_ in found if action not in neutral + AGAINST), default=1)

        def weight(action: str | None, events: int) -> float:
            size = float(f"{max(commonest / events, 1):.2g}")
            return 0.0 if action in neutral else -size if action in AGAINST else size

        names = ("action", "events", "share", "users", "mean_score")
        return [dict(zip(names, row, strict=True), suggested_weight=weight(*row[:2])) for row in found]

    def sparsity(self) -> Row:
        owners, items, _ = self._likes()
        per_user, per_item = (counts[counts > 0] for counts in (np.bincount(owners), np.bincount(items)))
        return {
            "users": len(self.data.users),
            "items": len(self.data.items),
            "pairs": len(items),
            "density": len(items) / len(self.data.users) / len(self.data.items),
            "median_items_a_user": float(np.median(per_user)),
            "median_users_an_item": float(np.median(per_item)),
            "users_with_one_item": int((per_user == 1).sum()),
            "items_nobody_likes": len(self.data.items) - len(per_item),
        }

    def repeats(self) -> Row:
        """The share of signs of interest that repeat a user and an item: at all, and on a new day."""
        [(again, later)] = self.events.space.rows(f"""
            SELECT 1 - count(*) / sum(n), sum(greatest(days - 1, 0)) / sum(n) FROM (
                SELECT count(*) AS n, count(DISTINCT time // {DAY}) AS days
                FROM ({self.events.sql}) WHERE score > 0 GROUP BY user_id, item_id)""")
        return {"rate": again, "on_a_later_day": later if self.events.has_times else None}

    def active_users(self) -> list[Row]:
        found = self._most_active("user_id", "item_id")
        return [{"user_id": user, "events": events, "items": items} for user, events, items in found]

    def active_items(self) -> list[Row]:
        found = self._most_active("item_id", "user_id")
        return [self.item(item) | {"events": events, "users": users} for item, events, users in found]

    def reach(self) -> Array:
        """Each item's column sum, once each user's scores add up to 1: how many users' worth it has."""
        owners, items, scores = self._likes()
        return np.bincount(items, scores / np.bincount(owners, scores)[owners], len(self.data.items))

    def widest_reach(self) -> list[Row]:
        reach = self.reach()
        best = np.argsort(-reach, kind="stable")[: self.top]
        rows = zip(self.data.items.to_list(best), reach[best].tolist(), strict=True)
        return [self.item(item) | {"reach": own, "share": own / float(reach.sum())} for item, own in rows]

    def preferences(self, user: int) -> Row:
        """One user's items, best first, and the share of their scores that each category has."""
        history = self.data.histories.take(slice(user, user + 1))
        liked = history.totals > 0
        shares = np.zeros(len(liked))
        shares[liked] = self.data.scaling.apply(history.totals[liked])
        shares /= shares.sum() or 1
        items = [
            self.item(self.data.items.to_list(history.items[at : at + 1])[0])
            | {
                "score": float(history.totals[at]),
                "share": float(shares[at]),
                "events": int(history.counts[at]),
                "last_seen": iso(int(history.last_seen[at]) or None),
            }
            for at in np.argsort(-history.totals, kind="stable")[: self.top]
        ]
        return {
            "user_id": str(self.data.users.ids[user].as_py()),
            "liked": int(liked.sum()),
            "disliked": int((history.totals < 0).sum()),
            "items": items,
            "categories": self._categories(history.items[liked], shares[liked]),
        }

    def item(self, item: Id) -> Row:
        catalog, number = self.data.catalog, self.data.items.find(item)
        has_title = catalog is not None and "title" in catalog.column_names and number >= 0
        return {
            "item_id": str(item),
            "title": catalog["title"][number].as_py() if catalog and has_title else None,
        }

    def _columns_of(self, feed: Feed) -> list[Row]:
        table, uses = feed.table, list(feed.roles.items())
        uses += [("scoring", field.name) for field in feed.named.values() if field]
        if not self.events.catalog:
            for role, names in FOUND_IN_EVENTS.items():
                uses.append((role, getattr(self.catalog, role) or usual(names, list(table.fields)) or ""))
        cells = ", ".join(f"any_value(CAST({field.sql} AS VARCHAR))" for field in table.fields.values())
        [examples] = table.space.rows(f"SELECT {cells} FROM (FROM ({table.preview()}) LIMIT 100)")
        kinds = {
            "user": "integer ids" if self.data.users.is_integer else "text ids",
            "item": "integer ids" if self.data.items.is_integer else "text ids",
            "time": f"{feed.source.timezone} unless it says otherwise",
        }
        rows = []
        for name, example in zip(table.fields, examples, strict=True):
            roles = dict.fromkeys(role for role, column in uses if column == name)
            read_as = ", ".join(kinds[role] for role in roles if role in kinds)
            rows.append(
                {
                    "source": table.name,
                    "column": name,
                    "used_as": ", ".join(roles) or None,
                    "read_as": read_as or None,
                    "example": example[:EXAMPLE_LENGTH] if example and not SECRET.search(name) else None,
                }
            )
        return rows

    def _most_active(self, owner: str, other: str) -> list[tuple[Any, ...]]:
        counted = f"FROM ({self.events.sql}) WHERE score IS NOT NULL"
        busiest = f"SELECT {owner} {counted} GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT {self.top}"
        return self.events.space.rows(f"""
            SELECT CAST({owner} AS VARCHAR), count(*), count(DISTINCT {other}) {counted}
            AND {owner} IN ({busiest}) GROUP BY {owner} ORDER BY 2 DESC, {owner}""")

    def _likes(self) -> tuple[Array, Array, Array]:
        """The user, the item and the scaled score of each positive pair."""
        histories = self.data.histories
        liked = histories.totals > 0
        return (
            histories.owners()[liked],
            histories.items[liked],
            self.data.scaling.apply(histories.totals[liked]),
        )

    def _categories(self, items: Array, shares: Array) -> list[Row]:
        catalog, space = self.data.catalog, self.events.space
        if catalog is None or "categories" not in catalog.column_names or not len(items):
            return []
        own = catalog.select(["categories"]).take(as_arrow(items)).append_column("share", as_arrow(shares))
        found = space.rows(f"""
            SELECT category, sum(share) FROM (
                SELECT unnest(categories) AS category, share / len(categories) AS share
                FROM {space.register(own)})
            GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT {self.top}""")
        return [{"category": category, "share": share} for category, share in found]


def iso(seconds: int | None) -> str | None:
    return None if seconds is None else f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"
