"""Kafka or log files into the event log, each message exactly once."""

import logging
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from threading import Event

from tastemaker.errors import UserError
from tastemaker.eventlog.event import to_rows
from tastemaker.eventlog.log import EventLog
from tastemaker.eventlog.parsing import Parser
from tastemaker.eventlog.settings import IngestSettings
from tastemaker.eventlog.source import Batch, Source
from tastemaker.eventlog.writer import Overtaken, writing
from tastemaker.state.backend import Receipt, StateUnavailable
from tastemaker.state.shared import CHUNK, State

logger = logging.getLogger(__name__)

_TIDY_SECONDS = 60
_RETRY_SECONDS = 1
_PATIENCE_SECONDS = 30


@dataclass
class Counts:
    messages: int = 0
    stored: int = 0
    rejected: int = 0
    duplicates: int = 0
    erased: int = 0


def ingest(
    settings: IngestSettings,
    log: EventLog,
    state: State | None = None,
    *,
    once: bool = False,
    stop: Event | None = None,
) -> Counts:
    """Run until `stop` is set or, with `once`, until caught up. Given a state, events pass through it."""
    if state:
        state.check()
        settings = settings.model_copy(update={"batch_size": min(settings.batch_size, CHUNK)})
    stop = stop or Event()
    sink = _Sink(log, state)
    with closing(_open_source(settings, log, once)) as source, ThreadPoolExecutor(2) as pool:
        tidying, tidied = pool.submit(_tidy, log), time.monotonic()
        done = False
        while not done:
            try:
                done = _pump(source, sink, pool, stop, once, until=tidied + _TIDY_SECONDS)
            except Overtaken:
                source.rewind()
            except (OSError, StateUnavailable) as error:
                if once:
                    raise UserError(f"Ingestion stopped: {error}. Nothing is lost; run it again.") from error
                logger.warning("Ingestion is held up, and will keep trying: %s", error)
                done = stop.wait(_RETRY_SECONDS)
                source.rewind()
            if time.monotonic() > tidied + _TIDY_SECONDS:
                tidied = time.monotonic()
                if tidying.done():
                    tidying.result()
                    tidying = pool.submit(_tidy, log)
        tidying.result()
    return sink.counts


def _open_source(settings: IngestSettings, log: EventLog, once: bool) -> Source:
    if bool(settings.brokers) == bool(settings.files):
        raise UserError("Give one source: --brokers (ingest.brokers) or --file (ingest.files).")
    if settings.files:
        from tastemaker.eventlog.files import FileSource

        return FileSource(settings, log)
    from tastemaker.eventlog.kafka import KafkaSource

    return KafkaSource(settings, log, _PATIENCE_SECONDS if once else None)


def _pump(
    source: Source, sink: "_Sink", pool: ThreadPoolExecutor, stop: Event, once: bool, until: float
) -> bool:
    """Read each batch while the one before it is being stored. Returns whether the job is over."""
    storing: Future[Batch] | None = None
    while True:
        done = stop.is_set() or (once and source.caught_up)
        leaving = done or time.monotonic() > until
        batch = None if leaving else source.read()
        if storing:
            source.stored(storing.result())
        if leaving:
            return done
        storing = pool.submit(sink.store, batch) if batch else None


def _tidy(log: EventLog) -> None:
    try:
        log.tidy()
    except OSError as error:
        logger.warning("Cannot tidy the event log: %s", error)


class _Sink:
    def __init__(self, log: EventLog, state: State | None) -> None:
        self._log, self._state = log, state
        self._parser = Parser()
        self.counts = Counts()

    def store(self, batch: Batch) -> Batch:
        events, rejected = self._parser.parse(batch.messages, batch.sent)
        seen = datetime.now(UTC).isoformat(timespec="seconds")
        letters = [
            {"time": seen, "origin": batch.origin(at), "reason": reason, "message": text}
            for at, reason, text in rejected
        ]
        with writing(self._log) as writer:
            if self._state:
                self._state.flush_to(writer)
            writer.expect(batch.start)
            positions = batch.end | writer.set_aside(letters)
            if self._state:
                receipt = self._state.feed(writer, to_rows(events), positions)
            else:
                stored = writer.append(events, positions)
                receipt = Receipt(stored, duplicates=0, erased=len(events) - stored)
        if rejected:
            logger.warning("%d unreadable, set aside in %s", len(rejected), self._log.dead_letters)
        self.counts.messages += len(batch.messages)
        self.counts.rejected += len(rejected)
        self.counts.stored += receipt.accepted
        self.counts.duplicates += receipt.duplicates
        self.counts.erased += receipt.erased
        return batch
