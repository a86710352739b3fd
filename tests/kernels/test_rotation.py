import numpy as np
import pytest

from tastemaker.kernels.memory import padded
from tastemaker.kernels.rotation import rotate


@pytest.mark.parametrize("rows", [1, 4, 1003])
@pytest.mark.parametrize("rank", [1, 20, 48, 64, 200])
def test_equals_the_matrix_product(rows, rank):
    rng = np.random.default_rng(0)
    factors = padded(rng.normal(size=(rows, rank)))
    rotation = padded(rng.normal(size=(factors.shape[1], rank)))
    expected = factors @ rotation
    rotate(factors, rotation)
    np.testing.assert_allclose(factors, expected, atol=1e-4)
