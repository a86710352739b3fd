"""A file as a place to publish to. It holds users' lists only."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from tastemaker.data.ids import Id
from tastemaker.publish.batches import id_array, without_owners
from tastemaker.publish.files import replacing, write_lists, write_parquet
from tastemaker.publish.locks import file_locked
from tastemaker.publish.publication import Publication, Tally
from tastemaker.publish.settings import PublishSettings
from tastemaker.publish.text import json_escaped, spreadsheet_safe


class FileDestination:
    def __init__(self, path: Path, settings: PublishSettings) -> None:
        self._path, self._settings = path, settings

    def publish(self, publication: Publication) -> list[Tally]:
        tally, users = Tally(str(self._path)), publication.users
        with file_locked(self._path, self._settings.wait_seconds):
            lists = pa.RecordBatchReader.from_batches(users.schema, tally.count(users))
            write_lists(lists, self._path, self._settings.compact)
        return [tally]

    def dry_run(self, publication: Publication) -> list[Tally]:
        return [Tally.of(str(self._path), publication.users)]

    def set_available(self, items: Sequence[Id], available: bool) -> None:
        """A file is a snapshot, with no set of unavailable items."""

    def erase(self, users: Sequence[Id]) -> None:
        copiers = {".parquet": _copy_parquet, ".csv": _copy_csv}
        with file_locked(self._path, self._settings.wait_seconds):
            if self._path.exists():
                with replacing(self._path) as draft:
                    copiers.get(self._path.suffix.lower(), _copy_json)(self._path, draft, users)


def _copy_parquet(source: Path, target: Path, leave_out: Sequence[Id]) -> None:
    import pyarrow.parquet as pq

    with pq.ParquetFile(source) as file:
        write_parquet(without_owners(file.iter_batches(), leave_out), file.schema_arrow, target)


def _copy_csv(source: Path, target: Path, leave_out: Sequence[Id]) -> None:
    from pyarrow import csv

    ids = spreadsheet_safe(id_array(leave_out, pa.string()))
    types = {"user_id": pa.string(), "item_id": pa.string(), "score": pa.float32()}
    reading = csv.ParseOptions(newlines_in_values=True), csv.ConvertOptions(column_types=types)
    with csv.open_csv(source, None, *reading) as batches, csv.CSVWriter(target, batches.schema) as writer:
        for batch in without_owners(batches, ids.to_pylist()):
            writer.write(batch)


def _copy_json(source: Path, target: Path, leave_out: Sequence[Id]) -> None:
    ids = json_escaped(id_array(leave_out, pa.string()))
    starts = {f'{{"user_id":"{one}'.encode() for one in ids.to_pylist()}
    with source.open("rb") as lines, target.open("wb") as out:
        out.writelines(line for line in lines if line.partition(b'","item_id":')[0] not in starts)
