"""Everything that training needs to know about an event log."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from tastemaker.data.histories import Histories
from tastemaker.data.ids import IdMap
from tastemaker.data.scaling import Scaling


@dataclass(frozen=True)
class BadRow:
    source: str
    reason: str
    row: str
    line: int | None = None
    """Known only for lines that could not be split into columns."""


@dataclass(frozen=True)
class RowCounts:
    read: int = 0
    dropped: dict[str, int] = field(default_factory=dict)
    """Rows by the reason, in plain words, that they were dropped for."""

    @property
    def kept(self) -> int:
        return self.read - sum(self.dropped.values())

    def as_dict(self) -> dict[str, Any]:
        return {"read": self.read, "kept": self.kept, "dropped": self.dropped}


@dataclass(frozen=True)
class Interactions:
    users: IdMap
    items: IdMap
    """Includes catalog items that have no events."""
    histories: Histories
    scaling: Scaling = field(default_factory=Scaling)
    as_of: int | None = None
    """Epoch seconds at which the window ends; None for a log without times."""
    rows: RowCounts = field(default_factory=RowCounts)
    catalog: pa.Table | None = None
    """One row an item, in the order of `items`. Where known: title, categories and tags (lists of text),
    price, available, created; then the catalog's other columns as attributes."""
    impressions: pa.Table | None = None
    """Where the log has impressions: one row an item, in the order of `items`, with shown and clicked."""
    bad_rows: Sequence[BadRow] = ()
    """A sample of the unreadable rows."""
