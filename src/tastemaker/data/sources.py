"""Open a file, folder, database or data frame as a Table."""

from typing import Any

import pyarrow as pa

from tastemaker.data.files import FileTable
from tastemaker.data.settings import Location, Source
from tastemaker.data.table import Table
from tastemaker.data.workspace import Workspace
from tastemaker.errors import UserError


def open_table(space: Workspace, location: Location, frame: object = None) -> Table:
    if frame is not None:
        return Table(space, "the data frame", location, f"FROM {space.register(_as_arrow(frame))}")
    if location.path is None:
        raise UserError("Every source needs a path: a file, a folder or a database URL.")
    return FileTable(space, location, location.path)


def open_known_users(space: Workspace, source: Source) -> str | None:
    return None


def _as_arrow(frame: Any) -> pa.Table:
    if type(frame).__module__.startswith("pandas"):
        # An object column may mix 7 and "a7", which Arrow refuses.
        mixed = [name for name, column in frame.items() if column.dtype == object and _is_mixed(column)]
        frame = frame.astype(dict.fromkeys(mixed, "string"))
        return pa.Table.from_pandas(frame.reset_index(drop=not any(frame.index.names)), preserve_index=False)
    if hasattr(frame, "collect") and type(frame).__module__.startswith("polars"):
        frame = frame.collect()
    if isinstance(frame, pa.Table):
        return frame
    if not hasattr(frame, "__arrow_c_stream__"):
        raise UserError(f"Give a path, or a pandas, Polars or Arrow table; this is a {type(frame).__name__}.")
    return pa.RecordBatchReader.from_stream(frame).read_all()


def _is_mixed(column: Any) -> bool:
    try:
        pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        return True
    return False
