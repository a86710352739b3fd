import numpy as np
import pyarrow as pa

DAY = 86_400
START = 1_700_006_400
"""A midnight."""


def table(*rows):
    """From (user, item, day) or (user, item, day, action)."""
    columns = dict(zip(("user_id", "item_id", "timestamp", "action"), zip(*rows, strict=True), strict=False))
    return pa.table(columns | {"timestamp": [START + round(day * DAY) for day in columns["timestamp"]]})


def tastes(seed=0, events=6000, days=20):
    """200 users, each of whom keeps to one of four shelves of 25 items."""
    rng = np.random.default_rng(seed)
    users = rng.integers(0, 200, events)
    times = START + rng.integers(0, days * DAY, events)
    times[-1] = START + days * DAY
    return pa.table(
        {
            "user_id": users,
            "item_id": users % 4 * 25 + rng.integers(0, 25, events),
            "timestamp": times,
            "action": rng.choice(["view", "buy"], events, p=[0.8, 0.2]),
        }
    )
