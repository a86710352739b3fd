"""What SQLite and Redis each provide. Every call is atomic, and every write is durable when it returns.

An arrival number is the clock in microseconds, pushed forward where needed to keep it rising. A state that
is lost or replaced therefore never reuses the numbers that the log and the models have recorded.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from tastemaker.errors import UserError

FORMAT_VERSION = 1


class StateUnavailable(UserError):
    """The state cannot be reached or cannot take the write. Nothing was acknowledged; try again later."""


class Receipt(NamedTuple):
    accepted: int
    duplicates: int
    erased: int
    """Events of erased users, which are not stored."""


class Entry(NamedTuple):
    user_id: str
    key: str | None
    """What a second delivery has in common with the first."""
    fields: str
    """The row as a JSON array, from just after its arrival number."""


class Backend(Protocol):
    def check(self) -> None:
        """Raise unless a write would be safe."""

    def append(self, entries: Sequence[Entry], above: int, capacity: int, bookmark: str) -> Receipt | None:
        """Number the entries from `above` at least. None if `capacity` events are held already."""

    def bookmark(self) -> tuple[int, str]:
        """The last bookmark that came with an accepted event, and the last arrival of its batch."""

    def user(self, user_id: str, after: int, limit: int) -> tuple[int, bool, list[str]]:
        """The items' revision, whether the user is erased, and their latest rows, newest first."""

    def events(self, after: int, limit: int) -> list[str]: ...

    def trim(self, through: int, keep: int, limit: int) -> int:
        """Delete up to `limit` of the oldest events up to `through`, leaving `keep`. Returns how many."""

    def erase(self, user_id: str) -> None: ...

    def erased(self) -> set[str]: ...

    def put_items(self, values: Mapping[str, str]) -> None:
        """Set these keys under one new revision."""

    def items(self, after: int) -> tuple[int, list[tuple[int, str, str]]]:
        """The revision, and (revision, key, value) for each key set after the given one."""

    def close(self) -> None: ...


def check_format(version: int, where: str) -> None:
    if version > FORMAT_VERSION:
        raise UserError(
            f"The state in {where} has format {version}, and this Tastemaker reads up to {FORMAT_VERSION}. "
            "Upgrade Tastemaker."
        )
