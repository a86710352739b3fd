"""Changes to items since training, laid over a model's catalog."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from tastemaker.arrays import Mask
from tastemaker.errors import UserError
from tastemaker.recommender.recommender import Recommender
from tastemaker.state.items import ItemChanges

_LISTS = ("categories", "tags")


class Stock:
    """Keeps one recommender in step with the changes, redoing only the part that moved."""

    def __init__(self, trained: Recommender) -> None:
        self.trained = trained
        self._latest = ItemChanges(), trained

    def under(self, changes: ItemChanges) -> Recommender:
        known, recommender = self._latest
        if changes is not known:
            catalog = recommender.shelf.catalog
            if changes.attributes != known.attributes:
                catalog = self._catalog(changes.attributes)
            recommender = self.trained.changed(catalog=catalog, available=self._available(changes))
            self._latest = changes, recommender
        return recommender

    def _available(self, changes: ItemChanges) -> Mask | None:
        if not changes.available and not changes.exclusive:
            return None
        items, in_stock = self.trained.data.items, self.trained.shelf.in_stock
        unmentioned = False if changes.exclusive else True if in_stock is None else in_stock
        mask = np.full(len(items), unmentioned, np.bool_)
        numbers = items.find_all(list(changes.available))
        mask[numbers[numbers >= 0]] = np.fromiter(changes.available.values(), np.bool_)[numbers >= 0]
        return mask

    def _catalog(self, attributes: Mapping[str, Mapping[str, Any]]) -> pa.Table | None:
        data = self.trained.data
        columns = (
            dict(zip(data.catalog.column_names, data.catalog.columns, strict=True)) if data.catalog else {}
        )
        changed: dict[str, dict[int, Any]] = defaultdict(dict)
        for number, fields in zip(
            data.items.find_all(list(attributes)).tolist(), attributes.values(), strict=True
        ):
            for name, value in fields.items() if number >= 0 else ():
                changed[name][number] = value
        for name, values in changed.items():
            if name not in columns:
                first = next((value for value in values.values() if value is not None), "")
                columns[name] = pa.chunked_array([pa.nulls(len(data.items), _kind_of(name, first))])
            columns[name] = _overlaid(columns[name], name, values)
        return pa.table(columns) if columns else None


def check_attributes(recommender: Recommender, fields: Mapping[str, Any]) -> None:
    """Refuse a value that its catalog column cannot hold."""
    shelf = recommender.shelf
    for name, value in fields.items():
        _typed(name, [value], shelf.column(name).type if shelf.has(name) else _kind_of(name, value))


def _overlaid(column: pa.ChunkedArray, name: str, values: Mapping[int, Any]) -> pa.ChunkedArray:
    try:
        fresh = _typed(name, list(values.values()), column.type)
    except UserError:  # A later catalog has given the column another type.
        fitting = {}
        for number, value in values.items():
            with suppress(UserError):
                fitting[number] = _typed(name, [value], column.type)[0]
        values, fresh = fitting, pa.array(list(fitting.values()), column.type)
    rows = np.arange(len(column))
    rows[list(values)] = len(column) + np.arange(len(values))
    return pa.chunked_array([*column.chunks, fresh]).take(rows)


def _kind_of(name: str, value: Any) -> pa.DataType:
    if isinstance(value, list) or name in _LISTS:
        return pa.list_(pa.string())
    return {bool: pa.bool_(), int: pa.float64(), float: pa.float64()}.get(type(value), pa.string())


def _typed(name: str, values: list[Any], kind: pa.DataType) -> pa.Array:
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        values = [value if value is None or isinstance(value, list) else [value] for value in values]
    try:
        return pa.array(values).cast(kind)
    except (pa.ArrowException, OverflowError):
        raise UserError(f"{name}: the value does not fit the catalog's column of type {kind}.") from None
