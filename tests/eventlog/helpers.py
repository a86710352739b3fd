import json
import multiprocessing
import time

import pyarrow.parquet as pq

from tastemaker.eventlog.event import Event, to_table
from tastemaker.eventlog.writer import writing

NOW = int(time.time())

# Children start at once, with the libraries loaded and none of this process's threads.
processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(["tests.eventlog.children"])


def message(number, **fields):
    """Has no event_id, so that nothing can hide a second copy."""
    event = {
        "user_id": number % 7,
        "item_id": number,
        "action": "click",
        "timestamp": NOW - number % 3 * 86400,
    }
    return json.dumps(event | fields).encode()


def event(number, **fields):
    return Event.model_validate_json(message(number, **fields))


def append(log, events):
    with writing(log) as writer:
        writer.append(to_table([each.row(0) for each in events]), {})


def read(files):
    return [row for file in files for row in pq.ParquetFile(file).read().to_pylist()]


def rows(log):
    with log.snapshot() as snapshot:
        return read(snapshot.files)


def items(log):
    return sorted(int(row["item_id"]) for row in rows(log))


def dead_letters(log):
    return [json.loads(line) for line in log.dead_letters.read_text().splitlines()]


def start(target, *arguments):
    child = processes.Process(target=target, args=arguments, daemon=True)
    child.start()
    return child


def kill(child):
    child.kill()
    child.join()
    assert child.exitcode == -9, "it had died by itself"
