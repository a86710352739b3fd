"""A ready users x items matrix as events: user_id, item_id and score, for each cell that is not zero."""

from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pyarrow as pa

from tastemaker.data.files import FileTable
from tastemaker.data.settings import Location, Source
from tastemaker.data.table import Table
from tastemaker.data.values import as_text
from tastemaker.data.workspace import Workspace, literal
from tastemaker.errors import UserError


def is_matrix(location: Location) -> bool:
    return location.format == "matrix" or str(location.path).endswith(".npz")


def open_matrix(space: Workspace, source: Source, path: str) -> Table:
    """SciPy's .npz, a CSV of bare numbers beside its id files, or a CSV with ids along both edges."""
    if path.endswith(".npz") or source.user_ids or source.item_ids or source.header is False:
        query = _bare(space, source, path)
    else:
        query = _labelled(space, source, path)
    return Table(space, path, source, query)


def _labelled(space: Workspace, source: Source, path: str) -> str:
    table = FileTable(space, source.model_copy(update={"format": "csv"}), path)
    user, *items = table.fields.values()
    names = ", ".join(literal(item.name) for item in items)
    cells = ", ".join(item.sql for item in items)
    stored = space.store(
        "cells",
        f"FROM (SELECT {as_text(table, user)} AS user_id, unnest([{names}]) AS item_id, "
        f"unnest([{cells}]) AS score FROM ({table.rows()})) "
        "WHERE score IS NOT NULL AND TRY_CAST(score AS DOUBLE) IS DISTINCT FROM 0",
    )
    broken, lines = table.broken_lines()
    if broken:
        raise UserError(f"{path}, line {lines[0].line}, does not have one cell for each item.")
    return f"FROM {stored}"


def _bare(space: Workspace, source: Source, path: str) -> str:
    from scipy import sparse

    try:
        if path.endswith(".npz"):
            cells = sparse.coo_array(sparse.load_npz(path))
        else:
            separator = source.separator or ","
            cells = sparse.coo_array(np.loadtxt(path, delimiter=separator, ndmin=2, encoding="utf-8-sig"))
    except (OSError, ValueError, KeyError, BadZipFile) as error:
        raise UserError(f"{path} cannot be read as a matrix of numbers: {error}") from None
    columns = {
        "user_id": _ids(source, "user_ids", cells.shape[0]).take(cells.row),
        "item_id": _ids(source, "item_ids", cells.shape[1]).take(cells.col),
        "score": cells.data.astype(np.float64),
    }
    return f"FROM {space.register(pa.table(columns))} WHERE score <> 0"


def _ids(source: Source, key: str, count: int) -> pa.Array:
    if (path := getattr(source, key)) is None:
        return pa.array(np.arange(count))
    try:
        ids = Path(path).read_text(source.encoding or "utf-8-sig").strip().splitlines()
    except (OSError, UnicodeError) as error:
        raise UserError(f"source.{key}: {error}") from None
    if len(ids) != count:
        raise UserError(f"source.{key}: {path} has {len(ids):,} lines, and the matrix needs {count:,} ids.")
    return pa.array([one.strip() for one in ids])
