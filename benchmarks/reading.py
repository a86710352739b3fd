"""From an event file to a users x items matrix with id maps: Tastemaker beside pandas and Polars.

Each reader runs in its own process, so that its peak memory is its own. The events are simulated.
"""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np
from scipy import sparse

from tastemaker.data.events import open_events
from tastemaker.data.settings import Scoring, Source
from tastemaker.resources import Resources, limited_to

WEIGHTS = {"view": 1, "buy": 50}


def write_events(path, events, text_ids):
    """Skewed users and items, about 1.7 events a pair, in no order."""
    user = f"CAST(pow(hash(2 * visit) / 2 ** 64, 2) * {events // 50} AS BIGINT)"
    item = "CAST(pow(hash(2 * visit + 1) / 2 ** 64, 3) * 300000 AS BIGINT)"
    if text_ids:
        user, item = f"'user-' || hex(hash({user}))", f"'sku-' || {item}"
    duckdb.execute(f"""
        SET enable_progress_bar = false;
        COPY (SELECT {user} AS user_id, {item} AS item_id, 1767225600 + range % 2592000 AS timestamp,
                if(hash(-range) % 50 = 0, 'buy', 'view') AS action
              FROM (SELECT range, hash(range) % {int(events * 0.85)} AS visit FROM range({events})))
        TO '{path}'""")


def with_tastemaker(path, memory):
    with (
        limited_to(Resources(memory=memory)),
        open_events([Source(path=path)], Scoring(weights=WEIGHTS)) as events,
    ):
        return events.interactions().histories.totals


def with_pandas(path, memory):
    import pandas as pd

    events = pd.read_csv(path) if path.suffix == ".csv" else pd.read_parquet(path)
    events["score"] = events["action"].map(WEIGHTS)
    pairs = events.groupby(["user_id", "item_id"], as_index=False)["score"].sum()
    users, items = (pairs[name].astype("category").cat.codes for name in ("user_id", "item_id"))
    return sparse.csr_array((pairs["score"].to_numpy(np.float32), (users, items))).data


def with_polars(path, memory):
    """Sums only: unlike ours, it keeps no times, counts or reasons."""
    import polars as pl

    events = pl.scan_csv(path) if path.suffix == ".csv" else pl.scan_parquet(path)
    score = pl.col("action").replace_strict(WEIGHTS, return_dtype=pl.Float32).sum().alias("score")
    pairs = events.group_by("user_id", "item_id").agg(score).collect(engine="streaming").lazy()
    for name in ("user_id", "item_id"):
        numbers = pairs.select(pl.col(name).unique().sort()).with_row_index(f"{name}_number").collect()
        pairs = pairs.join(numbers.lazy(), on=name).drop(name).collect(engine="streaming").lazy()
    score, users, items = (column.to_numpy() for column in pairs.collect().get_columns())
    return sparse.csr_array((score, (users.view(np.int32), items.view(np.int32)))).data


READERS = {"tastemaker": with_tastemaker, "polars": with_polars, "pandas": with_pandas}


def measure(name, path, memory):
    start, cpu = time.perf_counter(), time.process_time()
    totals = READERS[name](path, memory)
    seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return f"{seconds:9.2f}{cpu:8.2f}{peak:9.2f}{len(totals):14,}{totals.sum(dtype=np.float64):16,.0f}"


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=50_000_000)
    parser.add_argument("--format", choices=["parquet", "csv"], default="parquet")
    parser.add_argument("--ids", nargs="+", choices=["integer", "text"], default=["integer", "text"])
    parser.add_argument("--readers", nargs="+", choices=READERS, default=list(READERS))
    parser.add_argument("--memory", help="Tastemaker's budget, such as 4GB")
    options = parser.parse_args()
    print(f"{'ids':9}{'reader':12}{'seconds':>9}{'CPU s':>8}{'peak GB':>9}{'pairs':>14}{'sum':>16}")
    for ids in options.ids:
        with TemporaryDirectory() as folder:
            path = Path(folder) / f"events.{options.format}"
            in_new_process(write_events, path, options.events, ids == "text")
            for name in options.readers:
                print(f"{ids:9}{name:12}{in_new_process(measure, name, path, options.memory)}", flush=True)


if __name__ == "__main__":
    main()
