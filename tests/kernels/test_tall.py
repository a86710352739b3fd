import numpy as np
import pytest

from tastemaker.kernels.memory import padded
from tastemaker.kernels.tall import PANEL, lower_gram, panels_of, rotate


@pytest.mark.parametrize("rows", [1, 8, 1003])
@pytest.mark.parametrize("rank", [1, 20, 48, 64, 200])
def test_both_equal_the_matrix_products(rows, rank):
    rng = np.random.default_rng(0)
    given, rotation = rng.normal(size=(rows, rank)), rng.normal(size=(rank, rank))
    factors = padded(given, PANEL)
    np.testing.assert_allclose(np.tril(lower_gram(factors, rank)), np.tril(given.T @ given), atol=1e-3)
    rotate(factors, panels_of(rotation), factors)
    np.testing.assert_allclose(factors, padded(given @ rotation, PANEL), atol=1e-4)
