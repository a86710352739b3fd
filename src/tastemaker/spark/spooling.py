"""Stream the users' side of a model to the driver's disk, and map it from there."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np

from tastemaker.arrays import Array
from tastemaker.data.histories import ARRAYS, Histories
from tastemaker.errors import UserError
from tastemaker.spark.blocks import Block
from tastemaker.store.snapshot import Snapshot, id_arrays, id_map


class _Spool:
    """An array that grows in a file."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._rows, self._like = file, 0, np.zeros(0)
        self._end = 0

    def extend(self, part: Array) -> None:
        self._file.write(np.ascontiguousarray(part).data)
        self._rows, self._like = self._rows + len(part), part[:0].copy()

    def extend_offsets(self, offsets: Array) -> None:
        """Each part's own offsets start from 0."""
        self.extend(offsets[1 if self._rows else 0 :] + self._end)
        self._end += int(offsets[-1])

    def mapped(self) -> Array:
        self._file.flush()
        return np.asarray(
            np.memmap(self._file, self._like.dtype, "r+", shape=(self._rows, *self._like.shape[1:]))
        )


def spooled(item_side: Snapshot, blocks: Iterable[Block], scratch: Path) -> Snapshot:
    """The files have no names, so they go with the snapshot, or with a killed process."""
    spools: dict[str, _Spool] = {}
    try:
        scratch.mkdir(parents=True, exist_ok=True)
        with ExitStack() as files:
            for block in blocks:
                for name, part in _arrays_of(block).items():
                    if name not in spools:
                        spools[name] = _Spool(files.enter_context(TemporaryFile(dir=scratch)))
                    if name in ("starts", "offsets"):
                        spools[name].extend_offsets(part)
                    else:
                        spools[name].extend(part)
            arrays: dict[str, Any] = {name: spool.mapped() for name, spool in spools.items()}
    except OSError as error:
        raise UserError(f"Cannot write to {scratch}: {error.strerror or error}.") from error
    model = item_side.models["model"].unfitted()
    model.learned.update(item_side.models["model"].learned)
    if "user_factors" in arrays:
        model.learned["user_factors"] = arrays["user_factors"]
    histories = Histories(len(item_side.data.items), **{name: arrays[name] for name in ARRAYS})
    data = replace(item_side.data, users=id_map(arrays), histories=histories)
    return Snapshot(data, {**item_side.models, "model": model}, dict(item_side.notes))


def _arrays_of(block: Block) -> dict[str, Array]:
    arrays = id_arrays(block.users) | block.histories.arrays()
    return arrays | ({"user_factors": block.solved.factors} if block.solved else {})
