"""What commands print. Results go to standard output; progress and errors to standard error."""

import json
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.text import Text

from tastemaker.progress import Advance

out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


def plain(value: object) -> str:
    """Users' text with its control characters made visible, so that it cannot drive the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(value))


def say(message: str) -> None:
    out.print(plain(message))


def print_json(body: Any) -> None:
    print(json.dumps(body, ensure_ascii=False, allow_nan=False))


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]], title: str = "") -> None:
    from rich import box
    from rich.table import Table

    rows = list(rows)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for at, column in enumerate(columns):
        numeric = any(isinstance(row[at], int | float) for row in rows)
        table.add_column(Text(plain(column)), justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(_cell(value)) for value in row))
    if title:
        out.print(plain(title), style="bold")
    # A pipe has no width to fit.
    (out if out.is_terminal else Console(width=400)).print(table)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    if isinstance(value, int):
        return f"{value:,}"
    return "" if value is None else plain(value)


@contextmanager
def show_stage(title: str, total: int | None) -> Iterator[Advance]:
    """A progress bar on a terminal. A log gets one line for each stage that takes a while."""
    started = time.perf_counter()
    if err.is_terminal:
        from rich.progress import Progress

        with Progress(console=err, transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(title, total=total)
            yield lambda done: bar.advance(task, done)
    else:
        yield lambda done: None
    if (seconds := time.perf_counter() - started) > 0.5:
        err.print(f"{title}: {seconds:.1f} s", style="dim")
