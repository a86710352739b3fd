"""Messages to events, a batch at a time.

A message is one JSON event, an array of them, or a line of deploy/nginx.conf's log that wraps either.
`Event` alone decides what is valid. SQL converts the events that plainly are, and hands it the rest.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple
from urllib.parse import parse_qsl

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import ValidationError

from tastemaker.errors import problem_text
from tastemaker.eventlog.event import MAX_AHEAD, SCHEMA, Event, Row, now, to_table
from tastemaker.eventlog.rewriting import connect
from tastemaker.eventlog.screening import NGINX_LINE, query

MAX_MESSAGE_BYTES = 1 << 20


class Rejected(NamedTuple):
    message: int
    """Its place in the batch."""
    reason: str
    text: str


class Parser:
    def __init__(self) -> None:
        self._db = connect()

    def parse(
        self, messages: Sequence[bytes | None], sent: Callable[[int], int]
    ) -> tuple[pa.Table, list[Rejected]]:
        """`sent` gives the time of the message at a place, for events that carry none."""
        texts, rejected = _decode(messages)
        converted = self._convert(texts)
        rows = []
        if not pc.all(converted["plain"], min_count=0).as_py():
            doubts = converted.filter(pc.invert(converted["plain"]))
            converted = converted.filter(converted["plain"])
            for doubt in doubts.select(["message", "doubtful", "received", "default_id"]).to_pylist():
                at, text, received, default_id = doubt.values()
                try:
                    rows.append(_validate(text, received or sent(at), default_id))
                except ValueError as error:
                    rejected.append(Rejected(at, _reason(error), text))
        events = _stamped(converted, sent).select(SCHEMA.names).cast(SCHEMA)
        return pa.concat_tables([events, to_table(rows)]), rejected

    def _convert(self, messages: pa.Table) -> pa.Table:
        text = messages["text"]
        single = pc.and_not(pc.starts_with(text, '{"'), pc.starts_with(text, NGINX_LINE))
        # DuckDB gives each record batch to one thread.
        self._db.register("messages", pa.Table.from_batches(messages.to_batches(8192), messages.schema))
        statement = query(unwrap=not pc.all(single).as_py(), latest=now() + MAX_AHEAD)
        return self._db.sql(statement).to_arrow_table()


def _decode(messages: Sequence[bytes | None]) -> tuple[pa.Table, list[Rejected]]:
    raw = pa.array(messages, pa.large_binary()).fill_null(b"")
    table = pa.table({"message": pa.arange(0, len(raw)), "text": raw})
    as_text = pa.schema({"message": pa.int64(), "text": pa.large_string()})
    try:
        if (pc.max(pc.binary_length(raw)).as_py() or 0) <= MAX_MESSAGE_BYTES:
            return table.cast(as_text), []
    except pa.ArrowInvalid:
        pass
    reasons = list(map(_unreadable, raw.to_pylist()))
    rejected = [
        Rejected(at, reason, raw[at].as_py()[:MAX_MESSAGE_BYTES].decode(errors="backslashreplace"))
        for at, reason in enumerate(reasons)
        if reason
    ]
    return table.filter([not reason for reason in reasons]).cast(as_text), rejected


def _unreadable(message: bytes) -> str | None:
    if len(message) > MAX_MESSAGE_BYTES:
        return f"longer than {MAX_MESSAGE_BYTES} bytes"
    try:
        message.decode()
    except UnicodeDecodeError:
        return "not UTF-8"
    return None


def _validate(text: str | None, received: int, default_id: str | None) -> Row:
    if text and text.startswith("?"):
        valid = Event.model_validate(dict(parse_qsl(text[1:], errors="strict")))
    else:
        valid = Event.model_validate_json(text or "")
    return valid.row(received)._replace(event_id=valid.event_id or default_id)


def _reason(error: ValueError) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    return "; ".join(map(problem_text, error.errors()))


def _stamped(events: pa.Table, sent: Callable[[int], int]) -> pa.Table:
    times = events["timestamp"].combine_chunks()
    if not times.null_count:
        return events
    missing = times.is_null()
    fill = pa.array(map(sent, events["message"].filter(missing).to_pylist()), pa.int64())
    at = events.column_names.index("timestamp")
    return events.set_column(at, "timestamp", pc.replace_with_mask(times, missing, fill))
