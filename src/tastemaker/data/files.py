"""Files, globs, folders, standard input and s3://. A Hive folder is read only from the day asked for."""

import glob
import re
import shutil
import sys
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath
from typing import Any

import duckdb

from tastemaker.data.formats import Reader, format_of
from tastemaker.data.interactions import BadRow
from tastemaker.data.recipe import DAY
from tastemaker.data.settings import Format, Location
from tastemaker.data.table import Field, Table
from tastemaker.data.window import latest_plausible
from tastemaker.data.workspace import Workspace, first_line
from tastemaker.errors import UserError, did_you_mean

DAY_IN_PATH = (
    r"(?:^|/)(?:day|dt|ds|date|pt|event_date|event_day|log_date|p_date)=(\d{4})-?(\d\d)-?(\d\d)/",
    r"(?:^|/)year=(\d{4})/month=(\d\d?)/day=(\d\d?)/",
)
# A partition's day may be in any time zone, from UTC-12 on.
LATEST_IN_DAY = DAY + DAY // 2
PREVIEWED_DAYS = 2


@dataclass(frozen=True)
class File:
    path: str
    day: int | None
    """Epoch seconds at which its partition's day starts."""


class FileTable(Table):
    def __init__(self, space: Workspace, location: Location, path: str) -> None:
        super().__init__(space, "standard input" if path == "-" else path, location)
        self._store: Any = None
        self._local: dict[str, str] = {}
        self._queries: dict[tuple[File, ...], str] = {}
        paths = self._list_objects(path) if path.startswith("s3://") else self._list_files(path)
        if not paths:
            raise UserError(f"{self.name} holds no data files.")
        self._files = [File(one, day_of(one)) for one in sorted(paths)]
        self._reader = Reader(space, location, self.section)
        self.preview()
        self.location = self._reader.location
        self.hand_written = bool(self._reader.formats - {"parquet"})
        self.blank_is_broken = "json" in self._reader.formats

    def rows(self, time: Field | None = None, since: int | None = None) -> str:
        wanted = [f for f in self._files if since is None or f.day is None or f.day + LATEST_IN_DAY > since]
        if time is None and since is not None:
            wanted = self._files
        # The preview lends its columns, in case these files lack one that was added later.
        empty = f"FROM ({self.preview()}) WHERE false"
        if not wanted:
            return empty
        query = self._read(wanted)
        return query if query == self.preview() else f"{empty} UNION ALL BY NAME FROM ({query})"

    def preview(self) -> str:
        newest = self._newest_day()
        recent = [f for f in self._files if not newest or not f.day or f.day > newest - PREVIEWED_DAYS * DAY]
        return self._read(recent)

    def newest(self, time: Field | None) -> int | None:
        return self._newest_day() if time else None

    def broken_lines(self) -> tuple[int, list[BadRow]]:
        return self._reader.broken_lines()

    def _newest_day(self) -> int | None:
        return max((f.day for f in self._files if f.day and f.day <= latest_plausible()), default=None)

    def _read(self, files: list[File]) -> str:
        if tuple(files) not in self._queries:
            by_format: dict[Format | None, dict[str, str]] = defaultdict(dict)
            for file in files:
                name = self.name if len(self._files) == 1 else file.path
                by_format[self.location.format or format_of(file.path)][self._fetch(file.path)] = name
            try:
                queries = [self._reader.query(kind, names) for kind, names in by_format.items()]
                query = " UNION ALL BY NAME ".join(f"FROM ({one})" for one in queries)
                self.space.connection.sql(query)
            except (duckdb.Error, OSError) as error:
                raise UserError(f"{self.name} cannot be read: {first_line(error)}") from None
            self._queries[tuple(files)] = query
        return self._queries[tuple(files)]

    def _list_files(self, given: str) -> list[str]:
        path = Path(given).expanduser()
        if given == "-" or path.is_fifo():
            copy = self.space.new_file()
            with copy.open("wb") as target:
                shutil.copyfileobj(sys.stdin.buffer if given == "-" else path.open("rb"), target)
            return [str(copy)]
        matches = [path] if path.exists() else [Path(m) for m in glob.glob(str(path), recursive=True)]  # noqa: PTH207
        if not matches:
            beside = [one.name for one in path.parent.iterdir()] if path.parent.is_dir() else []
            hint = did_you_mean(path.name, beside)
            raise UserError(
                f"There is no file or folder {given}. {hint if hint.startswith('Did') else ''}".strip()
            )
        files = {match for match in matches if match.is_file() and (match == path or _is_data(match.name))}
        for folder in filter(Path.is_dir, matches):
            inside = (one for one in folder.rglob("*") if _is_data(str(one.relative_to(folder))))
            files.update(one for one in inside if one.is_file() and one.stat().st_size)
        return [str(file) for file in files]

    def _list_objects(self, url: str) -> list[str]:
        from fnmatch import fnmatchcase

        from pyarrow import fs

        address, _, options = url.partition("?")
        self.name = re.sub(r"//[^/]*@", "//", address)
        fixed = address.partition("*")[0].rpartition("/")[0] if "*" in address else address
        try:
            self._store, root = fs.FileSystem.from_uri(f"{fixed}?{options}" if options else fixed)
            if self._store.get_file_info(root).is_file:
                return [root]
            found = self._store.get_file_info(fs.FileSelector(root, recursive=True))
        except (OSError, ValueError) as error:
            cause = first_line(error).replace(fixed, self.name)
            raise UserError(
                f"{self.name} cannot be listed: {cause}\n"
                "Check the address, AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL."
            ) from None
        pattern = self.name.removeprefix("s3://") if "*" in address else "*"
        paths = (one.path for one in found if one.is_file and one.size)
        return [path for path in paths if _is_data(path.removeprefix(root)) and fnmatchcase(path, pattern)]

    def _fetch(self, path: str) -> str:
        """A local path. An object is downloaded when it is first needed."""
        if self._store is None:
            return path
        if path not in self._local:
            partitions = [part for part in PurePosixPath(path).parent.parts if "=" in part]
            copy = self.space.new_file().joinpath(*partitions, PurePosixPath(path).name)
            copy.parent.mkdir(parents=True)
            try:
                with (
                    self._store.open_input_stream(path, compression=None) as source,
                    copy.open("wb") as target,
                ):
                    shutil.copyfileobj(source, target, 1 << 23)
            except OSError as error:
                raise UserError(f"s3://{path} cannot be downloaded: {first_line(error)}") from None
            self._local[path] = str(copy)
        return self._local[path]


def _is_data(relative: str) -> bool:
    """Writers mark unfinished files and their own bookkeeping with a leading dot or underscore."""
    path = PurePosixPath(relative)
    is_aside = path.suffix in (".md", ".tmp", ".crc", ".lock", ".toml") or path.stem.upper() in (
        "README",
        "LICENSE",
    )
    return not is_aside and not any(part.startswith((".", "_", "~$")) for part in path.parts)


def day_of(path: str) -> int | None:
    for pattern in DAY_IN_PATH:
        if match := re.search(pattern, path):
            with suppress(ValueError):
                return int(datetime(int(match[1]), int(match[2]), int(match[3]), tzinfo=UTC).timestamp())
    return None
