"""The arrays that a fitted model consists of."""

import numpy as np

from tastemaker.arrays import Array
from tastemaker.errors import UserError
from tastemaker.kernels.csr import Csr


class Learned(dict[str, Array]):
    def __missing__(self, name: str) -> Array:
        raise UserError("This model is not fitted yet. Call fit(matrix), or pass it to tastemaker.train().")

    def put_csr(self, name: str, matrix: Csr) -> None:
        self.update({f"{name}.{part}": np.asarray(value) for part, value in matrix._asdict().items()})

    def csr(self, name: str) -> Csr:
        indptr, indices, data, shape = (self[f"{name}.{part}"] for part in Csr._fields)
        return Csr(indptr, indices, data, (int(shape[0]), int(shape[1])))
