"""Log files as a source, followed through rotation.

A file is known by its first line, which nginx makes unique. Unlike its name or inode, that survives
renaming, copying and compression, so a rotated file is simply read on from where it was left.
"""

import codecs
import glob
import gzip
import hashlib
import json
import logging
import os
import time
import zlib
from collections.abc import Generator, Iterator
from contextlib import suppress
from io import BufferedIOBase
from itertools import count, takewhile
from pathlib import Path

from tastemaker.errors import UserError
from tastemaker.eventlog.event import now
from tastemaker.eventlog.log import EventLog
from tastemaker.eventlog.settings import IngestSettings
from tastemaker.eventlog.source import Batch

logger = logging.getLogger(__name__)

_BATCH_BYTES = 32 << 20
_TYPICAL_LINE = 200
_ABANDONED_SECONDS = 60
_ENDING_BYTES = 1024
_FIRST_BYTES = 4096


class FileSource:
    def __init__(self, settings: IngestSettings, log: EventLog) -> None:
        self._settings, self._log = settings, log
        for path in settings.files:
            if not _with_rotations(path):
                raise UserError(f"There is no log file {path}. Check --file or ingest.files.")
        self.caught_up = False
        self._batches = self._follow()

    def read(self) -> Batch | None:
        if self.caught_up:
            time.sleep(self._settings.batch_seconds)
        batch = next(self._batches)
        self.caught_up = batch is None
        return batch

    def rewind(self) -> None:
        self.close()
        self.caught_up = False
        self._batches = self._follow()

    def stored(self, batch: Batch) -> None:
        pass

    def close(self) -> None:
        self._batches.close()

    def _follow(self) -> Generator[Batch | None, None, None]:
        """Yields None after each round of the files."""
        positions = dict(self._log.positions())
        finished: dict[Path, tuple[int, int, int]] = {}
        while True:
            for path in (path for given in self._settings.files for path in _with_rotations(given)):
                # Rotation may take the file away, or be halfway through compressing it.
                with suppress(FileNotFoundError, EOFError):
                    status = path.stat()
                    version = (status.st_ino, status.st_size, status.st_mtime_ns)
                    if finished.get(path) == version:
                        continue
                    abandoned = path.suffix == ".gz" or time.time() - status.st_mtime > _ABANDONED_SECONDS
                    try:
                        yield from self._read_on(path, positions, abandoned)
                    except (gzip.BadGzipFile, zlib.error) as error:
                        logger.warning("Skipping the rest of %s, which is damaged: %s", path, error)
                    if abandoned:
                        finished[path] = version
            yield None

    def _read_on(self, path: Path, positions: dict[str, int], abandoned: bool) -> Iterator[Batch]:
        size = min(_BATCH_BYTES, self._settings.batch_size * _TYPICAL_LINE)
        compressed = path.suffix == ".gz"
        with gzip.open(path) if compressed else path.open("rb") as file:
            family = _family(file.read(_FIRST_BYTES))
            name = _recognise(file, family, positions, rotated=path not in self._settings.files)
            if name is None:
                return
            start = positions.get(name, 0)
            ending = _ending(file, start)
            while data := file.read(size) + file.readline():
                whole = data.rfind(b"\n") + 1
                unfinished = whole < len(data) and not abandoned and not _is_json(data[whole:])
                if unfinished:
                    data = data[:whole]
                if not data or (not compressed and _rewritten(file, family)):
                    return
                ending = (ending + data[-_ENDING_BYTES:])[-_ENDING_BYTES:]
                end = {name: start + len(data), f"{name}/crc": zlib.crc32(ending)}
                positions.update(end)
                yield _batch(data, f"{path} after byte {start}", {name: start}, end)
                start += len(data)
                if unfinished:
                    return


def _batch(data: bytes, origin: str, start: dict[str, int], end: dict[str, int]) -> Batch:
    lines = list(filter(None, data.removeprefix(codecs.BOM_UTF8).splitlines()))
    received = now()
    return Batch(lines, start, end, sent=lambda at: received, origin=lambda at: origin)


def _with_rotations(path: Path) -> list[Path]:
    """`events.log` stands for `events.log.1` and `events.log-20260501.gz` too. The live file comes last."""
    rotated = path.parent.glob(glob.escape(path.name) + "[.-][0-9]*")
    readable = [each for each in sorted(rotated) if each.suffix == ".gz" or each.name[-1].isdigit()]
    return [each for each in [*readable, path] if each.is_file()]


def _family(head: bytes) -> str:
    first = head.lstrip().partition(b"\n")[0].rstrip()
    return f"file/{hashlib.sha256(first).hexdigest()[:24]}"


def _recognise(file: BufferedIOBase, family: str, positions: dict[str, int], rotated: bool) -> str | None:
    """The name of the file's position. Those that begin alike differ in the bytes that were read last."""
    names = list(takewhile(positions.__contains__, (f"{family}/{number}" for number in count())))
    for name in sorted(names, key=positions.__getitem__, reverse=True):
        if zlib.crc32(_ending(file, positions[name])) == positions[f"{name}/crc"]:
            return name
    if rotated and any(file.seek(0, os.SEEK_END) < positions[name] for name in names):
        return None  # A copy taken before the original was read to its end.
    return f"{family}/{len(names)}"


def _ending(file: BufferedIOBase, position: int) -> bytes:
    """The last bytes before a position, leaving the file there."""
    file.seek(max(0, position - _ENDING_BYTES))
    return file.read(min(position, _ENDING_BYTES))


def _rewritten(file: BufferedIOBase, family: str) -> bool:
    """Whether the file was emptied, and perhaps filled again, since it was opened."""
    return _family(os.pread(file.fileno(), _FIRST_BYTES, 0)) != family


def _is_json(line: bytes) -> bool:
    """A whole event needs no newline to show that its writer has finished it."""
    try:
        return isinstance(json.loads(line), dict | list)
    except (ValueError, RecursionError):
        return False
