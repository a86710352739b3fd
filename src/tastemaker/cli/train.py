"""tastemaker train"""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from tastemaker.cli import options
from tastemaker.cli.choice import print_choice
from tastemaker.cli.console import print_json, say
from tastemaker.errors import UserError

HIGH_REPEAT_RATE = 0.25


def train(
    source: options.SourcePath = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="The model folder. Default: ./model.")] = None,
    model: options.ModelName = None,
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
    force: Annotated[
        bool, Option("--force", help="Save a model with far less data or quality than the last.")
    ] = False,
    engine: Annotated[
        Literal["local", "spark"], Option(help="Train on this machine, or on Spark.")
    ] = "local",
    master: Annotated[str | None, Option(metavar="URL", help="The Spark master, such as yarn.")] = None,
    as_json: options.AsJson = False,
) -> None:
    """Learn from an event log and save the model."""
    from tastemaker.jobs.nightly import run_training
    from tastemaker.settings import load_settings

    flags = options.source_flags(source, items, user, item, time, action, score)
    flags |= {
        "store.path": out,
        "model.name": model,
        "resources.threads": threads,
        "resources.memory": memory,
        "spark.master": master,
    }
    settings = load_settings(config, overrides, flags)
    if engine == "spark":
        from tastemaker.jobs.spark import run_on_spark

        summary = run_on_spark(settings, force=force)
    elif master:
        raise UserError("--master needs --engine spark.")
    else:
        summary = run_training(settings, force=force)
    if as_json:
        print_json(summary)
    else:
        print_summary(summary, settings.scoring.hide_seen is True and settings.rules.hide_seen is not False)


def print_summary(summary: dict[str, Any], hides_seen: bool) -> None:
    rows, lists, losses = summary["rows"], summary["lists"], summary["losses"]
    say(f"Read {rows['read']:,} rows, kept {rows['kept']:,}, dropped {rows['read'] - rows['kept']:,}.")
    for reason, count in rows["dropped"].items():
        say(f"  {count:>12,}  {reason}")
    if summary["bad_rows"]:
        say(f"A sample of the bad rows, with reasons, is in {summary['bad_rows']}.")
    say(f"{summary['users']:,} users liked {summary['items']:,} items in {summary['pairs']:,} pairs.")
    say(f"Repeat rate: {summary['repeat_rate']:.0%} of events return to an item.")
    if hides_seen and summary["repeat_rate"] > HIGH_REPEAT_RATE:
        say("  Seen items are hidden. To recommend them again: --set scoring.hide_seen=false")
    if summary["choice"]:
        print_choice(summary["choice"])
    progress = f": loss {losses[-1]:.4f} after {len(losses)} iterations" if losses else ""
    say(f"Trained {summary['model']['name']}{progress}.")
    say(
        f"Top-10 lists of {lists['sampled_users']:,} users cover {lists['coverage']:.0%} of the items, "
        f"and overlap the popular list by {lists['popular_overlap']:.0%}."
    )
    if summary["list_change"] is not None:
        say(f"Against the last version, {summary['list_change']:.0%} of their places changed.")
    for warning in summary["warnings"]:
        say(f"Warning: {warning}")
    for arm, version in summary["arms"].items():
        say(f"Trained arm {arm}: version {version}.")
    say(f"Saved version {summary['model_version']} in {summary['folder']}.")
    for table in summary.get("tables", ()):
        say(f"Wrote the day's partition of {table}.")
    print_published(summary["published"])


def print_published(tallies: list[dict[str, Any]]) -> None:
    for tally in tallies:
        say(f"Published {tally['lists']:,} lists to {tally['place']}.")
