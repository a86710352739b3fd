"""The [server] table. It lives outside `server`, which is built on the composed settings."""

from pydantic import ByteSize, Field, PositiveInt

from tastemaker.section import Section


class ServerSettings(Section):
    host: str = Field("127.0.0.1", min_length=1)
    """Any address but loopback needs TASTEMAKER_READ_KEY in the environment."""
    port: int = Field(8000, ge=1, le=65535)
    workers: PositiveInt | None = None
    """Processes. Default: one for each CPU, and 4 at most."""
    allowed_hosts: list[str] = Field(default_factory=list)
    """Without a read key: the names, besides loopback's, that a request's Host header may carry."""
    max_body: ByteSize = ByteSize(8 << 20)
    """The largest request body, such as "8MiB"."""
