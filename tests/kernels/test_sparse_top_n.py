import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp

import tastemaker as tm
from tastemaker.kernels.csr import Csr
from tastemaker.kernels.sparse_product import pack_rows, sparse_pairs
from tastemaker.kernels.sparse_top_n import sparse_top_n
from tests.kernels.test_dense_top_n import brute_force


@pytest.mark.parametrize("seed", range(40))
def test_equals_brute_force_with_ties_exclusions_filters_and_weights(seed):
    rng = np.random.default_rng(seed)
    rows, middle, columns = rng.integers(1, 300), rng.integers(1, 60), rng.integers(1, 3000)
    n = int(rng.choice([1, 10, 200, 4000]))
    left = rng.integers(-1, 4, (rows, middle)) * (rng.random((rows, middle)) < rng.choice([0.03, 0.4]))
    fullness = rng.choice([0.002, 0.03, 0.6], (middle, 1), p=[0.6, 0.3, 0.1])
    right = rng.integers(-1, 4, (middle, columns)) * (rng.random((middle, columns)) < fullness)
    weights = 2.0 ** rng.integers(-3, 3, columns)
    allowed = rng.random(columns) < 0.5 if seed % 3 == 0 else None
    seen = sp.csr_array(rng.random((rows, columns)) < 0.05)
    product, packed = left @ right * weights, pack_rows(sp.csr_array(right), weights)

    found = sparse_top_n(sp.csr_array(left), packed, n, seen, allowed)

    hidden = seen.toarray() | (product <= 0) | (False if allowed is None else ~allowed)
    indices, best = brute_force(np.where(hidden, -np.inf, product), n)
    np.testing.assert_array_equal(found.indices, indices)
    np.testing.assert_array_equal(found.scores, best)
    np.testing.assert_array_equal(sparse_pairs(sp.csr_array(left), packed, seen), product[seen.nonzero()])


def test_neighbours_are_the_largest_cosines_without_the_row_itself():
    matrix = sp.random_array((400, 60), density=0.08, format="csc", rng=0)
    unit = matrix.toarray() / np.maximum(np.linalg.norm(matrix.toarray(), axis=1, keepdims=True), 1e-300)
    cosines = unit @ unit.T
    np.fill_diagonal(cosines, 0)
    found = tm.nearest_neighbors(matrix, k=7).toarray()
    np.testing.assert_allclose(
        np.sort(found)[:, -8:], np.sort(cosines)[:, -8:] * (np.arange(8) > 0), atol=1e-6
    )
    np.testing.assert_allclose(found[found > 0], cosines[found > 0], atol=1e-6)


def test_a_twin_is_found_in_bounded_memory_when_everyone_shares_an_item():
    users = 150_000
    own = np.arange(1, users + 1)
    own[-1] = own[0]
    columns = np.column_stack([np.zeros(users, int), own]).ravel()
    matrix = sp.csr_array((np.ones(2 * users), columns, np.arange(0, 2 * users + 1, 2)))
    tm.nearest_neighbors(matrix[:300], k=5)
    tracemalloc.start()
    neighbours = tm.nearest_neighbors(matrix, k=5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert neighbours[0, users - 1] == pytest.approx(1)
    assert neighbours[users - 1, 0] == pytest.approx(1)
    assert peak < 100e6


@pytest.mark.parametrize("shape", [(0, 3), (1, 1), (40, 70_000), (30_000, 900)])
def test_transposing_equals_scipy(shape):
    matrix = sp.random_array(shape, density=0.02, format="csr", rng=0, dtype=np.float32)
    found, expected = Csr.of(matrix).transposed(), Csr.of(matrix.T.tocsr())
    for own, other in zip(found, expected, strict=True):
        np.testing.assert_array_equal(own, other)
