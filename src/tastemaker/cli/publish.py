"""tastemaker publish"""

from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Option

from tastemaker.cli.console import print_json, print_table, say
from tastemaker.cli.options import AsJson, Config, Folder, Overrides, Threads

if TYPE_CHECKING:
    from tastemaker.publish.publication import Tally


def publish(
    folder: Folder,
    to: Annotated[
        str | None,
        Option(metavar="URL", help="redis://, mysql://, postgresql://, sqlite:///, or a file's name."),
    ] = None,
    n: Annotated[int | None, Option("-n", min=1, help="The length of a list. Default: 100.")] = None,
    format: Annotated[str | None, Option(help="In Redis: json (the default), zset or php.")] = None,
    key: Annotated[str | None, Option(help="In Redis: the exact key, such as 'recs:{user_id}'.")] = None,
    table: Annotated[str | None, Option(help="In SQL: the table. Default: recommendations.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Write nothing; predict Redis's memory.")] = False,
    config: Config = None,
    overrides: Overrides = None,
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Put every user's list, similar items and the fallback list in Redis or SQL."""
    from tastemaker.jobs.publish import rehearse
    from tastemaker.jobs.release import release
    from tastemaker.resources import limited_to
    from tastemaker.settings import load_settings

    chosen = {"to": to, "n": n, "format": format, "key": key, "table": table}
    flags = {f"publish.{name}": value for name, value in chosen.items()}
    settings = load_settings(config, overrides, {**flags, "store.path": folder, "resources.threads": threads})
    with limited_to(settings.resources):
        tallies = rehearse(settings) if dry_run else release(settings)
    if as_json:
        print_json({"dry_run": dry_run, "published": [asdict(tally) for tally in tallies]})
    else:
        show_published(tallies, dry_run)


def show_published(tallies: Sequence["Tally"], dry_run: bool = False) -> None:
    from rich.filesize import decimal

    columns: dict[str, list[object]] = {
        "where": [tally.place for tally in tallies],
        "lists": [tally.lists for tally in tallies],
        "entries": [tally.entries for tally in tallies],
        "departed": [tally.removed for tally in tallies],
        "memory": [tally.memory and decimal(tally.memory) for tally in tallies],
    }
    columns = {name: cells for name, cells in columns.items() if any(cell is not None for cell in cells)}
    print_table(list(columns), zip(*columns.values(), strict=True), "Dry run" if dry_run else "Published")
    if memory := sum(tally.memory or 0 for tally in tallies):
        say(f"Redis would hold about {decimal(memory)} of memory for these lists.")
    if dry_run:
        say("Nothing was written.")
