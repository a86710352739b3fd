"""Publish what the server would answer: each user's arm, today's availability, and no erased user."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from tastemaker.eventlog.log import open_log
from tastemaker.experiments.assignment import Assignment
from tastemaker.jobs.arms import Lineup
from tastemaker.jobs.publish import publication_of
from tastemaker.jobs.shared_state import state_in_use
from tastemaker.jobs.stock import Stock
from tastemaker.publish.places import Places
from tastemaker.publish.publication import Shares, Tally
from tastemaker.recommender.recommender import Recommender
from tastemaker.settings import Settings
from tastemaker.state.items import ItemChanges


def release(
    settings: Settings, shares: Callable[[Recommender, list[str]], Shares] | None = None
) -> list[Tally]:
    """`shares` has a cluster write the main model's lists, given that model's stock and the erased users."""
    folder, lineup = settings.store.path, Lineup.load(settings)
    log, stock, changes = open_log(settings.eventlog, folder), Stock(lineup.main), _item_changes(settings)
    publication = publication_of(stock.under(changes), settings.publish)
    if phase := lineup.go_out(publishing=True):
        arms = {name: Stock(model).under(changes) for name, model in lineup.arms.items()}
        lists = _lists_by_arm(arms, phase.assignment, settings.publish.n)
        publication = replace(publication, users=lists)
    places, erased = Places(folder, settings.publish), log.erased()
    if shares and not phase:
        publication = replace(publication, shares=shares(stock.under(changes), erased))
    # A change made since these were read may have reached the place first, and been overwritten.
    try:
        tallies = places.publish(publication, erased)
    finally:
        if late := log.erased()[len(erased) :]:
            places.erase(late)
    if (latest := _item_changes(settings)).revision != changes.revision:
        before, after = set(publication.unavailable or ()), set(stock.under(latest).shelf.unavailable() or ())
        places.set_available(list(after - before), False)
        places.set_available(list(before - after), True)
    return tallies


def _item_changes(settings: Settings) -> ItemChanges:
    with state_in_use(settings) as state:
        return state.items() if state else ItemChanges()


def _lists_by_arm(arms: dict[str, Recommender], assignment: Assignment, n: int) -> pa.RecordBatchReader:
    readers = []
    for number, name in enumerate(assignment.arms):
        members = np.flatnonzero(assignment.arm_numbers(arms[name].data.users.ids) == number)
        readers.append(arms[name].recommend_all(n, users=members))
    # Where one arm's ids are text and another's integers, text holds both.
    schema = pa.schema(
        next((field for field in fields if pa.types.is_large_string(field.type)), fields[0])
        for fields in zip(*(reader.schema for reader in readers), strict=True)
    )
    return pa.RecordBatchReader.from_batches(schema, (batch.cast(schema) for one in readers for batch in one))
