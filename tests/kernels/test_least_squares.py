import numpy as np
import pytest
import scipy.sparse as sp

from tastemaker.kernels.least_squares import Accuracy, solve_rows
from tastemaker.kernels.memory import padded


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
