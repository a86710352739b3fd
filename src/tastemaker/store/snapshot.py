"""One trained version in memory, and on disk as JSON, Parquet and memory-mapped arrays."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from tastemaker.arrays import Array
from tastemaker.data.arrow import as_arrow, numbers_in, text_buffers, text_column
from tastemaker.data.histories import Histories
from tastemaker.data.ids import IdMap
from tastemaker.data.interactions import Interactions, RowCounts
from tastemaker.data.scaling import Scaling
from tastemaker.models.base import Model
from tastemaker.models.registry import build_model, describe
from tastemaker.store.manifest import Manifest
from tastemaker.store.mapping import map_array

_TABLES = ("catalog", "impressions")


@dataclass(frozen=True)
class Snapshot:
    data: Interactions
    models: dict[str, Model]
    """Fitted models by their role."""
    notes: dict[str, Any] = field(default_factory=dict)
    """JSON that the layers above keep with a version, such as its scoring recipe and rules."""

    def write(self, folder: Path) -> None:
        data = self.data
        groups = {
            "users": id_arrays(data.users),
            "items": id_arrays(data.items),
            "histories": data.histories.arrays(),
            **{role: model.learned for role, model in self.models.items()},
        }
        for group, arrays in groups.items():
            for name, array in arrays.items():
                np.save(folder / f"{group}.{name}.npy", array, allow_pickle=False)
        for name in _TABLES:
            if (table := getattr(data, name)) is not None:
                import pyarrow.parquet as pq

                pq.write_table(table, folder / f"{name}.parquet")
        Manifest(
            created=datetime.now(UTC),
            as_of=data.as_of,
            users=len(data.users),
            items=len(data.items),
            pairs=len(data.histories.items),
            rows_read=data.rows.read,
            rows_dropped=data.rows.dropped,
            scaling=data.scaling.model_dump(),
            models={role: describe(model) for role, model in self.models.items()},
            files={file.name: file.stat().st_size for file in sorted(folder.iterdir())},
            notes=self.notes,
        ).write(folder)

    @classmethod
    def read(cls, folder: Path) -> Self:
        manifest = Manifest.read(folder)
        manifest.require_whole(folder)

        def arrays(group: str) -> dict[str, Array]:
            # Copy-on-write pages are shared between processes, yet count as writable for the kernels.
            return {
                name[len(group) + 1 : -len(".npy")]: np.asarray(map_array(folder / name, "c"))
                for name in manifest.files
                if name.startswith(f"{group}.") and name.endswith(".npy")
            }

        def table(name: str) -> pa.Table | None:
            if f"{name}.parquet" not in manifest.files:
                return None
            import pyarrow.parquet as pq

            return pq.ParquetFile(folder / f"{name}.parquet").read()

        models = {role: build_model(settings) for role, settings in manifest.models.items()}
        for role, model in models.items():
            model.learned.update(arrays(role))
        data = Interactions(
            users=id_map(arrays("users")),
            items=id_map(arrays("items")),
            histories=Histories(manifest.items, **arrays("histories")),
            scaling=Scaling(**manifest.scaling),
            as_of=manifest.as_of,
            rows=RowCounts(manifest.rows_read, manifest.rows_dropped),
            catalog=table("catalog"),
            impressions=table("impressions"),
        )
        return cls(data, models, manifest.notes)


def id_arrays(ids: IdMap) -> dict[str, Array]:
    """Arrow's own buffers, so that even text ids open without being read."""
    if ids.is_integer:
        return {"ids": numbers_in(ids.ids, np.int64)}
    return dict(zip(("offsets", "utf8"), text_buffers(ids.ids), strict=True))


def id_map(arrays: dict[str, Array]) -> IdMap:
    return IdMap(
        as_arrow(arrays["ids"]) if "ids" in arrays else text_column(arrays["offsets"], arrays["utf8"])
    )
