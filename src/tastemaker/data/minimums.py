"""Find the items that too few users like, and then the users who like too few of the rest."""

import numpy as np
import pyarrow as pa

from tastemaker.arrays import Array, Mask
from tastemaker.data.arrow import as_arrow
from tastemaker.data.numbering import Numbering
from tastemaker.data.pairs import Tally
from tastemaker.data.reasons import Reason
from tastemaker.data.settings import Scoring
from tastemaker.data.workspace import Workspace


def rare_events(
    space: Workspace, counted: Tally, scoring: Scoring, fans: Array | None = None
) -> dict[Reason, str | None]:
    """SQL conditions for the events that the minimum counts leave out.

    `fans` is how many users like each item, if `counted` has only some of the users.
    """
    if scoring.min_item_users == scoring.min_user_items == 1:
        return {}
    histories = counted.histories
    fans = histories.fans() if fans is None else fans
    rare_items = (fans < scoring.min_item_users) & (scoring.min_item_users > 1)
    likes = (
        np.add.reduceat((block.totals > 0) & ~rare_items[block.items], block.starts[:-1], dtype=np.int64)
        for block in histories.blocks()
    )
    liked = np.concatenate([np.zeros(0, np.int64), *likes])
    rare_users = (liked < scoring.min_user_items) & (scoring.min_user_items > 1)
    found = {
        Reason.RARE_ITEM: ("item_id", counted.items, rare_items),
        Reason.RARE_USER: ("user_id", counted.users, rare_users),
    }
    return {
        reason: f"{column} IN (FROM {_table_of(space, ids, rare)})"
        for reason, (column, ids, rare) in found.items()
        if rare.any()
    }


def _table_of(space: Workspace, ids: Numbering, chosen: Mask) -> str:
    marked = space.register(pa.table({"id": ids.as_read, "chosen": as_arrow(chosen.view(np.uint8))}))
    return space.store("rare", f"SELECT id FROM {marked} WHERE chosen = 1")
