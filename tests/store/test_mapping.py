import gc
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tastemaker.store.mapping import map_array


class Garbage:
    """Collecting it lets another thread run."""

    def __init__(self):
        self.cycle = self

    def __del__(self):
        time.sleep(0)


def test_two_threads_can_open_arrays_at_once(tmp_path):
    np.save(tmp_path / "array.npy", np.arange(3))

    def total(depth):
        if depth:  # The parser's fault shows only between stacks of different depths.
            return total(depth - 1)
        found = 0
        for turn in range(4000):
            gc.set_threshold(10 + turn % 30)
            Garbage()
            found += map_array(tmp_path / "array.npy", "c").sum()
        return found

    usual = gc.get_threshold()
    try:
        with ThreadPoolExecutor(2) as pool:
            assert list(pool.map(total, (0, 5))) == [12_000, 12_000]
    finally:
        gc.set_threshold(*usual)
