"""Time the experiment report on a simulated log, beside a DuckDB query and tea-tasting.

The peer gives the three raw lifts for one look. We also give every day, the capped figures and CUPED.
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np
import pyarrow as pa
import tea_tasting

from tastemaker.cli.console import print_table
from tastemaker.data.settings import Source
from tastemaker.data.simulate.logs import live_events, write_days
from tastemaker.data.simulate.world import World
from tastemaker.experiments.assignment import Assignment
from tastemaker.experiments.logs import report_log
from tastemaker.resources import thread_count

ASSIGNMENT = Assignment.deal("bench", {"popular": 0.7, "als": 0.1, "item-knn": 0.1, "user-knn": 0.1})


def write_log(folder: Path, users: int, events: int, days: int) -> None:
    arm_of_user = ASSIGNMENT.arm_numbers(pa.array(np.arange(users + 1)))
    names = pa.array(ASSIGNMENT.arms)
    log = live_events(World(users, items=30_000), events, days)
    batches = (b.append_column("arm", names.take(arm_of_user[b["user_id"].to_numpy()])) for b in log)
    schema = log.schema.append(pa.field("arm", pa.string()))
    write_days(pa.RecordBatchReader.from_batches(schema, batches), folder)


def ours(folder: Path) -> float:
    report = report_log(Source(path=folder), "arm", "popular", shares=ASSIGNMENT.shares)
    return report.arms["als"]["ctr"].lift


def peer(folder: Path) -> float:
    query = """
        SELECT arm AS variant, count_if(action = 'impression')::DOUBLE AS impressions,
               count_if(action = 'click')::DOUBLE AS clicks, sum(watch_seconds)::DOUBLE AS seconds,
               sum(tip) AS tips
        FROM read_parquet(?) GROUP BY user_id, arm"""
    with duckdb.connect(config={"threads": thread_count()}) as db:
        users = db.sql(query, params=[f"{folder}/*/*.parquet"]).to_arrow_table()
    experiment = tea_tasting.Experiment(
        ctr=tea_tasting.RatioOfMeans("clicks", "impressions"),
        atu=tea_tasting.RatioOfMeans("seconds", "clicks"),
        arpu=tea_tasting.Mean("tips"),
    )
    return experiment.analyze(users, "popular", all_variants=True)["popular", "als"]["ctr"].rel_effect_size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=50_000_000)
    parser.add_argument("--users", type=int, default=1_000_000)
    parser.add_argument("--days", type=int, default=14)
    options = parser.parse_args()
    rows = []
    with TemporaryDirectory() as folder:
        write_log(Path(folder), options.users, options.events, options.days)
        for name, run in ("Tastemaker, whole report", ours), ("DuckDB and tea-tasting, three lifts", peer):
            started = time.perf_counter()
            lift = run(Path(folder))
            rows.append((name, time.perf_counter() - started, lift))
    title = (
        f"{options.events:,} simulated events, {options.users:,} users, {options.days} days, 4 equal models"
    )
    print_table(["", "seconds", "CTR lift of one arm"], rows, title)


if __name__ == "__main__":
    main()
