"""The score matrix and the neighbour table, as files for other programs."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tastemaker.data.arrow import as_arrow
from tastemaker.data.ids import IdMap
from tastemaker.errors import UserError
from tastemaker.publish.files import replacing, write_lists
from tastemaker.publish.text import as_text, concat, constant, contents

MOST_DENSE_CELLS = 500_000_000
CELLS_A_BLOCK = 1 << 20


def write_matrix(scores: Any, users: IdMap, items: IdMap, path: Path) -> list[Path]:
    """Write a SciPy CSR matrix as .npz or dense .csv, and beside it the id of each row and column."""
    write = {".npz": _write_sparse, ".csv": _write_dense}.get(path.suffix.lower())
    if write is None:
        raise UserError(f"Cannot tell a matrix format from '{path.name}'. End it with .npz or .csv.")
    paths = [path, path.with_suffix(".users.txt"), path.with_suffix(".items.txt")]
    with ExitStack() as together:
        matrix, rows, columns = (together.enter_context(replacing(one)) for one in paths)
        _write_ids(users, rows)
        _write_ids(items, columns)
        write(scores, matrix)
    return paths


def write_neighbors(cosines: Any, ids: IdMap, name: str, path: Path) -> int:
    """Write each row's neighbours, nearest first, in the columns `name`, neighbor_id, rank and score."""
    owners = np.repeat(np.arange(len(ids)), np.diff(cosines.indptr))
    order = np.lexsort((cosines.indices, -cosines.data, owners))
    ranks = np.arange(1, len(owners) + 1) - cosines.indptr[owners]
    table = pa.table(
        {
            name: ids.take(owners),
            "neighbor_id": ids.take(cosines.indices[order]),
            "rank": as_arrow(ranks.astype(np.int32)),
            "score": as_arrow(cosines.data[order]),
        }
    )
    return write_lists(table.to_reader(), path)


def _write_ids(ids: IdMap, path: Path) -> None:
    texts = as_text(ids.ids)
    if len(broken := texts.filter(pc.match_substring_regex(texts, r"[\r\n]"))):
        raise UserError(f"The id {broken[0].as_py()!r} holds a line break, and an id map has one id a line.")
    path.write_bytes(contents(concat(texts, "\n")))


def _write_sparse(scores: Any, path: Path) -> None:
    from scipy.sparse import save_npz

    with path.open("wb") as file:
        save_npz(file, scores, compressed=False)


def _write_dense(scores: Any, path: Path) -> None:
    rows, columns = scores.shape
    if rows * columns > MOST_DENSE_CELLS:
        raise UserError(
            f"A dense matrix of {rows:,} x {columns:,} has more than {MOST_DENSE_CELLS:,} cells. Use .npz."
        )
    step, comma = max(CELLS_A_BLOCK // columns, 1), constant(",")
    with path.open("wb") as file:
        for start in range(0, rows, step):
            cells = as_text(as_arrow(scores[start : start + step].toarray().ravel()))
            lines = pa.LargeListArray.from_arrays(np.arange(0, len(cells) + 1, columns), cells)
            file.write(contents(concat(pc.binary_join(lines, comma), "\n")))
