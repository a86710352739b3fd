"""What is published, and what every destination can do with it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import pyarrow as pa

from tastemaker.data.ids import Id
from tastemaker.publish.batches import list_bounds


@dataclass(frozen=True)
class Publication:
    users: pa.RecordBatchReader
    """Each user's list, in the shape that `batches` describes."""
    fallback: pa.RecordBatch
    """The list for users who have none: item_id, rank, score, source."""
    similar: pa.RecordBatchReader | None = None
    unavailable: Sequence[Id] | None = None
    """The items that readers must leave out. None keeps those already published."""
    shares: "Shares | None" = None
    """For Redis, in place of `users`: lists that other processes make and write."""


@dataclass
class Tally:
    """What went to one key template, table or file."""

    place: str
    lists: int = 0
    entries: int = 0
    removed: int | None = None
    """Lists of owners who have left, where they are removed one by one."""
    memory: int | None = None
    """Predicted bytes, in a dry run against Redis."""

    @classmethod
    def of(cls, place: str, batches: Iterable[pa.RecordBatch]) -> Self:
        tally = cls(place)
        for _ in tally.count(batches):
            pass
        return tally

    def count(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            self.lists += len(list_bounds(batch)) - 1
            self.entries += len(batch)
            yield batch


ShareWriter = Callable[[pa.Array, Iterable[pa.RecordBatch]], Tally]
"""Given some owners and the lists of those who have one, replaces what was published for them."""


class Shares(Protocol):
    def owners(self) -> Iterator[pa.Array]: ...

    def write(self, writer: ShareWriter) -> list[Tally]:
        """Call `writer` for each share of the owners, in any process, and perhaps more than once."""


class Destination(Protocol):
    def publish(self, publication: Publication) -> list[Tally]:
        """Replace what was published before. Whatever fails, readers see whole lists, old or new."""

    def dry_run(self, publication: Publication) -> list[Tally]:
        """Count what would be published, and change nothing."""

    def set_available(self, items: Sequence[Id], available: bool) -> None:
        """Update the set of unavailable items at once, even during a publish."""

    def erase(self, users: Sequence[Id]) -> None:
        """Remove these users' lists. Waits for a running publish, which would write them again."""
