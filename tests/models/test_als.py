import numpy as np
import pytest
import scipy.sparse as sp

import tastemaker as tm
from tastemaker.models import alternation

RNG = np.random.default_rng(0)
TASTES = RNG.random((150, 4)) ** 4 @ RNG.random((4, 90)) ** 4
VALUES = RNG.poisson(2 * TASTES).astype(float)
MATRIX = sp.csr_array(VALUES)


class Textbook:
    """The documented objective on dense arrays, solved exactly."""

    def __init__(self, values, alpha, regularization, frequency_scaling, implicit=True):
        self.confidence = 1 + alpha * values if implicit else (values != 0) * 1.0
        self.targets = (values > 0) * 1.0 if implicit else values
        totals = (np.maximum(self.confidence.sum(axis=axis), 1) for axis in (1, 0))
        self.user_penalties, self.item_penalties = (
            regularization * total**frequency_scaling for total in totals
        )

    @staticmethod
    def side(confidence, targets, penalties, fixed):
        normal = np.einsum("ri,ia,ib->rab", confidence, fixed, fixed) + penalties[:, None, None] * np.eye(
            fixed.shape[1]
        )
        return np.linalg.solve(normal, ((confidence * targets) @ fixed)[..., None])[..., 0]

    def users(self, items):
        return self.side(self.confidence, self.targets, self.user_penalties, items.astype(float))

    def loss(self, users, items):
        errors = (self.confidence * (self.targets - users @ items.T) ** 2).sum()
        penalty = self.user_penalties @ (users**2).sum(axis=1) + self.item_penalties @ (items**2).sum(axis=1)
        return (errors + penalty) / (self.confidence * self.targets**2).sum()

    def best_loss(self, rank):
        items = np.random.default_rng(1).normal(size=(self.targets.shape[1], rank))
        for _ in range(40):
            users = self.users(items)
            items = self.side(self.confidence.T, self.targets.T, self.item_penalties, users)
        return self.loss(users, items)


@pytest.mark.parametrize(
    "objective",
    [
        {"alpha": 10, "regularization": 10, "frequency_scaling": 0},
        {"alpha": 2, "regularization": 0.03, "frequency_scaling": 1},
        {"alpha": 1000, "regularization": 300, "frequency_scaling": 0},
        {"alpha": 0, "regularization": 0.5, "frequency_scaling": 0.5, "implicit": False},
    ],
)
def test_reaches_the_textbook_loss_and_reports_it(objective):
    als, textbook = (
        tm.ALS(factors=6, iterations=40, tolerance=0, **objective).fit(MATRIX),
        Textbook(VALUES, **objective),
    )
    loss = textbook.loss(als.user_factors, als.item_factors)
    assert als.losses[-1] == pytest.approx(loss, rel=2e-3)
    assert loss < textbook.best_loss(6) * 1.02
    exact = textbook.users(als.item_factors)
    np.testing.assert_allclose(als.user_factors, exact, atol=2e-3 * np.abs(exact).max())


def test_stops_on_the_count_the_threshold_or_the_tolerance():
    full = tm.ALS(factors=8, iterations=30, tolerance=0).fit(MATRIX).losses
    assert len(full) == 30
    assert (np.diff(full) < 1e-5).all()
    early = tm.ALS(factors=8, iterations=30, loss_threshold=full[2] * 1.0001).fit(MATRIX).losses
    assert len(early) in (3, 4)
    assert early[-1] < full[2] * 1.0001
    assert 3 < len(tm.ALS(factors=8, iterations=30, tolerance=0.002).fit(MATRIX).losses) < 30


@pytest.mark.parametrize("factors", [1, 15, 100, 512])
@pytest.mark.parametrize("regularization", [None, 1e-6])
def test_more_factors_than_rows_stay_finite(factors, regularization):
    als = tm.ALS(
        factors=factors, regularization=regularization, iterations=20 if factors > 99 else 100, tolerance=0
    )
    als.fit(np.eye(10) + np.eye(10, k=1))
    assert als.user_factors.shape == als.item_factors.shape == (10, factors)
    assert np.abs(als.user_factors @ als.item_factors.T).max() < 2


def test_any_matrix_format_gives_the_same_factors_and_is_left_alone():
    expected = tm.ALS(factors=4).fit(MATRIX).item_factors
    halves = sp.coo_array(VALUES / 2)
    repeated = sp.coo_array(
        (np.tile(halves.data, 2), (np.tile(halves.row, 2), np.tile(halves.col, 2))), VALUES.shape
    )
    for matrix in (sp.csc_matrix(VALUES), VALUES, repeated):
        np.testing.assert_array_equal(tm.ALS(factors=4).fit(matrix).item_factors, expected)
    np.testing.assert_array_equal(MATRIX.toarray(), VALUES)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([[np.nan, 1]], "NaN"),
        ([[-1, 1]], "negative"),
        ([[0, 0]], "nothing to learn"),
        ([[1e36, 1], [1, 1]], "overflow"),
    ],
)
def test_refuses_values_that_it_cannot_fit(matrix, message):
    with pytest.raises(tm.UserError, match=message):
        tm.ALS(alpha=1000, regularization=1).fit(np.array(matrix))


def test_an_unfitted_model_says_so():
    with pytest.raises(tm.UserError, match="not fitted"):
        _ = tm.ALS().user_factors


@pytest.mark.parametrize("implicit", [True, False])
def test_halving_the_fixed_side_barely_changes_the_fit(implicit, monkeypatch):
    matrix = sp.random_array((900, 700), density=0.05, format="csr", rng=0)
    whole = tm.ALS(factors=20, iterations=6, implicit=implicit).fit(matrix)
    monkeypatch.setattr(alternation, "_HALVED_FROM", 0)
    halved = whole.unfitted().fit(matrix)
    exact, rough = (model.user_factors @ model.item_factors.T for model in (whole, halved))
    assert 0 < np.linalg.norm(exact - rough) < 0.02 * np.linalg.norm(exact)
    assert halved.losses == pytest.approx(whole.losses, rel=1e-3)
