"""Items described alike."""

from functools import cached_property
from typing import Any, ClassVar

import pyarrow as pa

from tastemaker.arrays import Array
from tastemaker.errors import UserError, did_you_mean
from tastemaker.kernels.csr import Csr
from tastemaker.models.base import Everyone
from tastemaker.models.likes import Likes, Training
from tastemaker.models.neighbors import Similarity
from tastemaker.models.product import ProductModel
from tastemaker.models.scorers import Scorer, SparseScorer

_USUAL_COLUMNS = ("title", "description", "brand", "categories", "tags")


class Content(ProductModel):
    """An item's score is the sum, over the history, of value * the cosine of the two items' TF-IDF vectors.

    It needs no events for the item itself, so it can place new ones.
    """

    name: ClassVar[str] = "content"

    columns: list[str] | None = None
    """The catalog columns to read. Default: title, description, brand, categories and tags."""

    @staticmethod
    def usual_columns(catalog: pa.Table | None) -> list[str]:
        return (
            []
            if catalog is None
            else [name for name in catalog.column_names if name.lower() in _USUAL_COLUMNS]
        )

    def queries(self, likes: Likes) -> Csr:
        return Csr.of(self.values(likes).to_scipy() @ self._terms)

    def item_similarity(self, everyone: Everyone) -> Similarity:
        return Similarity(self.learned.csr("terms"), SparseScorer(self.learned.csr("holders")))

    def _fit(self, values: Csr, training: Training) -> None:
        from tastemaker.models.text import tf_idf

        catalog, columns = training.catalog, self.columns or self.usual_columns(training.catalog)
        if catalog is None or not columns:
            raise UserError(
                "Matching by content needs titles, categories or tags. Give a catalog with --items."
            )
        for name in columns:
            if name not in catalog.column_names:
                raise UserError(
                    f"The catalog has no column '{name}'. {did_you_mean(name, catalog.column_names)}"
                )
        terms = tf_idf(catalog, columns)
        self.learned.put_csr("terms", terms)
        self.learned.put_csr("holders", terms.transposed())

    def _scorer(self, item_weights: Array) -> Scorer:
        return SparseScorer(self.learned.csr("holders"), item_weights)

    @cached_property
    def _terms(self) -> Any:
        return self.learned.csr("terms").to_scipy()
