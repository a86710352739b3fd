"""Hold encoded events, on disk where memory is short, and add them up a bucket at a time.

Events arrive in runs. Once the ids have their numbers, a sample cuts the range of pairs into buckets that
fit the CPU's cache. Each run is grouped by bucket, and each bucket is then gathered from every run.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np

from tastemaker.arrays import Array
from tastemaker.data.histories import Histories
from tastemaker.data.workspace import Workspace, out_of_room
from tastemaker.errors import UserError
from tastemaker.kernels import pool
from tastemaker.kernels.pair_sums import EVENT, Batch, Numbers, Sums, into_buckets, pack, sum_pairs
from tastemaker.resources import memory_budget, thread_count

MAX_PAIRS = 2**31 - 1
HELD_SHARE = 0.3
"""Of the memory budget, for runs. The rest is for DuckDB, the tables of ids and each thread's work."""
RUN_EVENTS = 1 << 21
BUCKET_EVENTS = 1 << 16
MAX_BUCKETS = 1024
SAMPLE_STEP = 509


def check_size(pairs: int) -> None:
    if pairs > MAX_PAIRS:
        raise UserError(
            f"There are more than {MAX_PAIRS:,} user-item pairs, which is the limit. "
            "Shorten scoring.window_days or leave rows out with scoring.filter."
        )


class Runs:
    def __init__(self, spill: IO[bytes]) -> None:
        budget = memory_budget()
        self._spill = spill.fileno()
        self._run_size = min(RUN_EVENTS, max(budget // (16 * thread_count() * EVENT.itemsize), 1024))
        self._most_held = int(budget * HELD_SHARE) // (self._run_size * EVENT.itemsize)
        self._held: list[Array] = []
        """The bytes of the first runs. Later ones are in the file."""
        self._open = np.empty(self._run_size, EVENT)
        self._samples = [np.empty(0, EVENT)]
        self._size = 0

    def add(self, batch: Batch) -> None:
        first = 0
        while first < len(batch.rows):
            filled = self._size % self._run_size
            room = self._open[filled : filled + len(batch.rows) - first]
            pack(batch, first, room)
            first += len(room)
            self._size += len(room)
            if filled + len(room) == self._run_size:
                self._close(self._open)

    def add_up(self, numbers: Numbers, n_users: int, n_items: int) -> Histories:
        """The last thing to do with the runs."""
        if filled := self._size % self._run_size:
            self._close(self._open[:filled])
        places = self._group_runs(numbers)
        # Pages that are never written take no memory, so room for the most that there can be is free.
        sums, starts = Sums.empty(min(self._size, MAX_PAIRS)), np.zeros(n_users + 1, np.int64)
        size = 0
        for first, lengths, some in pool.results(
            lambda bucket: sum_pairs(
                self._gather(places[:, bucket.start], places[:, bucket.stop]), numbers.item_bits
            ),
            [slice(bucket, bucket + 1) for bucket in np.flatnonzero(np.diff(places.sum(axis=0)))],
        ):
            check_size(size + len(some.items))
            starts[first + 1 : first + 1 + len(lengths)] += lengths
            for column, values in zip(sums, some, strict=True):
                column[size : size + len(values)] = values
            size += len(some.items)
        self._held.clear()
        for column in sums:
            column.resize(size, refcheck=False)
        return Histories(n_items, np.cumsum(starts), *sums)

    def _close(self, events: Array) -> None:
        run = (self._size - 1) // self._run_size
        self._samples.append(events[::SAMPLE_STEP].copy())
        if run < self._most_held:
            self._held.append(events.view(np.uint8))
            self._open = np.empty(self._run_size, EVENT)
        else:
            self._write(run, events)

    def _group_runs(self, numbers: Numbers) -> Array:
        """Returns where each bucket starts in each run."""
        sample = np.concatenate(self._samples)
        into_buckets(sample, numbers, np.empty(0, np.int64))
        step = max(BUCKET_EVENTS // SAMPLE_STEP, len(sample) // MAX_BUCKETS) + 1
        cuts = np.unique(np.sort(sample["key"])[step::step] & ~1)

        def group(span: slice) -> Array:
            run = span.start // self._run_size
            events = self._read(run, 0, span.stop - span.start).view(EVENT)
            grouped, starts = into_buckets(events, numbers, cuts)
            if run < len(self._held):
                self._held[run] = grouped.view(np.uint8)
            else:
                self._write(run, grouped)
            return starts

        spans = pool.even_spans(self._size, self._run_size)
        return np.array(list(pool.results(group, spans)), np.int64).reshape(len(spans), len(cuts) + 2)

    def _gather(self, starts: Array, stops: Array) -> Array:
        spans = enumerate(zip(starts.tolist(), stops.tolist(), strict=True))
        return np.concatenate([self._read(run, *span) for run, span in spans]).view(EVENT)

    def _read(self, run: int, start: int, stop: int) -> Array:
        """Some events of a run, as bytes."""
        if run < len(self._held):
            return self._held[run][start * EVENT.itemsize : stop * EVENT.itemsize]
        found = np.empty((stop - start) * EVENT.itemsize, np.uint8)
        if os.preadv(self._spill, [found.data], self._place(run, start)) < len(found):
            raise out_of_room("a temporary file was cut short")
        return found

    def _write(self, run: int, events: Array) -> None:
        unwritten, place = events.view(np.uint8).data, self._place(run, 0)
        try:
            while unwritten:
                written = os.pwrite(self._spill, unwritten, place)
                unwritten, place = unwritten[written:], place + written
        except OSError as error:
            raise out_of_room(str(error.strerror)) from None

    def _place(self, run: int, event: int) -> int:
        return ((run - self._most_held) * self._run_size + event) * EVENT.itemsize


@contextmanager
def open_runs(space: Workspace) -> Iterator[Runs]:
    path = space.new_file(".events")
    with path.open("w+b") as spill:
        path.unlink()  # Its space comes back however the process ends.
        yield Runs(spill)
