"""Stored arrays, opened by memory map."""

from pathlib import Path
from threading import Lock
from typing import Literal

import numpy as np

# NumPy reads a header with `ast`, which some Python releases let fail when two threads parse at once.
_parsing = Lock()


def map_array(path: Path, mode: Literal["c", "r+"]) -> np.memmap:
    with _parsing:
        return np.load(path, mmap_mode=mode)  # type: ignore[no-any-return]
