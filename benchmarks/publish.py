"""Publishing simulated lists to Redis, against a pipelined redis-py loop and `redis-cli --pipe`.

Our time covers everything from Arrow batches on: encoding, the ledger and the search for departed users.
The loop starts from ready Python lists, and redis-cli from a ready file of commands.
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import redis

from tastemaker.cli.console import print_table
from tastemaker.publish.destinations import open_destination
from tastemaker.publish.publication import Publication
from tastemaker.publish.settings import PublishSettings
from tests import servers


def simulate(users, n, text):
    """Lists of distinct items out of 300,000."""
    rng = np.random.default_rng(0)
    items = (rng.integers(300_000, size=(users, 1)) + 7919 * np.arange(n)) % 300_000
    kind = pa.large_string() if text else pa.int64()
    return pa.table(
        {
            "user_id": pa.array(np.repeat(np.arange(users), n)).cast(kind),
            "item_id": pa.array(items.ravel()).cast(kind),
            "rank": np.tile(np.arange(1, n + 1, dtype=np.int32), users),
            "score": rng.random(users * n, np.float32),
            "source": pa.DictionaryArray.from_arrays(np.zeros(users * n, np.int8), ["als"]),
        }
    )


def ours(to, table, n, format="json"):
    fallback = table.slice(0, n).drop_columns("user_id").to_batches()[0]
    destination = open_destination(PublishSettings(to=str(to), n=n, format=format, key="r:{user_id}"))
    destination.publish(Publication(table.to_reader(n * 4096), fallback))


def commands(lists, format):
    """What a hand-written publisher sends, a user at a time."""
    for user, items in enumerate(lists):
        key = f"r:{user}"
        if format == "json":
            yield "SET", key, json.dumps(items, separators=(",", ":"))
        elif format == "zset":
            yield "UNLINK", key
            yield "ZADD", key, *(part for at, item in enumerate(items) for part in (len(items) - at, item))
        elif isinstance(items[0], int):
            entries = "".join([f"i:{at};i:{item};" for at, item in enumerate(items)])
            yield "SET", key, f"a:{len(items)}:{{{entries}}}"
        else:
            entries = "".join([f'i:{at};s:{len(item)}:"{item}";' for at, item in enumerate(items)])
            yield "SET", key, f"a:{len(items)}:{{{entries}}}"


def loop(client, lists, format):
    pipeline = client.pipeline(transaction=False)
    for command in commands(lists, format):
        if len(pipeline.execute_command(*command)) == 1000:
            pipeline.execute()
    pipeline.execute()


def pipe(url, payload):
    with payload.open("rb") as file:
        command = [servers.program("redis-cli"), "-u", url, "--pipe"]
        subprocess.run(command, stdin=file, check=True, capture_output=True)


def best_of(repeats, prepare, function, *arguments):
    times = []
    for _ in range(repeats):
        prepare()
        started = time.perf_counter()
        function(*arguments)
        times.append(time.perf_counter() - started)
    return min(times)


def compare_in_redis(table, options, folder):
    users, n, payload = options.users, options.n, folder / "commands"
    with servers.redis() as url, redis.Redis.from_url(url) as client:
        packer = client.connection_pool.make_connection()

        def sample():
            keys = [f"r:{user}" for user in range(0, users, 997)]
            return client.dbsize() >= users, [client.dump(key) for key in keys]

        for format in options.formats:
            items = table["item_id"].cast(pa.large_string()) if format == "json" else table["item_id"]
            lists = items.to_numpy().reshape(users, n).tolist()
            with payload.open("wb") as file:
                for command in commands(lists, format):
                    file.writelines(packer.pack_command(*command))
            ours(url, table.slice(0, n), n, format)  # Loads the kernel.
            seconds, contents = [], []
            for run in [(ours, url, table, n, format), (loop, client, lists, format), (pipe, url, payload)]:
                seconds.append(best_of(options.repeats, client.flushall, *run))
                contents.append(sample())
            assert contents[0] == contents[1] == contents[2], "The three must store the same values."
            yield format, *(users / one for one in seconds), seconds[1] / seconds[0], seconds[2] / seconds[0]


def time_other_places(table, n, folder):
    files = {suffix: folder / f"lists.{suffix}" for suffix in ("parquet", "csv", "jsonl")}
    with servers.mariadb() as mariadb, servers.postgres() as postgres:
        databases = {
            "SQLite": f"sqlite:///{folder}/lists.db",
            "MariaDB": f"{mariadb}/test",
            "PostgreSQL": f"{postgres}/postgres",
        }
        for name, to in (files | databases).items():
            ours(to, table.slice(0, n), n)  # Imports the driver.
            yield name, len(table) / best_of(1, lambda: None, ours, to, table, n)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=100_000)
    parser.add_argument("-n", type=int, default=100)
    parser.add_argument("--text-ids", action="store_true")
    parser.add_argument("--formats", nargs="+", default=["json", "php", "zset"])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--other-places", action="store_true", help="time files and SQL instead, alone")
    options = parser.parse_args()
    table = simulate(options.users, options.n, options.text_ids)
    with tempfile.TemporaryDirectory() as folder:
        if options.other_places:
            print_table(["place", "rows a second"], time_other_places(table, options.n, Path(folder)))
        else:
            columns = ["format", "tastemaker", "redis-py loop", "redis-cli --pipe", "x loop", "x pipe"]
            print_table(columns, compare_in_redis(table, options, Path(folder)), "Lists a second")


if __name__ == "__main__":
    main()
