"""Item KNN on a cluster: blocks multiply their own users' columns, and the products are summed by item."""

from collections.abc import Iterator
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from tastemaker.arrays import Array
from tastemaker.kernels import pool
from tastemaker.kernels.csr import Csr, starts_of
from tastemaker.kernels.selection import Ranked
from tastemaker.kernels.sparse_product import pack_rows
from tastemaker.kernels.sparse_top_n import sparse_top_n
from tastemaker.models.item_knn import ItemKNN, bm25
from tastemaker.models.neighbors import row_norms, themselves
from tastemaker.spark.blocks import Block, Blocks
from tastemaker.spark.pooled import likes_in
from tastemaker.spark.session import one_thread

_ENTRIES_FOR_A_TASK_ROW = 8


def fit_item_knn(model: ItemKNN, blocks: Blocks, audiences: Array) -> None:
    likes, size = likes_in(blocks), len(audiences)
    lengths = None
    if model.weighting == "bm25":
        lengths = blocks.total(lambda block: model.values(likes(block)).transposed().row_sums())

    def columns_of(block: Block) -> Csr:
        columns = model.values(likes(block)).transposed()
        return columns if lengths is None else bm25(columns, model.k1, model.b, lengths)

    def measure(block: Block) -> Array:
        columns = columns_of(block)
        products = columns.with_data(columns.column_counts()[columns.indices]).row_sums()
        return np.array([row_norms(columns) ** 2, products])

    squares, products = blocks.total(measure)
    # However many users an item has, its row has at most one entry for each item.
    entries = starts_of(np.minimum(products, size).astype(np.int64))
    cores, limit = blocks.records.context.defaultParallelism, blocks.settings.task_rows
    spans = pool.weighted_spans(entries, min(limit * _ENTRIES_FOR_A_TASK_ROW, entries[-1] // cores + 1))

    def multiply(block: Block) -> Iterator[tuple[int, Any]]:
        columns = model.shrunk(columns_of(block), np.sqrt(squares), audiences)
        rows = columns.transposed().to_scipy()
        for number, span in enumerate(spans):
            yield number, columns.span(span).to_scipy() @ rows

    def nearest(number: int, parts: Any) -> Iterator[Ranked]:
        # Float32 terms add up in float64 with next to no rounding, so their order does not matter.
        wide = reduce(add, (part.astype(np.float64) for _, part in parts))
        total = Csr.of(wide.astype(np.float32))
        own = np.arange(spans[number].start, spans[number].stop)
        with one_thread():
            yield sparse_top_n(
                Csr.identity(len(own)), pack_rows(total), min(model.neighbors, size), themselves(own, size)
            )

    summed = blocks.records.flatMap(multiply).partitionBy(len(spans), int)
    found = summed.mapPartitionsWithIndex(nearest).collect()
    indices, scores = map(np.concatenate, zip(*found, strict=True))
    model.learned.put_csr("links", Csr.from_padded(indices, scores, size))
