"""Whole columns as text, with no Python work for each value."""

from functools import lru_cache
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tastemaker.arrays import Array
from tastemaker.data import arrow

# What a spreadsheet would evaluate. Leading apostrophes count too, or "=a" and "'=a" would become one id.
_FORMULA = r"^'*(\s*[=+\-@＝＋－＠]|[\t\r\n])"
_PLAIN_START = np.array([bytes([code]).isalnum() for code in range(256)])
_NUMBER = r"^[+-]\d+(\.\d+)?$"


def as_text(values: pa.Array) -> pa.Array:
    return values.cast(pa.large_string())


def concat(*parts: pa.Array | str) -> pa.Array:
    """Join columns and constants, row by row."""
    columns: list[pa.Array | pa.Scalar] = []
    for is_constant, group in groupby(parts, lambda part: isinstance(part, str)):
        run = list(group)
        columns += [constant("".join(run))] if is_constant else map(as_text, run)
    return pc.binary_join_element_wise(*columns, constant(""))


@lru_cache(maxsize=256)
def constant(text: str) -> pa.Scalar:
    return as_text(arrow.texts([text]))[0]  # pa.scalar would import pandas.


def buffers(texts: pa.Array) -> tuple[Array, Array]:
    """A large_string column's offsets and bytes, as read-only views."""
    _, offsets, data = texts.buffers()
    starts = np.frombuffer(memoryview(offsets).toreadonly(), np.int64, len(texts) + 1, texts.offset * 8)
    return starts, np.frombuffer(memoryview(data or b"").toreadonly(), np.uint8)


def contents(texts: pa.Array) -> memoryview:
    """The bytes of a large_string column, end to end, without a copy."""
    starts, data = buffers(texts)
    return data[starts[0] : starts[-1]].data


def byte_lengths(texts: pa.Array) -> Array:
    return np.diff(buffers(texts)[0])


def json_escaped(values: pa.Array) -> pa.Array:
    """Each value as it must be written between double quotes in JSON."""
    if pa.types.is_integer(values.type):
        return values
    if pa.types.is_dictionary(values.type):
        return json_escaped(values.dictionary).take(values.indices)
    texts = as_text(values)
    raw = np.frombuffer(contents(texts), np.uint8)
    special = np.unique(raw[(raw < ord(" ")) | (raw == ord('"')) | (raw == ord("\\"))])
    for code in special[::-1]:  # The backslash comes first, before other escapes add more.
        character = chr(code)
        escape = "\\" + character if character in '\\"' else f"\\u{code:04x}"
        texts = pc.replace_substring(texts, character, escape)
    return texts


def spreadsheet_safe(values: pa.Array) -> pa.Array:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if not (pa.types.is_string(values.type) or pa.types.is_large_string(values.type)):
        return values
    starts, data = buffers(as_text(values))
    if not len(data) or _PLAIN_START[data.take(starts[:-1], mode="clip")].all():
        return values
    risky = pc.and_not(pc.match_substring_regex(values, _FORMULA), pc.match_substring_regex(values, _NUMBER))
    return pc.if_else(risky, concat("'", values).cast(values.type), values)
