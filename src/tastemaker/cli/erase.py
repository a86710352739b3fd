"""tastemaker erase"""

from typing import Annotated

from typer import Option

from tastemaker.cli.console import print_json, say
from tastemaker.cli.options import AsJson, Config, Overrides
from tastemaker.cli.status import ModelDir


def erase(
    users: Annotated[list[str], Option("--user", metavar="ID", help="Repeat it for several users.")],
    folder: ModelDir = None,
    config: Config = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Remove users' events, history and published lists, and keep them out of later training."""
    from contextlib import closing

    from tastemaker.jobs.erase import erase_users
    from tastemaker.jobs.shared_state import state_of
    from tastemaker.settings import load_settings
    from tastemaker.store.folder import ModelFolder

    settings = load_settings(config, overrides, {"store.path": folder})
    ModelFolder(settings.store.path).path_of()  # A mistyped folder must not pass for a finished erasure.
    with closing(state_of(settings)) as state:
        places = erase_users(settings, state, users)
    if as_json:
        print_json({"erased": users, "published_to": places})
        return
    say(f"Erased {', '.join(users)} from {', '.join([str(settings.store.path), *places])}.")
    say("Training will pass over their rows in your own sources, which are yours to delete.")
