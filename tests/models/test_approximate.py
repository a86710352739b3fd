import numpy as np
import pytest
import scipy.sparse as sp

import tastemaker as tm
from tastemaker.data.simulate.logs import visit_counts
from tastemaker.data.simulate.world import World
from tastemaker.kernels.sparse_product import pack_rows
from tastemaker.kernels.sparse_top_n import sparse_top_n
from tastemaker.models import user_knn


@pytest.fixture(scope="module")
def matrix():
    return visit_counts(World(8000, 1500), 200_000)


def true_recall(model, matrix):
    exact = tm.nearest_neighbors(matrix, model.voters)
    found = model.learned.csr("voters")
    last = np.minimum.reduceat(np.append(exact.data, 1), exact.indptr[:-1])
    return np.count_nonzero(found.data >= found.per_entry(last) - 1e-6) / exact.nnz


@pytest.mark.parametrize("goal", [0.9, 0.99])
def test_the_printed_recall_is_the_true_one_and_meets_the_goal(matrix, goal):
    model = tm.UserKNN(approximate=True, neighbor_recall=goal).fit(matrix)
    [printed], recall = model.learned["recall"], true_recall(model, matrix)
    assert goal <= recall < 1
    assert printed == pytest.approx(recall, abs=0.02)
    assert f"{printed:.3f}" in model.caveats()[0]


def test_voters_carry_their_whole_cosine_and_are_never_the_user(matrix):
    voters = tm.UserKNN(approximate=True).fit(matrix).learned.csr("voters").to_scipy()[:300].tocoo()
    rows = matrix.toarray()
    rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-30)
    np.testing.assert_allclose(voters.data, (rows[voters.row] * rows[voters.col]).sum(axis=1), rtol=1e-5)
    assert (voters.row != voters.col).all()


def test_only_a_search_that_would_take_long_is_approximate_by_default(matrix, monkeypatch):
    assert tm.UserKNN().fit(matrix).caveats() == []
    monkeypatch.setattr(user_knn, "_MOST_EXACT_PRODUCTS", 1000)
    assert tm.UserKNN().fit(matrix).caveats()
    assert tm.UserKNN(approximate=False).fit(matrix).caveats() == []


@pytest.mark.parametrize("rows", [[[1.0]], [[1.0, 0], [0, 1]], [[1.0, 2], [0, 0], [2, 1]]])
def test_tiny_matrices_give_the_exact_voters(rows):
    voters = (tm.UserKNN(approximate=way).fit(np.array(rows)).learned.csr("voters") for way in (True, False))
    np.testing.assert_allclose(*(table.to_scipy().toarray() for table in voters), rtol=1e-6)


def test_an_accumulator_too_wide_for_the_cache_sums_alike():
    right = sp.random_array((30, 400_000), density=0.0005, format="csr", rng=0, dtype=np.float32)
    left = sp.random_array((5, 30), density=0.5, format="csr", rng=1, dtype=np.float32)
    expected = -np.sort(-(left @ right).toarray())[:, :20]
    np.testing.assert_allclose(sparse_top_n(left, pack_rows(right), 20).scores, expected, rtol=1e-5)
