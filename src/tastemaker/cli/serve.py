"""tastemaker serve"""

from typing import Annotated

from typer import Option

from tastemaker.cli.options import Config, Overrides
from tastemaker.cli.status import ModelDir
from tastemaker.errors import needs_extra


def serve(
    folder: ModelDir = None,
    host: Annotated[
        str | None, Option(help="Default: 127.0.0.1. Another address needs TASTEMAKER_READ_KEY.")
    ] = None,
    port: Annotated[int | None, Option(help="Default: 8000.")] = None,
    workers: Annotated[int | None, Option(help="Processes. Default: one a CPU, and 4 at most.")] = None,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Answer over HTTP, with lists that react to each new event."""
    with needs_extra("server"):
        from tastemaker.server.launch import Launch, run

    flags = {"store.path": folder and str(folder), "server.host": host, "server.port": port}
    run(Launch(str(config) if config else None, overrides or [], flags | {"server.workers": workers}))
