import numpy as np
import pytest
import scipy.sparse as sp

from tastemaker.kernels.least_squares import Accuracy, solve_rows
from tastemaker.kernels.memory import padded
from tastemaker.kernels.tall import PANEL, panels_of, rotate


@pytest.mark.parametrize("alpha", [None, 0.0, 5.0, 1000.0])
@pytest.mark.parametrize("rank", [1, 7, 20, 64, 200, 512])
def test_equals_the_normal_equations(rank, alpha):
    rng = np.random.default_rng(rank)
    values = rng.random((12, 900)) * (rng.random((12, 900)) < rng.choice([0, 0.002, 0.02, 0.8], (12, 1)))
    matrix, fixed = sp.csr_array(values), padded(rng.normal(size=(900, rank)) / rank**0.5)
    spectrum, penalties = padded(rng.random((1, rank)) * 20)[0], rng.random(12) + 0.5
    solved = padded(rng.normal(size=(12, rank)))

    objective, penalty = solve_rows(
        matrix.indptr,
        matrix.indices,
        matrix.data,
        alpha,
        fixed,
        spectrum,
        penalties,
        solved,
        Accuracy(1e-7, 500),
    )

    expected_objective = 0
    for row, own_penalty, found in zip(values, penalties, solved, strict=True):
        weights = (row > 0) * 1.0 if alpha is None else alpha * row
        targets = row if alpha is None else (row > 0) + weights
        normal = np.diag(spectrum + own_penalty) + (fixed.T * weights) @ fixed
        exact = np.linalg.solve(normal, targets @ fixed)
        np.testing.assert_allclose(found, exact, atol=2e-3 * max(np.abs(exact).max(), 0.1))
        expected_objective -= exact @ normal @ exact
    assert objective == pytest.approx(expected_objective, rel=1e-3, abs=0.01)
    assert penalty == pytest.approx(penalties @ np.square(solved).sum(axis=1), rel=1e-4)


@pytest.mark.parametrize("rank", [20, 100])
def test_a_halved_fixed_side_gives_nearly_the_same_rows(rank):
    rng = np.random.default_rng(0)
    matrix, fixed = sp.random_array((30, 9000), density=0.3, rng=rng).tocsr(), rng.normal(size=(9000, rank))
    whole = padded(fixed, PANEL)
    halved = np.empty((len(whole), whole.shape[1] // 2), np.uint32)
    rotate(whole, panels_of(np.eye(rank)), halved)
    spectrum, solved = np.ones_like(whole[0]), np.zeros((2, 30, whole.shape[1]), np.float32)
    for side, rows in zip((whole, halved), solved, strict=True):
        entries = matrix.indptr, matrix.indices, matrix.data
        solve_rows(*entries, 5.0, side, spectrum, np.ones(30), rows, Accuracy(1e-6, 100))
    assert 0 < np.linalg.norm(solved[0] - solved[1]) < 0.003 * np.linalg.norm(solved[0])
