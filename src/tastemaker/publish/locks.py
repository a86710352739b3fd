"""Taking turns at a destination."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from random import random

from tastemaker.errors import UserError


def wait_for_turn(
    acquire: Callable[[], object], seconds: float, holder: str = "Another publish to the same place"
) -> None:
    deadline = time.monotonic() + seconds
    while not acquire():
        if time.monotonic() >= deadline:
            raise UserError(
                f"{holder} is still running after {seconds:g} s. "
                "Let it finish, or raise publish.wait_seconds."
            )
        time.sleep(0.05 + 0.1 * random())


@contextmanager
def file_locked(path: Path, seconds: float) -> Iterator[None]:
    """Keep other publishers away from a file, by a lock beside it that dies with this process."""
    from filelock import FileLock, Timeout

    target = path.resolve()
    lock = FileLock(target.with_name(f".{target.name}.lock"))

    def acquire() -> bool:
        with suppress(Timeout):
            lock.acquire(blocking=False)
        return lock.is_locked

    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        wait_for_turn(acquire, seconds)
    except OSError as error:
        raise UserError(f"Cannot write beside {path}: {error.strerror}") from error
    try:
        yield
    finally:
        lock.release()
