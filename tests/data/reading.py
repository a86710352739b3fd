"""Shorthand for tests that read events."""

import numpy as np

from tastemaker.data.events import open_events
from tastemaker.data.settings import CatalogSource, Scoring, Source


def saved(folder, text, name="events.csv", encoding="utf-8"):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(text.encode(encoding))
    return folder / name


def read(path=None, source=None, catalog=None, frame=None, erased=(), **scoring):
    sources = [Source(path=path, **(source or {}))]
    catalog = catalog and CatalogSource(**catalog)
    with open_events(sources, Scoring(**scoring), catalog, frame=frame, erased_users=erased) as events:
        return events.interactions()


def by_pair(data, column="totals"):
    histories = data.histories
    users = data.users.take(np.repeat(np.arange(len(histories)), np.diff(histories.starts))).to_pylist()
    pairs = zip(users, data.items.take(histories.items).to_pylist(), strict=True)
    return dict(zip(pairs, getattr(histories, column).tolist(), strict=True))
