"""Mistakes that the user can fix, as opposed to bugs."""

import difflib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any


class UserError(ValueError):
    """The message names the cause and the fix. The CLI prints it without a traceback and exits with 2."""


def did_you_mean(given: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest known name, or lists them all."""
    names = list(known)
    close = difflib.get_close_matches(given, names, n=1)
    return f"Did you mean '{close[0]}'?" if close else f"Choose from: {', '.join(names)}."


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap the import of an optional library, so that its absence names the extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UserError(
            f"This needs the '{extra}' extra ({error.name} is missing). "
            f"Install Tastemaker again with it, such as from its folder: pip install '.[{extra}]'"
        ) from error


def problem_text(problem: Mapping[str, Any], table: str = "") -> str:
    """One of pydantic's errors, named by its dotted key under `table`."""
    key = ".".join(str(part) for part in (table, *problem["loc"]) if part != "")
    message: str = problem["msg"].removeprefix("Value error, ")
    return f"{key}: {message}" if key else message
