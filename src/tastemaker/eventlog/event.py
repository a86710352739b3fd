"""What a valid event is, for every way in, and the row that it is stored as."""

import json
import math
import re
import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, NamedTuple, Self

import pyarrow as pa
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema, model_validator

MAX_TEXT = 256
MAX_EXTRA_BYTES = 8192
MAX_AMOUNT = 1e15
DAY = 86_400_000_000  # Stored times are microseconds since 1970.
MAX_AHEAD = DAY  # One wrong clock must not drag every "last N days" window into the future.

NUMBER = r"-?[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?"
EPOCH_UNITS = ((1e11, 1e6), (1e14, 1e3), (1e17, 1.0), (1e20, 1e-3))
"""A number below the first of a pair is multiplied by the second: seconds, then milli, micro and nano."""


def now() -> int:
    return time.time_ns() // 1000


def _id_text(given: Any) -> Any:
    if isinstance(given, bool | float):
        raise ValueError("must be text or a whole number")
    return str(given) if isinstance(given, int) else given


def _optional_text(given: Any) -> Any:
    return None if given == "" else _id_text(given)


def _amount(given: Any) -> Any:
    if isinstance(given, bool):
        raise ValueError("must be a number")
    return None if given == "" else given


def _microseconds(given: Any) -> int | None:
    if given is None or given == "":
        return None
    text = str(given)
    if re.fullmatch(NUMBER, text):
        number = float(text)
        scaled = (math.floor(number * scale + 0.5) for below, scale in EPOCH_UNITS if 0 <= number < below)
        moment = next(scaled, -1)
    else:
        try:
            written = datetime.fromisoformat(text)
        except ValueError:
            raise ValueError("must be a Unix time or ISO 8601, such as 2026-05-01T12:00:00Z") from None
        since = written.replace(tzinfo=written.tzinfo or UTC) - datetime(1970, 1, 1, tzinfo=UTC)
        moment = since // timedelta(microseconds=1)
    if not 0 <= moment <= now() + MAX_AHEAD:
        raise ValueError("must lie between 1970 and 24 hours from now")
    return moment


_Text = Annotated[str, Field(min_length=1, max_length=MAX_TEXT)]
_ID_SCHEMA = [{"type": "string", "minLength": 1, "maxLength": MAX_TEXT}, {"type": "integer"}]
Id = Annotated[_Text, BeforeValidator(_id_text), WithJsonSchema({"anyOf": _ID_SCHEMA})]
_Label = Annotated[_Text | None, BeforeValidator(_optional_text)]
_Amount = Annotated[float | None, BeforeValidator(_amount)]
_Time = Annotated[
    int | None, BeforeValidator(_microseconds), WithJsonSchema({"type": ["string", "number", "null"]})
]


class Row(NamedTuple):
    """An event as the log and the state hold it."""

    arrival: int
    user_id: str
    item_id: str
    action: str
    timestamp: int
    event_id: str | None
    watch_seconds: float | None
    tip: float | None
    arm: str | None
    phase: str | None
    request_id: str | None
    extra: str | None
    """The app's other fields, as a JSON object."""


class Event(BaseModel):
    """Something that a user did. Fields that are not listed here are kept too."""

    model_config = ConfigDict(extra="allow", frozen=True, allow_inf_nan=False, defer_build=True)

    user_id: Id
    item_id: Id
    action: Id
    timestamp: _Time = Field(None, description="ISO 8601 or Unix time. Default: when it was received.")
    event_id: _Label = Field(None, description="With one, an event that is sent again counts once.")
    watch_seconds: _Amount = Field(None, ge=0, le=MAX_AMOUNT)
    tip: _Amount = Field(None, ge=-MAX_AMOUNT, le=MAX_AMOUNT)
    arm: _Label = None
    phase: _Label = None
    request_id: _Label = None

    @model_validator(mode="after")
    def _limit_extra(self) -> Self:
        if len((self._extra() or "").encode()) > MAX_EXTRA_BYTES:
            raise ValueError(f"an event's own fields may take at most {MAX_EXTRA_BYTES} bytes")
        return self

    def _extra(self) -> str | None:
        if not self.model_extra:
            return None
        return json.dumps(self.model_extra, ensure_ascii=False, allow_nan=False, separators=(",", ":"))

    def row(self, received: int) -> Row:
        """Whoever stores the row gives it its arrival number."""
        stamped = {**vars(self), "timestamp": received if self.timestamp is None else self.timestamp}
        return Row(arrival=0, extra=self._extra(), **stamped)


_TYPES = {
    "arrival": pa.int64(),
    "timestamp": pa.timestamp("us", "UTC"),
    "watch_seconds": pa.float64(),
    "tip": pa.float64(),
}
SCHEMA = pa.schema([(name, _TYPES.get(name, pa.string())) for name in Row._fields])


def to_table(rows: Sequence[Row]) -> pa.Table:
    """Rows with exactly the columns and types that training reads from the log."""
    return pa.table(list(zip(*rows, strict=True)), schema=SCHEMA) if rows else SCHEMA.empty_table()


def to_rows(table: pa.Table) -> list[Row]:
    columns = (table[name].cast(pa.int64()) if name == "timestamp" else table[name] for name in Row._fields)
    return list(map(Row, *(column.to_pylist() for column in columns)))
