"""From event files to a users x items matrix with id maps: Tastemaker beside pandas and Polars.

Each reader runs in its own process, after a warm-up on a small log, and all must give the same matrix and
ids. The peers take sums only: they check no rows and keep no times, counts or reasons. The events are
simulated, and are kept for the next run.
"""

import argparse
import resource
import shutil
import tempfile
import time
import zlib
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
from scipy import sparse

from tastemaker.data.events import open_events
from tastemaker.data.settings import Scoring, Source
from tastemaker.resources import Resources, limited_to

START, DAY, DAYS = 1_767_225_600, 86_400, 15
WEIGHTS = {"view": 1, "buy": 50}
SCORING = {
    "shop": Scoring(weights=WEIGHTS),
    "live": Scoring(score="1000 * tip + watch_seconds", window_days=DAYS, scale="minmax", hide_seen=False),
}


def simulated_log(folder, job, events, ids, suffix):
    """Skewed users and items, 30 events a user and about 1.5 a pair, in one folder a day."""
    log = folder / f"{job}-{events}-{ids}-{suffix}"
    if log.exists():
        return log
    user = f"CAST(pow(hash(2 * visit) / 2 ** 64, 2) * {events // 30} AS BIGINT)"
    item = "CAST(pow(hash(2 * visit + 1) / 2 ** 64, 3) * 300000 AS BIGINT)"
    if ids == "text":
        user, item = f"'user-' || hex(hash({user}))", f"'sku-' || {item}"
    details = {
        "shop": "if(rare, 'buy', 'view') AS action",
        "live": "if(rare, 'tip', 'watch') AS action, if(rare, 1 + range % 20, NULL)::DOUBLE AS tip, "
        "if(rare, NULL, 1 + range % 997)::DOUBLE AS watch_seconds",
    }
    draft = log.with_suffix(".partial")
    shutil.rmtree(draft, ignore_errors=True)
    duckdb.execute("SET enable_progress_bar = false; SET preserve_insertion_order = false")

    for day in range(DAYS):
        path = draft / f"day=2026-01-{day + 1:02}" / f"events.{suffix}"
        path.parent.mkdir(parents=True)
        duckdb.execute(f"""
            COPY (SELECT {user} AS user_id, {item} AS item_id,
                    {START + day * DAY} + range % {DAY} AS timestamp, {details[job]}
                  FROM (SELECT range, hash(range) % {int(events * 1.15)} AS visit,
                            hash(-range) % 50 = 0 AS rare
                        FROM range({events * day // DAYS}, {events * (day + 1) // DAYS})))
            TO '{path}'""")
    return draft.rename(log)


def with_tastemaker(log, job):
    with open_events([Source(path=log)], SCORING[job]) as events:
        data = events.interactions()
    histories = data.histories
    return data.users.ids, data.items.ids, histories.starts, histories.items, histories.totals


def with_pandas(log, job):
    import pandas as pd

    files = sorted(log.glob("*/*"))
    events = pd.concat(map(pd.read_csv if files[0].suffix == ".csv" else pd.read_parquet, files))
    if job == "live":
        events = events[events["timestamp"] > events["timestamp"].max() - DAYS * DAY]
        events["score"] = 1000 * events["tip"].fillna(0) + events["watch_seconds"].fillna(0)
    else:
        events["score"] = events["action"].map(WEIGHTS)
    pairs = events.groupby(["user_id", "item_id"], as_index=False)["score"].sum()
    users, items = (pairs[name].astype("category").cat for name in ("user_id", "item_id"))
    matrix = as_matrix(pairs["score"].to_numpy(np.float32), users.codes, items.codes, job)
    return pa.array(users.categories), pa.array(items.categories), *matrix


def with_polars(log, job):
    import polars as pl

    files = sorted(log.glob("*/*"))
    kinds = {"tip": pl.Float64} if job == "live" else {}
    events = (
        pl.scan_csv(files, schema_overrides=kinds) if files[0].suffix == ".csv" else pl.scan_parquet(files)
    )
    if job == "live":
        newest = events.select(pl.col("timestamp").max()).collect().item()
        events = events.filter(pl.col("timestamp") > newest - DAYS * DAY)
        score = 1000 * pl.col("tip").fill_null(0) + pl.col("watch_seconds").fill_null(0)
    else:
        score = pl.col("action").replace_strict(WEIGHTS, return_dtype=pl.Float32)
    total = score.sum().cast(pl.Float32).alias("score")
    pairs, ids = events.group_by("user_id", "item_id").agg(total).collect(engine="streaming").lazy(), []
    for name in ("user_id", "item_id"):
        numbers = pairs.select(pl.col(name).unique().sort()).with_row_index(f"{name}_number").collect()
        pairs = pairs.join(numbers.lazy(), on=name).drop(name).collect(engine="streaming").lazy()
        ids.append(numbers[name].to_arrow())
    totals, users, items = (column.to_numpy() for column in pairs.collect().get_columns())
    return *ids, *as_matrix(totals, users.view(np.int32), items.view(np.int32), job)


def as_matrix(totals, users, items, job):
    matrix = sparse.csr_array((totals, (users, items)))
    if job == "live":
        np.percentile(matrix.data, 99)
    return matrix.indptr, matrix.indices, matrix.data


READERS = {"tastemaker": with_tastemaker, "polars": with_polars, "pandas": with_pandas}


def checksum(users, items, starts, columns, totals):
    total = zlib.crc32(repr((users.to_pylist(), items.to_pylist())).encode())
    for array, kind in ((starts, np.int64), (columns, np.int32), (totals, np.float32)):
        total = zlib.crc32(np.ascontiguousarray(array, kind), total)
    return total


def measure(name, log, small_log, job, memory):
    with limited_to(Resources(memory=memory)):
        READERS[name](small_log, job)
        start, cpu = time.perf_counter(), time.process_time()
        result = READERS[name](log, job)
        seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return f"{seconds:9.2f}{cpu:8.2f}{peak:9.2f}{len(result[0]):12,}{len(result[-1]):14,}", checksum(*result)


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=50_000_000)
    parser.add_argument("--job", choices=SCORING, default="shop")
    parser.add_argument("--format", choices=["parquet", "csv"], default="parquet")
    parser.add_argument("--ids", nargs="+", choices=["integer", "text"], default=["integer", "text"])
    parser.add_argument("--readers", nargs="+", choices=READERS, default=list(READERS))
    parser.add_argument("--memory", help="Tastemaker's budget, such as 4GB")
    parser.add_argument(
        "--folder", type=Path, default=Path(tempfile.gettempdir()) / "tastemaker-simulated-logs"
    )
    options = parser.parse_args()
    print(f"{'ids':9}{'reader':12}{'seconds':>9}{'CPU s':>8}{'peak GB':>9}{'users':>12}{'pairs':>14}")
    for ids in options.ids:
        logs = [
            in_new_process(simulated_log, options.folder, options.job, events, ids, options.format)
            for events in (options.events, 15_000)
        ]
        checksums = {}
        for name in options.readers:
            figures, checksums[name] = in_new_process(measure, name, *logs, options.job, options.memory)
            print(f"{ids:9}{name:12}{figures}", flush=True)
        if len(set(checksums.values())) > 1:
            raise SystemExit(f"The readers disagree. Their checksums: {checksums}")
    print(f"The logs are kept in {options.folder}.")


if __name__ == "__main__":
    main()
