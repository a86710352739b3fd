"""Entry points for callers who hold their own matrices, and the checks that keep kernels safe."""

from typing import Any

import numpy as np

from tastemaker.arrays import Array
from tastemaker.errors import UserError
from tastemaker.kernels.csr import Csr
from tastemaker.kernels.selection import Ranked
from tastemaker.models.scorers import DenseScorer


def top_n(user_factors: Any, item_factors: Any, n: int = 10, exclude: Any = None) -> Ranked:
    """The exact best `n` items of `user_factors @ item_factors.T` for each user, as (indices, scores).

    Both have shape (users, n), as int32 and float32, padded with -1 and -inf. Ties go to the lower index.
    `exclude` is a sparse users-by-items matrix whose stored entries are skipped.
    """
    users, items = _checked_factors(user_factors, "user"), _checked_factors(item_factors, "item")
    if users.shape[1] != items.shape[1]:
        raise UserError(f"Users have {users.shape[1]} factors and items {items.shape[1]}. They must match.")
    if n < 0:
        raise UserError(f"n must not be negative, and is {n}.")
    if exclude is not None:
        exclude = Csr.of(_as_scipy(exclude))
        if exclude.shape != (len(users), len(items)):
            raise UserError(f"exclude has shape {exclude.shape}, but needs {(len(users), len(items))}.")
    return DenseScorer(items).top_n(users, n, exclude)


def checked_csr(matrix: Any) -> Csr:
    """Any sparse or dense matrix as finite float32 rows, sorted, with repeated entries summed."""
    rows = _as_scipy(matrix)
    with np.errstate(over="ignore"):
        rows = Csr.of(rows).with_data(rows.data).to_scipy()
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    if not np.isfinite(rows.data).all():
        raise UserError("The matrix holds NaN or infinity, or a value too large for float32.")
    return Csr.of(rows)


def _as_scipy(matrix: Any) -> Any:
    from scipy.sparse import csr_array

    try:
        rows = csr_array(matrix)
        rows.check_format(full_check=True)
    except (TypeError, ValueError) as error:
        raise UserError(f"Expected a SciPy sparse matrix or a 2-D array: {error}") from None
    if rows.ndim != 2 or max(rows.shape) >= 2**31:
        raise UserError(f"Expected two dimensions, each under 2^31, but the shape is {rows.shape}.")
    return rows


def _checked_factors(factors: Any, side: str) -> Array:
    with np.errstate(over="ignore"):
        array = np.asarray(factors, np.float32)
    if array.ndim != 2:
        raise UserError(f"The {side} factors must be a 2-D array with a row for each {side}.")
    return array
