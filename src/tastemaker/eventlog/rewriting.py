"""Copying the log's files into fewer or cleaner ones."""

from collections.abc import Sequence
from pathlib import Path

import duckdb

from tastemaker.resources import memory_budget, thread_count

_TINY = 1 << 20
_LARGE = 64 << 20


def connect() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(
        config={
            "threads": thread_count(),
            "memory_limit": f"{memory_budget()}B",
            "autoinstall_known_extensions": False,
        }
    )


def worth_merging(files: Sequence[Path]) -> list[Path]:
    """The small files, less those that dwarf the rest, so that a row is copied only log(n) times."""
    chosen: list[Path] = []
    count = total = 0
    for size, file in sorted((file.stat().st_size, file) for file in files):
        if size >= _LARGE or total >= 2 * _LARGE:
            break
        chosen.append(file)
        if size <= max(2 * total, _TINY):
            count = len(chosen)
        total += size
    return chosen[:count] if count > 1 else []


def merge(files: Sequence[Path], target: Path) -> None:
    """Copies of an event that its sender delivered twice are dropped on the way."""
    first_copy = """
        QUALIFY event_id IS NULL
             OR row_number() OVER (PARTITION BY event_id, user_id, item_id, action ORDER BY arrival) = 1
        ORDER BY arrival
    """
    _copy(files, first_copy, target)


def holding(files: Sequence[Path], users: Sequence[str]) -> list[Path]:
    if not files:
        return []
    query = "SELECT DISTINCT filename FROM read_parquet($files) WHERE user_id IN (SELECT unnest($users))"
    with connect() as db:
        found = db.execute(query, {"files": list(map(str, files)), "users": users}).fetchall()
    return [Path(name) for (name,) in found]


def copy_without(file: Path, users: Sequence[str], target: Path) -> None:
    _copy([file], "WHERE user_id NOT IN (SELECT unnest($users)) ORDER BY arrival", target, users=users)


def _copy(files: Sequence[Path], clauses: str, target: Path, **parameters: object) -> None:
    rows = f"FROM read_parquet($files, hive_partitioning = false) {clauses}"
    with connect() as db:
        db.execute("SET temp_directory = ?", [str(target.with_name("spill"))])
        try:
            db.execute(
                f"COPY ({rows}) TO $target (FORMAT parquet, COMPRESSION zstd)",
                {"files": list(map(str, files)), "target": str(target), **parameters},
            )
        except duckdb.IOException as error:  # So that a full disk is one kind of error everywhere.
            raise OSError(str(error)) from error
