"""A folder of immutable versions, and a file that names the current one.

A version appears by one rename and becomes current by another, so a crash or a full disk at any point leaves
the previous one serving. The lock is the kernel's, and ends with its process.
"""

import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from tastemaker.disk import locked, replace_file, sync
from tastemaker.errors import UserError

_VERSION = re.compile(r"(\d{6,})-\d{8}T\d{6}Z")
KEPT_VERSIONS = 3


@dataclass(frozen=True)
class ModelFolder:
    path: Path

    def current(self) -> str | None:
        try:
            named = (self.path / "current").read_text(errors="replace").strip()
        except (FileNotFoundError, NotADirectoryError):
            return None
        if not _VERSION.fullmatch(named):
            raise UserError(f"{self.path / 'current'} does not name a model version. Use another folder.")
        return named

    def versions(self) -> list[str]:
        """Oldest first."""
        return sorted(entry.name for entry in self.path.glob("versions/*") if _VERSION.fullmatch(entry.name))

    def path_of(self, version: str | None = None) -> Path:
        """Where a version is; by default the current one."""
        version = version or self.current()
        if version is None:
            raise UserError(f"There is no model in {self.path}. Make one: tastemaker train --out {self.path}")
        if version not in (versions := self.versions()):
            raise UserError(f"{self.path} has no version {version}. It has: {', '.join(versions) or 'none'}.")
        return self.path / "versions" / version

    def add(self, write: Callable[[Path], None], keep: int = KEPT_VERSIONS) -> str:
        """Have `write` fill a new version, make it current, and remove all but the newest `keep`."""
        with self._locked():
            previous, versions = self.current(), self.versions()
            number = int(versions[-1].partition("-")[0]) + 1 if versions else 1
            version = f"{number:06}-{datetime.now(UTC):%Y%m%dT%H%M%SZ}"
            draft = self.path / "versions" / ".draft"
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir(parents=True)
            try:
                write(draft)
                sync(*draft.rglob("*"), draft)
                draft.rename(draft.with_name(version))
            finally:
                shutil.rmtree(draft, ignore_errors=True)
            sync(draft.parent)
            self._point_to(version)
            # After a rollback, the version that was serving is worth more than the newer ones.
            others = sorted(versions, key=lambda name: (name == previous, name), reverse=True)
            for old in others[keep - 1 :]:
                shutil.rmtree(draft.with_name(old).rename(draft))
        return version

    def switch_to(self, version: str) -> None:
        with self._locked():
            self._point_to(self.path_of(version).name)

    def _point_to(self, version: str) -> None:
        replace_file(self.path / "current", f"{version}\n".encode())

    @contextmanager
    def _locked(self) -> Iterator[None]:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with locked(self.path / ".lock"):
                yield
        except OSError as error:
            raise UserError(f"Cannot write to {self.path}: {error.strerror or error}.") from error
