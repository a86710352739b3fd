"""tastemaker ingest"""

import logging
import signal
from dataclasses import asdict
from pathlib import Path
from threading import Event
from typing import Annotated

from typer import Option

from tastemaker.cli.console import print_json, say
from tastemaker.cli.options import AsJson, Config, Folder, Overrides


def ingest(
    folder: Folder,
    brokers: Annotated[str | None, Option(metavar="HOST:PORT", help="Read from this Kafka cluster.")] = None,
    topic: Annotated[str | None, Option(help="Default: events.")] = None,
    group: Annotated[str | None, Option(help="The consumer group. Default: tastemaker.")] = None,
    file: Annotated[list[Path] | None, Option(help="Follow this log file and its rotated copies.")] = None,
    feed_state: Annotated[
        bool, Option("--feed-state", help="Let the events change recommendations at once.")
    ] = False,
    once: Annotated[bool, Option("--once", help="Stop when caught up.")] = False,
    config: Config = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Store events from Kafka or nginx's log files in the event log, exactly once."""
    from tastemaker.eventlog.log import open_log
    from tastemaker.jobs.ingest import ingest
    from tastemaker.settings import load_settings
    from tastemaker.state.shared import open_state

    flags = {
        # A source on the command line replaces the other kind in the settings.
        "ingest.brokers": brokers or ("" if file else None),
        "ingest.files": file or ([] if brokers else None),
        "ingest.topic": topic,
        "ingest.group": group,
        "ingest.feed_state": feed_state or None,
    }
    settings = load_settings(config, overrides, flags)
    log = open_log(settings.eventlog, folder)
    state = open_state(settings.state, folder, log) if settings.ingest.feed_state else None

    logging.basicConfig(format="%(asctime)s %(message)s")
    stop = Event()
    previous = {name: signal.signal(name, lambda *_: stop.set()) for name in (signal.SIGINT, signal.SIGTERM)}
    try:
        counts = ingest(settings.ingest, log, state, once=once, stop=stop)
    finally:
        for name, handler in previous.items():
            signal.signal(name, handler)

    if as_json:
        print_json(asdict(counts))
        return
    say(f"Read {counts.messages:,} messages and stored {counts.stored:,} events in {log.folder}.")
    if counts.rejected:
        say(f"Unreadable: {counts.rejected:,}. The reasons are in {log.dead_letters}.")
    if counts.duplicates:
        say(f"Already stored under the same event_id: {counts.duplicates:,}.")
    if counts.erased:
        say(f"From erased users, so not stored: {counts.erased:,}.")
