"""Forget users everywhere: the state, the event log, the stored models and the published lists."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from tastemaker.arrays import Array
from tastemaker.data.histories import PAIR_COLUMNS
from tastemaker.eventlog.log import open_log
from tastemaker.jobs.shared_state import stored_versions
from tastemaker.kernels.csr import Csr
from tastemaker.publish.places import Places
from tastemaker.settings import Settings
from tastemaker.state.shared import State
from tastemaker.store.mapping import map_array
from tastemaker.store.snapshot import Snapshot

BAD_ROWS = "bad_rows.jsonl"


def erase_users(settings: Settings, state: State, users: Sequence[str], *, wait: bool = True) -> list[str]:
    """Safe to repeat. Returns the places published to. Without `wait`, the log is rewritten later."""
    state.erase(*users, wait=False)
    blank_histories(settings, users)
    (settings.store.path / BAD_ROWS).unlink(missing_ok=True)  # The sample may quote them.
    places = Places(settings.store.path, settings.publish).erase(users)
    if wait:
        open_log(settings.eventlog, settings.store.path).erase(users)
    return places


def blank_histories(settings: Settings, users: Collection[str]) -> None:
    """Overwrite their rows in every version, so that no interface and no rollback brings them back."""
    for version in stored_versions(settings) if users else ():
        with suppress(FileNotFoundError):  # A training run has just retired this version.
            _blank(version, list(users))


def _blank(version: Path, users: Sequence[str]) -> None:
    data = Snapshot.read(version).data
    numbers = data.users.find_all(users)
    if not len(numbers := numbers[numbers >= 0]):
        return
    histories = data.histories
    matrix = Csr(histories.starts, histories.items, histories.totals, (len(histories), histories.n_items))
    starts, pairs = matrix.entries_of(numbers)
    # Pairs worth nothing, with the lowest item numbers: a valid row that says nothing.
    places = np.arange(len(pairs)) - np.repeat(starts[:-1], np.diff(starts))
    for name in PAIR_COLUMNS:
        _overwrite(version / f"histories.{name}.npy", pairs, places if name == "items" else 0)
    for factors in version.glob("*user_factors.npy"):
        _overwrite(factors, numbers, 0)


def _overwrite(path: Path, rows: Array, values: object) -> None:
    array = map_array(path, "r+")
    array[rows] = values
    array.flush()
