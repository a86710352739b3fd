"""A Kafka topic as a source. The group shares out the partitions; the log remembers the offsets."""

import logging
import time
from contextlib import suppress
from itertools import filterfalse
from typing import Any

from tastemaker.errors import UserError, needs_extra
from tastemaker.eventlog.event import MAX_AHEAD, now
from tastemaker.eventlog.log import EventLog
from tastemaker.eventlog.settings import IngestSettings
from tastemaker.eventlog.source import Batch

with needs_extra("kafka"):
    from confluent_kafka import (
        OFFSET_BEGINNING,
        Consumer,
        KafkaError,
        KafkaException,
        Message,
        TopicPartition,
    )

logger = logging.getLogger(__name__)

CLIENT_DEFAULTS = {"session.timeout.ms": 10_000, "fetch.queue.backoff.ms": 10, "queued.min.messages": 300_000}
_REQUIRED = {
    "enable.auto.commit": False,
    "enable.partition.eof": True,
    "auto.offset.reset": "earliest",
    # Rewinding assigns every partition anew, which the incremental protocols forbid.
    "group.protocol": "classic",
    "partition.assignment.strategy": "range,roundrobin",
}
_HOPELESS = {
    KafkaError._AUTHENTICATION,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
}
_CHUNK = 5_000
_BATCH_BYTES = 64 << 20


class KafkaSource:
    def __init__(self, settings: IngestSettings, log: EventLog, patience: float | None = None) -> None:
        """With `patience`, that many seconds with neither a message nor a partition's end is an error."""
        self._settings, self._log, self._patience = settings, log, patience
        self._cluster: str | None = None
        self._next: dict[int, int] = {}
        self._finished: set[int] = set()
        self._assigned = self._rebalanced = False
        self._heard = time.monotonic()
        self._trouble: KafkaError | None = None
        given = {key: value.get_secret_value() for key, value in settings.kafka.items()}
        if fixed := given.keys() & _REQUIRED.keys():
            raise UserError(f"ingest.kafka: remove {min(fixed)}. Ingestion depends on setting it itself.")
        own = {"bootstrap.servers": settings.brokers, "group.id": settings.group, "error_cb": self._note}
        try:
            self._consumer = Consumer({**CLIENT_DEFAULTS, **own, **given, **_REQUIRED, "logger": logger})
        except KafkaException as error:
            raise UserError(f"ingest.kafka: {error.args[0].str()}") from None

    @property
    def caught_up(self) -> bool:
        return self._assigned and self._finished >= self._next.keys()

    def read(self) -> Batch | None:
        self._check()
        if self._cluster is None and not self._subscribe():
            return None
        messages, values = self._consume()
        if self._rebalanced:  # The batch may mix messages from before and after.
            self.rewind()
            return None
        if not messages:
            return None
        last: dict[Any, Any] = dict(zip(map(Message.partition, messages), messages, strict=True))
        start = {self._name(partition): self._next[partition] for partition in last}
        self._next.update({partition: message.offset() + 1 for partition, message in last.items()})
        return Batch(
            values,
            start,
            end={self._name(partition): self._next[partition] for partition in last},
            sent=lambda at: _sent(messages[at]),
            origin=lambda at: _origin(messages[at]),
        )

    def rewind(self) -> None:
        self._rebalanced = False
        if partitions := self._consumer.assignment():
            self._consumer.assign(self._resume(partitions))

    def stored(self, batch: Batch) -> None:
        """Tell Kafka too, only so that lag monitors work."""
        offsets = [
            TopicPartition(self._settings.topic, partition, batch.end[self._name(partition)])
            for partition in self._next
            if self._name(partition) in batch.end
        ]
        if offsets:
            with suppress(KafkaException):
                self._consumer.commit(offsets=offsets, asynchronous=True)

    def close(self) -> None:
        self._consumer.close()

    def _subscribe(self) -> bool:
        try:
            self._cluster = self._consumer.list_topics(self._settings.topic, timeout=2).cluster_id or ""
        except KafkaException:
            self._consumer.poll(0)  # Delivers the reason to _note.
            return False
        self._consumer.subscribe([self._settings.topic], on_assign=self._gain, on_revoke=self._lose)
        return True

    def _consume(self) -> tuple[list[Message], list[bytes | None]]:
        messages: list[Message] = []
        values: list[bytes | None] = []
        size, deadline = 0, time.monotonic() + self._settings.batch_seconds
        while (room := self._settings.batch_size - len(messages)) and size < _BATCH_BYTES:
            chunk = self._consumer.consume(min(room, _CHUNK), timeout=0.02)
            if any(map(Message.error, chunk)):
                chunk = self._sift(chunk)
            payloads = list(map(Message.value, chunk))
            messages += chunk
            values += payloads
            size += sum(map(len, filter(None, payloads)))
            if chunk:
                self._heard = time.monotonic()
            if self._rebalanced or time.monotonic() > deadline or (self._patience and self.caught_up):
                break
        return messages, values

    def _sift(self, chunk: list[Message]) -> list[Message]:
        """Take the notices out from among the messages."""
        for notice in filter(Message.error, chunk):
            error, partition = notice.error(), notice.partition()
            if error and error.code() == KafkaError._PARTITION_EOF and partition is not None:
                self._finished.add(partition)
                self._heard = time.monotonic()
            elif error:
                self._note(error)
        return list(filterfalse(Message.error, chunk))

    def _name(self, partition: int) -> str:
        """Offsets mean nothing in another cluster."""
        return f"kafka/{self._cluster}/{self._settings.topic}/{partition}"

    def _resume(self, partitions: list[TopicPartition]) -> list[TopicPartition]:
        positions = self._log.positions()
        self._finished.clear()
        for each in partitions:
            self._next[each.partition] = positions.get(self._name(each.partition), 0)
            each.offset = self._next[each.partition] or OFFSET_BEGINNING
        return partitions

    def _gain(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self._assigned = self._rebalanced = True
        self._resume(partitions)

    def _lose(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self._assigned, self._rebalanced = False, True
        for each in partitions:
            self._next.pop(each.partition, None)

    def _note(self, error: KafkaError) -> None:
        if self._trouble is None or error.code() != self._trouble.code():
            logger.warning("Kafka: %s", error.str())
        if self._trouble is None or not _hopeless(self._trouble):
            self._trouble = error

    def _check(self) -> None:
        reason = self._trouble.str() if self._trouble else "no answer"
        late = self._patience and time.monotonic() - self._heard > self._patience
        if late or (self._trouble and _hopeless(self._trouble)):
            raise UserError(
                f"Cannot read the topic '{self._settings.topic}' at {self._settings.brokers}: {reason}. "
                "Check ingest.brokers, ingest.topic and ingest.kafka."
            )


def _hopeless(error: KafkaError) -> bool:
    return error.fatal() or error.code() in _HOPELESS


def _origin(message: Message) -> str:
    return f"{message.topic()} partition {message.partition()} offset {message.offset()}"


def _sent(message: Message) -> int:
    moment = message.timestamp()[1] * 1000
    return moment if 0 < moment <= now() + MAX_AHEAD else now()
