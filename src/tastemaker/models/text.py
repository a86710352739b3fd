"""From a catalog's words, categories and tags to a TF-IDF matrix."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tastemaker.arrays import Array
from tastemaker.kernels.csr import Csr
from tastemaker.models.neighbors import unit_rows

# These scripts put no spaces between words, so their characters, and pairs of them, stand in for words.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]"


def tf_idf(catalog: pa.Table, columns: list[str]) -> Csr:
    """A row of unit length for each item. Text columns give words; list columns give whole values."""
    from scipy.sparse import coo_array, hstack

    parts = []
    for name in columns:
        column = catalog[name].combine_chunks()
        is_list = pa.types.is_list(column.type) or pa.types.is_large_list(column.type)
        items, terms = _values(column) if is_list else _words(column.cast(pa.large_string()))
        shape = (len(catalog), int(terms.max(initial=0)) + 1)
        parts.append(coo_array((np.ones(len(items), np.float32), (items, terms)), shape))
    counts = Csr.of(hstack(parts).tocsr())
    holders = counts.column_counts()[counts.indices]
    weighted = unit_rows(counts.with_data((1 + np.log(counts.data)) * np.log1p(len(catalog) / holders)))
    return weighted._replace(indices=weighted.indices.astype(np.int32))


def _values(lists: pa.Array) -> tuple[Array, Array]:
    coded = pc.utf8_lower(lists.flatten()).dictionary_encode(null_encoding="encode")
    return np.from_dlpack(pc.list_parent_indices(lists)), np.from_dlpack(coded.indices)


def _words(texts: pa.Array) -> tuple[Array, Array]:
    texts = pc.utf8_lower(pc.utf8_normalize(texts, "NFKC"))
    texts = pc.replace_substring_regex(texts, r"[^\p{L}\p{N}\p{M}]+", " ")
    split = pc.utf8_split_whitespace(
        pc.utf8_trim_whitespace(pc.replace_substring_regex(texts, _UNSPACED, r" \0 "))
    )
    coded = split.flatten().dictionary_encode()
    items, words = (
        np.from_dlpack(pc.list_parent_indices(split)),
        np.from_dlpack(coded.indices).astype(np.int64),
    )

    def matches(pattern: str) -> Array:
        return np.from_dlpack(pc.match_substring_regex(coded.dictionary, pattern).cast(pa.uint8()))[words] > 0

    unspaced, real = matches(_UNSPACED), matches(".")
    paired = unspaced[:-1] & unspaced[1:] & (items[:-1] == items[1:])
    known = len(coded.dictionary)
    _, pairs = np.unique(words[:-1][paired] * known + words[1:][paired], return_inverse=True)
    return np.concatenate([items[real], items[1:][paired]]), np.concatenate([words[real], known + pairs])
