"""tastemaker report"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tastemaker.cli import evaluate, options
from tastemaker.cli.console import say
from tastemaker.errors import UserError

Subject = Annotated[
    str | None,
    Argument(metavar="[DIR|SOURCE]", help="A model folder, or events. Default: as the settings say."),
]


def report(
    subject: Subject = None,
    out: Annotated[Path, Option("--out", "--to", metavar="FILE", help="The page.")] = Path("report.html"),
    events: Annotated[str | None, Option(metavar="SOURCE", help="Test a folder's model on these.")] = None,
    evaluation: Annotated[
        Path | None, Option(metavar="FILE", help="Show this output of `evaluate --json`, and test nothing.")
    ] = None,
    model: evaluate.Models = None,
    k: evaluate.Length = None,
    split: evaluate.SplitName = None,
    days: evaluate.Days = None,
    windows: evaluate.Windows = None,
    test: evaluate.TestFile = None,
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
) -> None:
    """Write one HTML page on the data, the model, how it compares, and sample lists."""
    from tastemaker.jobs.report import read_evaluation, report_on_events, report_on_folder

    if out.suffix.lower() not in (".html", ".htm") or not out.parent.is_dir():
        raise UserError(f"--out takes an .html file in a folder that exists, not {out}.")
    folder = Path(subject) if subject and _holds_model(Path(subject)) else None
    if subject and events and not folder:
        raise UserError(f"--events goes with a model folder, and there is no model in {subject}.")
    flags = options.source_flags(
        events if folder else subject or events, items, user, item, time, action, score
    )
    flags |= evaluate.evaluation_flags(k, split, days, windows, test)
    flags |= {"resources.threads": threads, "resources.memory": memory}
    settings = evaluate.settings_for(model, config, overrides, flags)
    if not subject and _holds_model(settings.store.path):
        folder = settings.store.path
    given = read_evaluation(evaluation) if evaluation else None
    page, notes = report_on_folder(folder, settings, given) if folder else report_on_events(settings, given)
    out.write_text(page, encoding="utf-8")
    for note in notes:
        say(note)
    say(f"Wrote {out}. Open it in a browser; it needs no network.")


def _holds_model(path: Path) -> bool:
    from tastemaker.store.folder import ModelFolder

    return bool(ModelFolder(path).versions())
