"""Publish what the server would answer: each user's arm, today's availability, and no erased user."""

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
from tastemaker.publish.publication import Tally
from tastemaker.recommender.recommender import Recommender
from tastemaker.settings import Settings
from tastemaker.state.items import ItemChanges


def release(settings: Settings) -> list[Tally]:
    folder, lineup = settings.store.path, Lineup.load(settings)
    with state_in_use(settings) as state:
        changes = state.items() if state else ItemChanges()
    publication = publication_of(Stock(lineup.main).under(changes), settings.publish)
    if phase := lineup.go_out(publishing=True):
        arms = {name: Stock(model).under(changes) for name, model in lineup.arms.items()}
        lists = _lists_by_arm(arms, phase.assignment, settings.publish.n)
        publication = replace(publication, users=lists)
    return Places(folder, settings.publish).publish(publication, open_log(settings.eventlog, folder).erased())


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
