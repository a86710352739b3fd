"""Kafka to Parquet: `ingest` beside a json.loads loop, and beside consuming alone. The events are simulated.

Every contender reads the same topic in batches, with the same client settings, and is timed from joining
its group. The broker is librdkafka's mock, in this process, unless TASTEMAKER_TEST_KAFKA names one.
"""

import argparse
import gc
import json
import os
import random
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from confluent_kafka import Consumer

from tastemaker.cli.console import print_table
from tastemaker.eventlog.event import DAY, SCHEMA
from tastemaker.eventlog.kafka import CLIENT_DEFAULTS
from tastemaker.eventlog.log import EventLog
from tastemaker.eventlog.settings import IngestSettings
from tastemaker.jobs.ingest import ingest
from tests import collectors

BATCH = IngestSettings().batch_size


def simulate(count, first):
    chance, start = random.Random(first), int(time.time() * 1000) - 3_600_000
    for number in range(first, first + count):
        event = {
            "user_id": chance.randrange(10_000_000),
            "item_id": chance.randrange(300_000),
            "action": chance.choice(["impression", "impression", "click", "watch"]),
            "timestamp": start + number % 3_600_000,
            "event_id": f"e{number}",
        }
        if event["action"] == "watch":
            event["watch_seconds"] = chance.randrange(3600)
        yield json.dumps(event).encode()


def consumed(kafka, count):
    group = {"bootstrap.servers": kafka.brokers, "group.id": str(time.time_ns())}
    consumer = Consumer({**CLIENT_DEFAULTS, **group, "auto.offset.reset": "earliest"})
    consumer.subscribe([kafka.topic])
    while count:
        messages = consumer.consume(min(count, 5000), timeout=0.02)
        count -= len(messages)
        yield [message.value() for message in messages]
    consumer.close()


def consume_alone(kafka, count, folder):
    for _ in consumed(kafka, count):
        pass


def plain_loop(kafka, count, folder):
    """The same columns and days, with no validation and no offsets kept."""
    days, seen, written = defaultdict(list), 0, 0
    for values in consumed(kafka, count):
        for value in values:
            event = json.loads(value)
            event["arrival"] = seen = seen + 1
            event["user_id"], event["item_id"] = str(event["user_id"]), str(event["item_id"])
            event["timestamp"] *= 1000
            days[event["timestamp"] // DAY].append(event)
        if seen - written >= BATCH or seen == count:
            for day, events in days.items():
                with (folder / f"{day}-{seen}.parquet").open("wb") as file:
                    pq.write_table(pa.Table.from_pylist(events, SCHEMA), file, use_dictionary=["action"])
                    os.fsync(file.fileno())
            days, written = defaultdict(list), seen


def tastemaker(kafka, count, folder):
    settings = IngestSettings(brokers=kafka.brokers, topic=kafka.topic, group=str(time.time_ns()))
    assert ingest(settings, EventLog(folder), once=True).stored == count


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000, help="the mock broker stalls at twice this")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    count, best = options.events, {}
    gc.set_threshold(100_000)  # As the command does. It speeds all three.
    # The mock keeps only about 5 MB of each partition.
    with collectors.kafka(partitions=max(4, count // 60_000)) as kafka:
        for first in range(0, count, 50_000):
            kafka.send(simulate(min(50_000, count - first), first))
        for contender in [consume_alone, plain_loop, tastemaker] * options.repeats:
            with tempfile.TemporaryDirectory() as folder:
                started, cpu = time.perf_counter(), time.process_time()
                contender(kafka, count, Path(folder))
                took = (time.perf_counter() - started, time.process_time() - cpu)
            best[contender] = min(took, best.get(contender, took))
    print_table(
        ["", "seconds", "CPU seconds", "events a second", "speed over the loop"],
        [
            [contender.__name__.replace("_", " "), wall, cpu, count / wall, best[plain_loop][0] / wall]
            for contender, (wall, cpu) in best.items()
        ],
    )


if __name__ == "__main__":
    main()
