"""The shop job from a simulated CSV log to everyone's list, as whole commands, beside `shop_script.py`."""

import argparse
import compileall
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import polars as pl
from pyarrow import csv

import tastemaker
from benchmarks.peers import best_of
from tastemaker.cli.console import print_table
from tastemaker.data.simulate.logs import shop_events
from tastemaker.data.simulate.world import World
from tests import servers

SETTINGS = """
source.path = "events.csv"
scoring = { weights = { view = 1, buy = 50 }, hide_seen = ["buy"] }
model = { name = "user-knn", compression = "none", trend = 0 }
"""


def run(folder, *words):
    subprocess.run([sys.executable, *words], cwd=folder, check=True, capture_output=True)


def ours(folder, to):
    publishing = {"to": to, "n": 100} | ({"format": "php"} if to.startswith("redis:") else {})
    options = [f"--set=publish.{key}={value}" for key, value in publishing.items()]
    run(folder, "-m", "tastemaker", "train", "--out", tempfile.mkdtemp(dir=folder), *options)


def agreement(folder):
    """The share of the script's pairs that we list too. Ties among voters and votes fall differently."""
    theirs, mine = (pl.read_parquet(folder / f"{name}.parquet") for name in ("script", "ours"))
    return len(theirs.join(mine, on=["user_id", "item_id"], how="semi")) / len(theirs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--users", type=int, nargs="+", default=[20_000, 100_000])
    parser.add_argument("--items", type=int, default=10_000)
    options, rows = parser.parse_args(), []
    compileall.compile_dir(tastemaker.__path__[0], quiet=1)
    with tempfile.TemporaryDirectory() as scratch, servers.redis() as url:
        folder, script = Path(scratch), Path(__file__).with_name("shop_script.py")
        (folder / "tastemaker.toml").write_text(SETTINGS)
        for users in options.users:
            events = shop_events(World(users, options.items), options.events).read_all()
            csv.write_csv(events, folder / "events.csv")
            for name, mine, theirs in (("Parquet", "ours.parquet", "script.parquet"), ("Redis", url, url)):
                jobs = partial(ours, folder, mine), partial(run, folder, script, "events.csv", theirs)
                fast, slow = (best_of(3, job)[0] for job in jobs)
                rows.append((users, name, fast, slow, f"{slow / fast:.1f}x", f"{agreement(folder):.0%}"))
    print_table(["users", "lists to", "ours s", "script s", "ratio", "agreement"], rows)


if __name__ == "__main__":
    main()
