"""tastemaker status"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from tastemaker.cli.console import print_json, say
from tastemaker.cli.options import AsJson, Config, Overrides

ModelDir = Annotated[
    Path | None, Argument(metavar="[DIR]", help="The model folder. Default: store.path, or ./model.")
]


def status(
    folder: ModelDir = None,
    max_model_age: Annotated[float | None, Option(metavar="HOURS", help="Default: 48.")] = None,
    max_event_age: Annotated[float | None, Option(metavar="HOURS", help="Default: 48.")] = None,
    config: Config = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Check that the model and its events are fresh. Exits with 1 if not, for cron."""
    from tastemaker.jobs.status import read_status
    from tastemaker.settings import load_settings

    limits = {"store.max_model_age_hours": max_model_age, "store.max_event_age_hours": max_event_age}
    found = read_status(load_settings(config, overrides, {"store.path": folder, **limits}))
    if as_json:
        print_json(found)
    else:
        say(f"Version {found['model_version']}: {found['model']}, trained {found['trained']}.")
        say(f"{found['users']:,} users, {found['items']:,} items.")
        say(f"Newest event: {found['newest_event'] or 'unknown, as the events have no times'}.")
        say(f"Versions kept: {', '.join(found['versions'])}.")
        say("\n".join(f"Problem: {problem}" for problem in found["problems"]) or "All is well.")
    if not found["ok"]:
        raise Exit(1)
