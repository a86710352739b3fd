"""tastemaker evaluate"""

from dataclasses import asdict
from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from tastemaker.cli import options
from tastemaker.cli.console import out, print_json, print_table, say

if TYPE_CHECKING:
    from tastemaker.evaluation.results import Evaluation
    from tastemaker.settings import Settings

_TEST = "What to test on"

Models = Annotated[
    list[str] | None, Option("--model", metavar="NAME", help="Repeat it, or use commas, to compare several.")
]
SplitName = Annotated[
    str | None,
    Option(
        "--split",
        metavar="time|random|leave-last-out",
        help="Default: time, if there are times.",
        rich_help_panel=_TEST,
    ),
]
Days = Annotated[float | None, Option("--days", help="The test period's length.", rich_help_panel=_TEST)]
Windows = Annotated[int | None, Option("--windows", help="Test periods in a row.", rich_help_panel=_TEST)]
TestFile = Annotated[
    str | None,
    Option("--test", metavar="FILE", help="Test events, in place of a split.", rich_help_panel=_TEST),
]
Length = Annotated[int | None, Option("-k", help="The length of the lists that are judged. Default: 10.")]


def evaluate(
    source: options.SourcePath = None,
    model: Models = None,
    lists: Annotated[str | None, Option(metavar="FILE", help="Score another system's lists.")] = None,
    k: Length = None,
    split: SplitName = None,
    days: Days = None,
    windows: Windows = None,
    test: TestFile = None,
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
    """Measure models on events that they were not trained on, beside the popular list."""
    from tastemaker.jobs.evaluate import run_evaluation

    flags = options.source_flags(source, items, user, item, time, action, score)
    flags |= evaluation_flags(k, split, days, windows, test)
    flags |= {"evaluation.lists": lists, "resources.threads": threads, "resources.memory": memory}
    evaluation = run_evaluation(settings_for(model, config, overrides, flags))
    if as_json:
        print_json(asdict(evaluation))
    else:
        print_evaluation(evaluation)


def evaluation_flags(
    k: int | None, split: str | None, days: float | None, windows: int | None, test: str | None
) -> dict[str, Any]:
    given = {"k": k, "split": split, "test_days": days, "windows": windows, "test": test}
    return {f"evaluation.{key}": value for key, value in given.items()}


def settings_for(
    models: list[str] | None, config: Path | None, overrides: list[str] | None, flags: dict[str, Any]
) -> "Settings":
    """The keys of [model] go to the model that it names, or else to the first of `models`."""
    from tastemaker.settings import load_settings

    names = [name.strip() for given in models or () for name in given.split(",")]
    flags = {**flags, "evaluation.models": names or None}
    settings = load_settings(config, overrides, flags)
    if names and settings.model.get("name") not in names:
        return load_settings(config, overrides, {**flags, "model.name": names[0]})
    return settings


def print_evaluation(evaluation: "Evaluation") -> None:
    from tastemaker.evaluation.tables import WIDTH, headline, tables

    width = min(out.width, WIDTH) if out.is_terminal else WIDTH
    say(headline(evaluation))
    for table in tables(evaluation):
        for part in table.within(width):
            say("")
            print_table(part.columns, part.rows, part.title)
    say("")
    for note in evaluation.notes:
        say(fill(note, width, subsequent_indent="  ", break_on_hyphens=False))
