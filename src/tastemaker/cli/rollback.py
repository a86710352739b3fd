"""tastemaker rollback"""

from typing import Annotated

from typer import Option

from tastemaker.cli.console import print_json, say
from tastemaker.cli.options import AsJson, Config, Overrides
from tastemaker.cli.status import ModelDir
from tastemaker.cli.train import print_published


def rollback(
    folder: ModelDir = None,
    to: Annotated[
        str | None, Option(metavar="VERSION", help="A name or number. Default: the one before the current.")
    ] = None,
    config: Config = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Make an earlier model current. A running server follows, and [publish] is published again."""
    from tastemaker.jobs.rollback import roll_back
    from tastemaker.settings import load_settings

    settings = load_settings(config, overrides, {"store.path": folder})
    done = roll_back(settings, to)
    if as_json:
        print_json(done)
        return
    say(f"Version {done['model_version']} is current, in place of {done['from']}.")
    print_published(done["published"])
    if not done["published"] and (settings.store.path / "published.json").exists():
        say("The published lists are unchanged. Replace them with `tastemaker publish`.")
