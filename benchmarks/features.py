"""Every model, rule, file format and command, on a simulated shop and on one ten times its size.

The last column of each table is the growth. Well over ten means that something grows faster than its job.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections import defaultdict, deque
from pathlib import Path

import duckdb
import numpy as np
import pyarrow.parquet as pq

import tastemaker as tm
from tastemaker.cli.console import print_table
from tastemaker.data.simulate.catalogs import products
from tastemaker.data.simulate.logs import shop_events
from tastemaker.data.simulate.world import World
from tastemaker.models.singles import SINGLE_MODELS

LISTED = 10_000
FORMATS = ["csv", "csv.gz", "jsonl"]
COMMANDS = [
    "train events.parquet --items catalog.parquet --model als --out model",
    *(f"train events.{suffix} --model popular --out {suffix}" for suffix in FORMATS),
    "train events.parquet --out auto",
    "inspect events.parquet",
    "evaluate events.parquet --model als",
    "report model",
    "recommend model --user USER",
    "similar model --item ITEM",
    "explain model --user USER --item ITEM",
    *(f"recommend model --all -n 100 --to lists.{suffix}" for suffix in ("parquet", "csv", "jsonl")),
    "similar model --all --to similar.parquet",
    "publish model --to sqlite:///lists.db -n 10",
    "erase model --user USER",
]


def rules_for(catalog):
    ids, category = catalog["id"].to_pylist(), catalog["category"][0].as_py()
    return {
        "none": {},
        "category": {"categories": [category]},
        "price": {"where": {"price": {"max": 5}}},
        "allow": {"allow": ids[::10]},
        "boosts": {"boosts": [{"categories": [category], "factor": 2}, {"items": ids[:50], "factor": 3}]},
        "pins": {"pins": ids[:3]},
        "cap": {"max_per_category": 2},
    }


def seconds(work, *arguments, **options):
    started = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - started


def time_calls(name, recommender, folder):
    """Single calls are in milliseconds, at the median, after a first call that prepares what they need."""
    data = recommender.data
    users, items = (
        ids.to_list(np.linspace(0, len(ids) - 1, 21).astype(int)) for ids in (data.users, data.items)
    )
    calls = {
        "recommend": lambda user, item: recommender.recommend(user),
        "history": lambda user, item: recommender.recommend(history=[item, *items[:5]]),
        "similar items": lambda user, item: recommender.similar_items(item),
        "similar users": lambda user, item: recommender.similar_users(user),
        "explain": recommender.explain,
        "rerank": lambda user, item: recommender.rerank(items, user),
    }
    for title, call in calls.items():
        first, *rest = (seconds(call, *pair) for pair in zip(users, items, strict=True))
        yield f"{name}: {title}, ms", 1000 * np.median(rest)
        yield f"{name}: {title}, first", first
    yield f"{name}: {LISTED:,} top-100", time_lists(recommender, 100, {})
    yield f"{name}: save", seconds(recommender.save, folder)
    yield f"{name}: load and answer", seconds(lambda: tm.load(folder).recommend(users[0]))


def time_lists(recommender, n, rules):
    users = np.arange(min(LISTED, len(recommender.data.users)))
    return seconds(deque, recommender.recommend_all(n, users=users, rules=rules), 0)


def time_python(events, catalog, folder):
    for name in [*SINGLE_MODELS, "blend"]:
        started = time.perf_counter()
        model = tm.EASE(max_items=8000) if name == "ease" else name
        recommender = tm.train(events, model=model, items=catalog)
        yield f"{name}: train", time.perf_counter() - started
        yield from time_calls(name, recommender, folder / name)
        for title, rules in rules_for(catalog).items() if name in ("als", "item-knn", "blend") else ():
            yield f"{name}: {LISTED:,} top-20, rule {title}", time_lists(recommender, 20, rules)


def time_commands(events, catalog, folder):
    pq.write_table(events, folder / "events.parquet")
    pq.write_table(catalog, folder / "catalog.parquet")
    for suffix in FORMATS:
        duckdb.sql(f"COPY (FROM '{folder}/events.parquet') TO '{folder}/events.{suffix}'")
    [row] = events.filter(np.array(events["action"]) == "view").slice(0, 1).to_pylist()
    for line in COMMANDS:
        words = line.replace("USER", str(row["user_id"])).replace("ITEM", str(row["product_id"])).split()
        command = [sys.executable, "-m", "tastemaker", *words]
        yield line, seconds(subprocess.run, command, cwd=folder, check=True, capture_output=True)


def main():
    parts = {"python": time_python, "commands": time_commands}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--events", type=int, default=500_000, help="of the smaller shop")
    parser.add_argument("--text-ids", action="store_true")
    options = parser.parse_args()
    for part in options.only:
        times = defaultdict(list)
        for size in (options.events, 10 * options.events):
            world = World(size // 20, size // 100, text_ids=options.text_ids)
            with tempfile.TemporaryDirectory() as folder:
                for title, taken in parts[part](
                    shop_events(world, size).read_all(), products(world), Path(folder)
                ):
                    times[title].append(float(taken))
        rows = [(title, small, large, f"{large / small:.1f}x") for title, (small, large) in times.items()]
        print_table(["seconds", f"{options.events:,} events", f"{10 * options.events:,}", "growth"], rows)


if __name__ == "__main__":
    main()
