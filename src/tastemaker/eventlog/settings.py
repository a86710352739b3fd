"""The [eventlog] and [ingest] tables."""

from pathlib import Path
from typing import Any

from pydantic import Field, PositiveFloat, PositiveInt, SecretStr, field_validator

from tastemaker.section import Section


class EventLogSettings(Section):
    path: Path | None = None
    """The log's folder. Default: `events` in the model folder."""
    retention_days: PositiveInt | None = None
    """Delete a day once it lies more than this many days before today (UTC). Default: keep every day."""


class IngestSettings(Section):
    brokers: str | None = None
    """Kafka's bootstrap servers, as "host:port,host:port"."""
    topic: str = Field("events", pattern=r"^[\w.-]+$")
    """The Kafka topic to read."""
    group: str = Field("tastemaker", min_length=1)
    """Ingest processes in one consumer group share the topic's partitions."""
    kafka: dict[str, SecretStr] = Field(default_factory=dict)
    """Further librdkafka properties, such as `security.protocol` and `sasl.password`."""
    files: tuple[Path, ...] = ()
    """Log files to follow instead of Kafka. Their rotated copies are read too."""
    feed_state: bool = False
    """Pass events through the server's state, so that they change the next recommendation."""
    batch_size: int = Field(100_000, ge=1, le=1_000_000)
    """The most messages stored in one commit."""
    batch_seconds: PositiveFloat = 1.0
    """How long to wait for a batch to fill."""

    @field_validator("kafka", mode="before")
    @classmethod
    def _as_properties(cls, given: Any) -> Any:
        return _flatten(given) if isinstance(given, dict) else given


def _flatten(table: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """TOML reads an unquoted `sasl.username` as a table within a table."""
    flat = {}
    for key, value in table.items():
        if isinstance(value, dict):
            flat.update(_flatten(value, f"{prefix}{key}."))
        else:
            flat[prefix + key] = value if isinstance(value, SecretStr) else str(value)
    return flat
