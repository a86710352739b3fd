"""Changes to the log's folder that happen whole or not at all, whenever a process dies.

New files are staged where no reader looks. Replacing the manifest commits them, together with how far
each source was read. They are then moved into place, by the next writer if this one is killed.
"""

import fcntl
import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from tastemaker.disk import locked, replace_file, sync
from tastemaker.errors import UserError

FORMAT_VERSION = 1


@dataclass
class Manifest:
    format_version: int = FORMAT_VERSION
    commits: int = 0
    last_arrival: int = 0
    reach: int = 0
    """The log has taken every event of the state up to this arrival, and none after it."""
    positions: dict[str, int] = field(default_factory=dict)
    """How far each Kafka partition or file has been read."""
    purged: int = 0
    """How many of the erased users have had their rows removed."""
    moves: list[tuple[str, str]] = field(default_factory=list)
    removals: list[str] = field(default_factory=list)


class Journal:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._path = folder / "_manifest.json"

    def read(self) -> Manifest:
        try:
            stored = json.loads(self._path.read_bytes())
        except FileNotFoundError:
            return Manifest()
        except ValueError as error:
            raise UserError(f"{self._path} is damaged ({error}). Restore it from a backup.") from None
        if stored["format_version"] > FORMAT_VERSION:
            raise UserError(
                f"The event log {self.folder} has format {stored['format_version']}, and this Tastemaker "
                f"reads up to {FORMAT_VERSION}. Upgrade Tastemaker."
            )
        return Manifest(**stored)

    def lock(self, name: str, mode: int = fcntl.LOCK_EX) -> AbstractContextManager[None]:
        self.folder.mkdir(parents=True, exist_ok=True)
        return locked(self.folder / f"_{name}.lock", mode)

    @contextmanager
    def writing(self) -> Iterator[Manifest]:
        """Be the only writer, with the folder showing exactly what has been committed."""
        with self.lock("writers"):
            manifest = self.read()
            self._apply(manifest)
            yield manifest

    @contextmanager
    def staging(self, purpose: str) -> Iterator[Path]:
        """An empty folder for new files. The caller holds a lock that makes `purpose` its own."""
        folder = self.folder / f"_{purpose}"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        try:
            yield folder
        except BaseException:
            # Give a full disk its space back, unless the files were committed before the failure.
            if not any((self.folder / staged).parent == folder for staged, _ in self._unmoved(self.read())):
                shutil.rmtree(folder, ignore_errors=True)
            raise

    def commit(self, manifest: Manifest, add: Sequence[Path] = (), remove: Sequence[Path] = ()) -> None:
        """Call while `writing`. Each added file is named for its day, as in `2026-05-01.0`."""
        manifest.commits += 1
        manifest.removals = [str(path.relative_to(self.folder)) for path in remove]
        manifest.moves = []
        for at, path in enumerate(add):
            name = f"{manifest.commits:012d}-{at}"
            staged = path.rename(path.with_name(name))  # A name that no later commit stages again.
            sync(staged)
            manifest.moves.append((str(staged.relative_to(self.folder)), f"day={path.stem}/{name}.parquet"))
        if add:
            sync(add[0].parent)
        replace_file(self._path, json.dumps(vars(manifest)).encode())
        self._apply(manifest)

    def _unmoved(self, manifest: Manifest) -> list[tuple[str, str]]:
        return [move for move in manifest.moves if (self.folder / move[0]).exists()]

    def _apply(self, manifest: Manifest) -> None:
        changed = set()
        for staged, name in self._unmoved(manifest):
            path = self.folder / name
            path.parent.mkdir(exist_ok=True)
            (self.folder / staged).rename(path)
            changed |= {path.parent, self.folder}
        for name in manifest.removals:
            with suppress(FileNotFoundError):
                (self.folder / name).unlink()
                changed.add((self.folder / name).parent)
        sync(*changed)
