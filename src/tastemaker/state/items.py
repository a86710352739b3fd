"""Changes to items since they were catalogued, stored as one value for each (item, field)."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

from tastemaker.errors import UserError

AVAILABLE = "available"
_ONLY = json.dumps(["", AVAILABLE])  # No id is empty. One value holds the whole list, however long.


@dataclass(frozen=True)
class ItemChanges:
    revision: int = 0
    """Differs whenever anything else here does: the key to cache a mask under."""
    available: Mapping[str, bool] = field(default_factory=dict)
    exclusive: bool = False
    """Whether items that `available` does not mention are unavailable. If not, the catalog decides."""
    attributes: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    def updated(self, revision: int, changes: Iterable[tuple[int, str, str]]) -> "ItemChanges":
        available, exclusive, attributes = dict(self.available), self.exclusive, dict(self.attributes)
        decoded = json.loads("[" + ",".join(f"[{at},{key},{value}]" for at, key, value in changes) + "]")
        for _, (item_id, name), value in sorted(decoded, key=itemgetter(0)):
            if not item_id:
                available, exclusive = dict.fromkeys(value or (), True), value is not None
            elif name == AVAILABLE:
                available[item_id] = value
            else:
                attributes[item_id] = {**attributes.get(item_id, {}), name: value}
        return ItemChanges(revision, available, exclusive, attributes)


def encode_changes(changes: Mapping[str, Mapping[str, Any]]) -> dict[str, str]:
    values = {}
    for item_id, fields in changes.items():
        for name, value in fields.items():
            if name == AVAILABLE and not isinstance(value, bool):
                raise UserError(f"Item '{item_id}': '{AVAILABLE}' must be true or false.")
            try:
                values[json.dumps([_id(item_id), name])] = json.dumps(value, allow_nan=False)
            except (TypeError, ValueError):
                raise UserError(f"Item '{item_id}': '{name}' must be a finite JSON value.") from None
    return values


def encode_only(item_ids: Iterable[str | int] | None) -> dict[str, str]:
    return {_ONLY: json.dumps(None if item_ids is None else list(map(_id, item_ids)))}


def _id(given: str | int) -> str:
    if given == "":
        raise UserError("An item's id cannot be empty.")
    return str(given)
