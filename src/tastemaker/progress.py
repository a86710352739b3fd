"""Jobs report their stages here; the CLI draws them, and the library stays silent."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Advance = Callable[[int], None]
Display = Callable[[str, int | None], AbstractContextManager[Advance]]

_display: ContextVar[Display | None] = ContextVar("display", default=None)


def stage(title: str, total: int | None = None) -> AbstractContextManager[Advance]:
    """Enter a stage of work. The value it yields takes the number of further units done."""
    display = _display.get()
    return display(title, total) if display is not None else nullcontext(lambda done: None)


@contextmanager
def shown_on(display: Display | None) -> Iterator[None]:
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)
