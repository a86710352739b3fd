"""Lists to Parquet, CSV and JSON Lines files."""

import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pyarrow as pa

from tastemaker.disk import sync
from tastemaker.errors import UserError
from tastemaker.publish.batches import list_bounds, pieces, write_behind

ROW_GROUP = 1 << 20
TEXT_ROWS = 1 << 17


def write_lists(lists: pa.RecordBatchReader, path: Path, compact: bool = False) -> int:
    """Replace the file in one step, in the format that its suffix names. Returns the number of entries.

    `compact` gives Parquet one row a list instead of one row an entry.
    """
    writers = {".parquet": write_parquet, ".csv": write_csv, ".jsonl": _write_json, ".ndjson": _write_json}
    write = writers.get(path.suffix.lower())
    if write is None:
        raise UserError(f"Cannot tell a format from '{path.name}'. End it with .parquet, .csv or .jsonl.")
    if compact and write is not write_parquet:
        raise UserError(f"The compact layout is for .parquet files, not '{path.name}'.")
    entries = 0

    def counted() -> Iterator[pa.RecordBatch]:
        nonlocal entries
        for batch in pieces(lists, ROW_GROUP if write is write_parquet else TEXT_ROWS):
            entries += len(batch)
            yield _one_row_a_list(batch) if compact else batch

    schema = lists.schema
    if compact:
        schema = _one_row_a_list(pa.RecordBatch.from_pylist([], schema)).schema
    with replacing(path) as draft:
        write(counted(), schema, draft)
    return entries


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to. It takes the place of `path` only if the block succeeds."""
    target = path.resolve()
    draft = target.with_name(f".{uuid.uuid4().hex[:8]}.{target.name}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        draft.touch()
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        sync(draft)
        draft.replace(target)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror or error}") from error
    finally:
        with suppress(OSError):
            draft.unlink()


def write_csv(batches: Iterable[pa.RecordBatch], schema: pa.Schema, path: Path) -> None:
    import pyarrow.csv

    from tastemaker.publish.text import spreadsheet_safe

    options = pyarrow.csv.WriteOptions(include_header=False, batch_size=1 << 14)
    safe = (pa.record_batch([spreadsheet_safe(column) for column in b.columns], schema) for b in batches)
    with pa.OSFile(str(path), "wb") as file:
        file.write(f"{','.join(schema.names)}\n".encode())
        write_behind(lambda batch: pyarrow.csv.write_csv(batch, file, options), safe)


def _write_json(batches: Iterable[pa.RecordBatch], schema: pa.Schema, path: Path) -> None:
    import pyarrow.compute as pc

    from tastemaker.publish.text import as_text, concat, constant, contents, json_escaped

    def lines(batch: pa.RecordBatch) -> memoryview:
        parts: list[pa.Array | str] = []
        for name, column in zip(schema.names, batch.columns, strict=True):
            label = f'{"," if parts else "{"}"{name}":'
            if name == "rank":
                parts += [label, column]
            elif name == "score":
                parts += [label, pc.if_else(pc.is_finite(column), as_text(column), constant("null"))]
            else:
                parts += [label + '"', json_escaped(column), '"']
        return contents(concat(*parts, "}\n"))

    with path.open("wb") as file:
        write_behind(lambda batch: file.write(lines(batch)), batches)


def write_parquet(batches: Iterable[pa.RecordBatch], schema: pa.Schema, path: Path) -> None:
    import pyarrow.parquet as pq

    # Hashing ids and compressing scores would take most of the time and save little space.
    owner = schema.field(0)
    counters = [owner.name] * pa.types.is_integer(owner.type) + ["rank"] * ("rank" in schema.names)
    with pq.ParquetWriter(
        path,
        schema,
        use_dictionary=["source", "sources.list.element"],
        column_encoding=dict.fromkeys(counters, "DELTA_BINARY_PACKED"),
        compression={
            column: "snappy"
            for field in schema
            if field.name not in ("score", "scores")
            for column in (field.name, f"{field.name}.list.element")
        },
        write_statistics=[owner.name],
        write_batch_size=1 << 14,
        store_schema=False,
    ) as writer:
        write_behind(writer.write_table, _row_groups(batches))


def _row_groups(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Gather small batches, so that the file's footer, which is held in memory, stays small."""
    group, size = [], 0
    for batch in batches:
        group.append(batch)
        size += batch.nbytes
        if size >= 16 * ROW_GROUP:
            yield pa.Table.from_batches(group)
            group, size = [], 0
    if group:
        yield pa.Table.from_batches(group)


def _one_row_a_list(batch: pa.RecordBatch) -> pa.RecordBatch:
    bounds = list_bounds(batch)
    offsets = pa.array(bounds, pa.int32())
    owner, *others = (name for name in batch.schema.names if name != "rank")
    lists = {f"{name}s": pa.ListArray.from_arrays(offsets, batch[name]) for name in others}
    return pa.record_batch({owner: batch[owner].take(bounds[:-1]), **lists})
