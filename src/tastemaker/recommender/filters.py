"""Which items a filter matches."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from tastemaker.arrays import Array, Mask
from tastemaker.data.ids import Id, IdMap
from tastemaker.errors import UserError, did_you_mean
from tastemaker.kernels.csr import Csr, starts_of
from tastemaker.recommender.settings import ItemFilter, Range


@dataclass(frozen=True)
class Shelf:
    """The items as rules see them: their ids, their catalog rows, and which can be had right now."""

    ids: IdMap
    catalog: pa.Table | None = None
    available: Mask | None = None
    """Overrides the catalog's `available` column."""

    @cached_property
    def in_stock(self) -> Mask | None:
        """None if every item is."""
        if self.available is not None or not self.has("available"):
            return self.available
        return _as_mask(self.column("available"), unknown=True)

    def unavailable(self) -> list[Id] | None:
        """None if nothing says which are."""
        return None if self.in_stock is None else self.ids.to_list(np.flatnonzero(~self.in_stock))

    def has(self, name: str) -> bool:
        return self.catalog is not None and name in self.catalog.column_names

    def column(self, name: str) -> pa.ChunkedArray:
        if self.catalog is None:
            raise UserError(
                f"A rule needs the catalog's '{name}', but there is no catalog. Train with --items."
            )
        if not self.has(name):
            raise UserError(
                f"The catalog has no column '{name}'. {did_you_mean(name, self.catalog.column_names)}"
            )
        return self.catalog[name]

    def listed(self, ids: Sequence[Id]) -> Mask:
        mask, numbers = np.zeros(len(self.ids), np.bool_), self.ids.find_all(ids)
        mask[numbers[numbers >= 0]] = True
        return mask

    def matching(self, wanted: ItemFilter) -> list[Mask]:
        """One mask for each of the filter's conditions."""
        masks = [self._having(name, condition) for name, condition in wanted.where.items()]
        if wanted.categories is not None:
            masks.append(self._having("categories", wanted.categories))
        if wanted.exclude_categories:
            masks.append(~self._having("categories", wanted.exclude_categories))
        return masks

    @cached_property
    def categories(self) -> Csr:
        """An items-by-categories matrix."""
        names, owners = _flattened(self.column("categories"))
        coded = names.combine_chunks().dictionary_encode(null_encoding="encode")
        starts = starts_of(np.bincount(owners, minlength=len(self.ids)))
        shape = (len(self.ids), len(coded.dictionary))
        return Csr(starts, np.from_dlpack(coded.indices), np.ones(len(owners), np.float32), shape)

    def _having(self, name: str, condition: Any) -> Mask:
        """An item with several values matches if any does."""
        import pyarrow.compute as pc

        values, owners = _flattened(self.column(name))
        # Casting a bound such as 9.5 to an integer column would fail.
        kind = (
            pa.float64() if isinstance(condition, Range) and pa.types.is_integer(values.type) else values.type
        )
        try:
            if isinstance(condition, Range):
                values, hits = values.cast(kind, safe=False), values.is_valid()
                for bound, compare in ((condition.min, pc.greater_equal), (condition.max, pc.less_equal)):
                    if bound is not None:
                        hits = pc.and_(hits, compare(values, _typed([bound], kind)[0]))
            else:
                hits = pc.is_in(
                    values, _typed(condition if isinstance(condition, list) else [condition], kind)
                )
        except (pa.ArrowException, OverflowError, UnicodeError):
            raise UserError(f"where.{name}: {condition!r} does not fit a column of type {kind}.") from None
        mask = np.zeros(len(self.ids), np.bool_)
        mask[owners[_as_mask(hits, unknown=False)]] = True
        return mask


def _typed(values: list[Any], kind: pa.DataType) -> pa.Array:
    if pa.types.is_timestamp(kind):
        moments = np.array([str(value).removesuffix("Z") for value in values], "datetime64[us]")
        return pa.array(moments).cast(kind, safe=False)
    return pa.array([str(value) for value in values], pa.string()).cast(kind)


def _flattened(column: pa.ChunkedArray) -> tuple[pa.ChunkedArray, Array]:
    """Every value, and the item that has it."""
    import pyarrow.compute as pc

    if pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
        return pc.list_flatten(column), np.from_dlpack(pc.list_parent_indices(column.combine_chunks()))
    return column, np.arange(len(column))


def _as_mask(column: pa.ChunkedArray, unknown: bool) -> Mask:
    """Reads Arrow's bitmaps, because its own conversion imports pandas."""
    array = column.combine_chunks()
    valid, values = (
        np.unpackbits(np.frombuffer(bits, np.uint8), bitorder="little")[array.offset :][: len(array)].view(
            np.bool_
        )
        if bits
        else np.ones(len(array), np.bool_)
        for bits in array.buffers()
    )
    return np.where(valid, values, unknown)
