"""Every source as one relation of cleaned, scored events, and from there to Interactions."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from tastemaker.data.catalog import Catalog, catalog_in_events, open_catalog
from tastemaker.data.feed import Admission, Feed, all_integers, check_recipe
from tastemaker.data.histories import LAST_SECOND
from tastemaker.data.ids import Id
from tastemaker.data.interactions import Interactions
from tastemaker.data.limits import fit_scaling, limit_accounts
from tastemaker.data.matrices import is_matrix
from tastemaker.data.minimums import rare_events
from tastemaker.data.pairs import judged, tally
from tastemaker.data.reasons import Reason
from tastemaker.data.recipe import DAY, Recipe
from tastemaker.data.rejects import account_for_rows, nothing_liked
from tastemaker.data.settings import CatalogSource, LoggedSource, Scoring, Source
from tastemaker.data.sources import open_known_users, open_table
from tastemaker.data.window import chosen_end, newest_of, newest_time
from tastemaker.data.workspace import Workspace, literals, open_workspace
from tastemaker.errors import UserError
from tastemaker.progress import stage


@dataclass(frozen=True)
class Events:
    """Nothing is read until it is asked for. Valid inside `open_events`, on one thread at a time."""

    space: Workspace
    feeds: Sequence[Feed]
    recipe: Recipe
    admission: Admission
    catalog: Catalog | None = None
    condition: str | None = None
    stored: str | None = None

    @property
    def has_times(self) -> bool:
        return any(feed.time for feed in self.feeds)

    @property
    def has_actions(self) -> bool:
        return any(feed.has_actions for feed in self.feeds)

    @property
    def sql(self) -> str:
        """A query for the valid events, before any window or decay.

        user_id, item_id  BIGINT if every source stores integers, else VARCHAR
        time              BIGINT epoch seconds, or null
        action            lower case, or null
        score             DOUBLE; above 0 shows interest; null for impressions and others that never count
        hides             whether `hide_seen` names this event
        """
        return (
            f"SELECT user_id, item_id, time, action, score, hides FROM ({self.rows()}) WHERE dropped IS NULL"
        )

    def where(self, condition: str) -> Self:
        """Only the events that meet a SQL condition on the columns of `sql`, as if there were no others."""
        return replace(
            self, condition=f"({self.condition}) AND ({condition})" if self.condition else condition
        )

    def cached(self) -> Self:
        """The same events, read once now, for a caller who will scan them many times."""
        return self if self.stored else replace(self, stored=self.space.store("events", self.rows()))

    @cached_property
    def as_of(self) -> int | None:
        """When the window ends: scoring.as_of, or else the newest event that is not a stray."""
        if chosen := self.recipe.scoring.as_of:
            return chosen_end(chosen, self.feeds[0].source.timezone)
        hints = [hint for feed in self.feeds if not self.stored and (hint := feed.table.newest(feed.time))]
        for since in [max(hints) - 2 * DAY, None] if hints else [None]:
            times = f"SELECT time FROM ({self.rows(since, distinct=False)}) WHERE dropped IS NULL"
            newest = newest_time(self.space, times)
            if newest is not None and newest >= (since or 0):
                return newest
        return None

    def interactions(self) -> Interactions:
        space, scoring = self.space, self.recipe.scoring
        with stage("Reading events"):
            as_of = self.as_of if scoring.needs_times else None
            since = self.recipe.reading_start(as_of)
            events, listed = self.rows(since), self.catalog.table if self.catalog else None
            counted = tally(space, judged(events, self.recipe, as_of, {}), listed)
            newest = as_of if scoring.needs_times else newest_of(counted.histories.last_seen)
            if rare := rare_events(space, counted, scoring):
                del counted  # Two matrices need not fit in memory.
                counted = tally(space, judged(events, self.recipe, as_of, rare), listed)
            rows, bad_rows = account_for_rows(
                self.feeds, self.admission, since, counted.read, counted.dropped
            )
        with stage("Building the matrix"):
            users, items, histories = counted.users, counted.items, counted.histories
            np.minimum(histories.last_seen, min(max(newest or 0, 0), LAST_SECOND), out=histories.last_seen)
            if histories.totals.max(initial=0) <= 0:
                raise nothing_liked(rows, self.actions(), self.recipe)
            if scoring.max_user_total:
                limit_accounts(histories, scoring.max_user_total)
            catalog = self.catalog or catalog_in_events(self.feeds, self.admission, since, self.condition)
            described = catalog.in_order_of(items) if catalog else None
        scaling = fit_scaling(histories.totals, scoring)
        impressions = counted.impressions if Reason.IMPRESSION in counted.dropped else None
        return Interactions(
            users.ids, items.ids, histories, scaling, newest, rows, described, impressions, bad_rows
        )

    def rows(self, since: int | None = None, *, distinct: bool = True) -> str:
        """Every row, with the reason that it is `dropped` if it is."""
        if self.stored:
            rows = f"FROM {self.stored}"
        else:
            queries = [(feed.query(self.admission, since), distinct and feed.event_id) for feed in self.feeds]
            parts = [query for query, has_ids in queries if not has_ids]
            if with_ids := [query for query, has_ids in queries if has_ids]:
                parts.append(_marking_duplicates(" UNION ALL ".join(with_ids)))
            rows = f"SELECT * EXCLUDE (event_id) FROM ({' UNION ALL '.join(parts)})"
        return f"FROM ({rows}) WHERE {self.condition}" if self.condition else rows

    def actions(self) -> list[str]:
        found = f"SELECT action FROM ({self.sql}) WHERE action <> '' GROUP BY 1 ORDER BY 1 LIMIT 20"
        return [action for (action,) in self.space.rows(found)]


def _marking_duplicates(rows: str) -> str:
    """The earliest delivery counts, so a later one cannot change the past."""
    delivery = (
        "row_number() OVER (PARTITION BY event_id, user_id, item_id, action, dropped ORDER BY time, score)"
    )
    duplicate = (
        f"CASE WHEN event_id IS NOT NULL AND {delivery} > 1 THEN CAST({Reason.DUPLICATE} AS TINYINT) END"
    )
    return f"SELECT * REPLACE (coalesce(dropped, {duplicate}) AS dropped) FROM ({rows})"


@contextmanager
def open_events(
    sources: Sequence[Source],
    scoring: Scoring,
    catalog: CatalogSource | None = None,
    *,
    frame: object = None,
    more_frames: Sequence[object] = (),
    catalog_frame: object = None,
    erased_users: Iterable[Id] = (),
) -> Iterator[Events]:
    """The frames stand in for the paths of the first source, of the next ones, and of the catalog."""
    sources, frames = list(sources) or [Source()], dict(enumerate([frame, *more_frames]))
    if frame is None and sources[0].path is None:
        raise UserError(
            "There are no events to read. Name a file, folder or database as SOURCE or source.path."
        )
    with open_workspace() as space:
        if is_matrix(sources[0]) and not scoring.score:
            scoring = scoring.model_copy(update={"score": "score"})
        recipe = Recipe.parse(space.connection, scoring)
        feeds: list[Feed] = []
        for at, source in enumerate(sources):
            undated = feeds and not scoring.needs_times and not any(feed.time for feed in feeds)
            if undated and isinstance(source, LoggedSource):  # A few dates would make the rest look ancient.
                source = source.model_copy(update={"time": False})
            table = open_table(space, source, frames.get(at))
            feeds.append(Feed(table, source, recipe, open_known_users(space, source)))
        check_recipe(feeds, recipe)
        catalog = catalog or CatalogSource()
        integer_users = all_integers([feed.user for feed in feeds])
        integer_items = all_integers([feed.item for feed in feeds])
        items = open_catalog(space, catalog, catalog_frame, feeds[0], integer_items)
        admission = Admission(
            integer_users,
            items.integer_ids if items else integer_items,
            _store_ids(space, erased_users, integer_users),
            items.table if items and catalog.only_listed else None,
            catalog,
        )
        yield Events(space, feeds, recipe, admission, items)


def _store_ids(space: Workspace, ids: Iterable[Id], integer: bool) -> str | None:
    if not (texts := [str(one) for one in ids]):
        return None
    typed = "TRY_CAST(id AS BIGINT) AS id" if integer else "id"
    exact = "CAST(TRY_CAST(t.id AS BIGINT) AS VARCHAR) = t.id" if integer else "true"
    return space.store("ids", f"SELECT {typed} FROM unnest([{literals(texts)}]) AS t(id) WHERE {exact}")
