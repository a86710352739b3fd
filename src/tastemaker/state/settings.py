"""The [state] table."""

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, SecretStr, field_validator

from tastemaker.section import Section


class StateSettings(Section):
    url: SecretStr | None = None
    """`redis://host:6379/0` or `sqlite:///path`. Default: state.sqlite in the model folder."""
    max_events: PositiveInt = 2_000_000
    """Beyond this many, the oldest events leave live histories. They stay in the event log."""
    max_user_events: PositiveInt = 5_000
    """How many of one user's latest events a request reads, so that a robot cannot slow the server."""
    retry_hours: NonNegativeFloat = 1.0
    """Events stay at least this long after a retrain, so that a late retry is still recognised."""
    prefix: str = Field("tastemaker:state:", min_length=1)
    """Redis: what every key starts with. Each event log needs its own."""
    timeout_seconds: PositiveFloat = 0.5
    """Redis: how long a request waits for an answer."""
    require_durable: bool = True
    """Redis: refuse writes unless it syncs each one to disk and never evicts our keys."""

    @field_validator("url")
    @classmethod
    def _known_scheme(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not url.get_secret_value().startswith(("redis://", "rediss://", "unix://", "sqlite:///")):
            raise ValueError("must start with redis://, rediss://, unix:// or sqlite:///")
        return url
