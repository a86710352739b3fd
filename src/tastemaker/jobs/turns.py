"""One job at a time changes which version is current."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tastemaker.progress import stage


@contextmanager
def turn_in(folder: Path) -> Iterator[None]:
    """Locks the folder itself, so a killed job leaves nothing behind. A new folder has nothing to guard."""
    if not folder.is_dir():
        yield
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with stage(f"Waiting for another run in {folder}"):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
