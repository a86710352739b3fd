"""tastemaker tune"""

from pathlib import Path
from typing import Annotated

from typer import Option

from tastemaker.cli import options
from tastemaker.cli.choice import print_choice
from tastemaker.cli.console import print_json, say


def tune(
    source: options.SourcePath = None,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="Also train the winner into this folder, for later runs to reuse."),
    ] = None,
    to: Annotated[Path, Option(metavar="FILE", help="Where to write the [model] table.")] = Path(
        "tuned.toml"
    ),
    effort: Annotated[float | None, Option(help="Search this many times longer than train does.")] = None,
    model: Annotated[list[str] | None, Option(help="Choose only among these. Repeat it for several.")] = None,
    items: options.Items = None,
    user: options.UserColumn = None,
    item: options.ItemColumn = None,
    time: options.TimeColumn = None,
    action: options.ActionColumn = None,
    score: options.Score = None,
    config: options.Config = None,
    overrides: options.Overrides = None,
    threads: options.Threads = None,
    memory: options.Memory = None,
    as_json: options.AsJson = False,
) -> None:
    """Search for the best model and settings, and write them as TOML."""
    from tastemaker.jobs.tune import require_replaceable, search_anew, write_choice
    from tastemaker.settings import load_settings

    flags = options.source_flags(source, items, user, item, time, action, score)
    flags |= {"store.path": out, "resources.threads": threads, "resources.memory": memory}
    kinds = [name for name in model or () if name not in ("auto", "blend")]
    flags |= {"model.name": "auto", "model.effort": effort, "model.models": kinds or None}
    require_replaceable(to)
    choice = search_anew(load_settings(config, overrides, flags), save=out is not None)
    write_choice(choice, to)
    if as_json:
        print_json(choice)
    else:
        print_choice(choice)
        say(f"Wrote its settings to {to}: copy them into tastemaker.toml, or train with --config {to}.")
