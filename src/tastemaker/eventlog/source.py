"""What ingestion needs from a place that messages come from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class Batch:
    messages: Sequence[bytes | None]
    start: dict[str, int]
    """The log's positions that these messages follow on from."""
    end: dict[str, int]
    sent: Callable[[int], int]
    """When the message at a place in the batch was sent."""
    origin: Callable[[int], str]
    """Where a person would find that message."""


class Source(Protocol):
    @property
    def caught_up(self) -> bool:
        """Everything that the source held has been returned."""

    def read(self) -> Batch | None:
        """The next messages, or None if none came for a while."""

    def rewind(self) -> None:
        """Forget what was returned, and go on from the log's positions."""

    def stored(self, batch: Batch) -> None: ...

    def close(self) -> None: ...
