"""What tasks do in an iteration of ALS. Both sides solve one machine's equations with its kernel."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import hstack

from tastemaker.arrays import Array, Floats
from tastemaker.kernels.csr import Csr
from tastemaker.kernels.least_squares import Accuracy
from tastemaker.models.alternation import ROUGH, Axes, Objective, Side, basis_of


class Solved(NamedTuple):
    factors: Floats
    change: float = 0.0
    """In the objective, from zero factors."""
    penalty: float = 0.0


class UserRows(NamedTuple):
    block: int
    values: Csr
    solved: Solved


class Fans(NamedTuple):
    """One block's users of some items: their entries, and the factors of each of them once."""

    entries: Csr
    factors: Floats


class Sums(NamedTuple):
    """One block's share of an item's normal equations. Their size does not depend on its users."""

    matrix: Array
    target: Array
    fans: int
    total: float


def solve(
    rows: Csr, objective: Objective, start: Floats | None, fixed: Floats, spectrum: Floats, accuracy: Accuracy
) -> Solved:
    rank = fixed.shape[1]
    side, basis = Side(rows, objective, rank), basis_of(fixed, spectrum)
    if start is not None:
        side.factors[:, :rank] = start
    change, penalty = np.sum([side.solve(span, *basis, accuracy) for span in side.spans], axis=0)
    return Solved(np.ascontiguousarray(side.factors[:, :rank]), change, penalty)


@dataclass(frozen=True)
class ItemStep:
    """A span of items is sent its users' factors. A crowded item, alone in its span, is sent their sums."""

    objective: Objective
    users: int
    spans: list[slice]
    crowded: frozenset[int]

    def send(self, rows: UserRows, axes: Axes) -> Iterator[tuple[int, tuple[int, Fans | Sums]]]:
        columns, factors = rows.values.transposed(), rows.solved.factors @ axes.rotation
        for number, span in enumerate(self.spans):
            entries = columns.span(span)
            if len(entries.data):
                summarise = self._sums if span.start in self.crowded else _fans
                yield number, (rows.block, summarise(entries, factors))

    def receive(self, mail: Iterable[tuple[int, Fans | Sums]], start: Floats, axes: Axes) -> Solved:
        parts = [part for _, part in sorted(mail, key=lambda sent: sent[0])]  # Sums must not depend on luck.
        if sums := [part for part in parts if isinstance(part, Sums)]:
            rows, objective, fixed = self._equivalent(Sums._make(map(sum, zip(*sums, strict=True))))
        else:
            fans = [part for part in parts if isinstance(part, Fans)]
            rows = Csr.of(hstack([part.entries.to_scipy() for part in fans], "csr"))
            rows, objective = rows._replace(shape=(len(start), self.users)), self.objective
            fixed = np.concatenate([part.factors for part in fans])
        return solve(rows, objective, start @ axes.rotation, fixed, axes.spectrum, ROUGH)

    def _sums(self, entries: Csr, factors: Floats) -> Sums:
        fans, values = factors[entries.indices].astype(np.float64), entries.data.astype(np.float64)
        weights, targets = self.objective.weights_and_targets(values)
        return Sums((fans.T * weights) @ fans, targets @ fans, len(values), values.sum())

    def _equivalent(self, sums: Sums) -> tuple[Csr, Objective, Floats]:
        """`rank` made-up users with the same normal equations, so that the solver takes the same steps."""
        mean = np.broadcast_to(sums.total / sums.fans, sums.fans)
        [penalty] = self.objective.penalties(Csr(np.array([0, sums.fans]), mean, mean, (1, self.users)))
        strengths, directions = np.linalg.eigh(sums.matrix)
        lengths, rank = np.sqrt(np.maximum(strengths, 1e-9 * penalty)), len(strengths)
        rows = Csr(np.array([0, rank]), np.arange(rank), sums.target @ directions / lengths, (1, rank))
        return rows, Objective(None, float(penalty), 0), (directions * lengths).T.astype(np.float32)


def _fans(entries: Csr, factors: Floats) -> Fans:
    present = np.zeros(len(factors), np.bool_)
    present[entries.indices] = True
    places = np.cumsum(present, dtype=np.int32) - 1
    shape = (entries.shape[0], int(places[-1]) + 1)
    return Fans(Csr(entries.indptr, places[entries.indices], entries.data, shape), factors[present])
