"""The `tastemaker` command."""

import atexit
import gc
import sys
from typing import Annotated

from typer import Exit, Option, Typer

from tastemaker import progress
from tastemaker.cli import console, experiment
from tastemaker.cli.demo import demo
from tastemaker.cli.erase import erase
from tastemaker.cli.evaluate import evaluate
from tastemaker.cli.explain import explain
from tastemaker.cli.ingest import ingest
from tastemaker.cli.init import init
from tastemaker.cli.inspect import inspect
from tastemaker.cli.publish import publish
from tastemaker.cli.recommend import recommend, similar
from tastemaker.cli.report import report
from tastemaker.cli.rollback import rollback
from tastemaker.cli.serve import serve
from tastemaker.cli.status import status
from tastemaker.cli.train import train
from tastemaker.cli.tune import tune
from tastemaker.errors import UserError

app = Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode="markdown"
)

for panel, commands in {
    "Start": (demo, init, inspect),
    "Learn": (train, tune, evaluate, report),
    "Recommend": (recommend, similar, explain),
    "Operate": (publish, serve, ingest, status, rollback, erase),
}.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)
app.add_typer(experiment.app, name="experiment", rich_help_panel="Operate")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        console.say(f"tastemaker {version('tastemaker')}")
        raise Exit


@app.callback()
def _root(
    version: Annotated[bool, Option("--version", callback=_print_version, is_eager=True)] = False,
) -> None:
    """From raw event logs to personal top-N lists, served and A/B tested."""


def main() -> None:
    # Searching the libraries' long-lived objects for garbage, while importing and at exit, slows a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        with progress.shown_on(console.show_stage):
            app(prog_name="tastemaker")
    except (UserError, OSError) as error:
        console.err.print(console.plain(f"Error: {error}"), style="red")
        sys.exit(2)
