import numpy as np
import pytest
import scipy.sparse as sp

import tastemaker as tm
from tastemaker.kernels.dense_top_n import dense_pairs, dense_top_n
from tastemaker.kernels.quantise import pack_items
from tastemaker.models.scorers import DenseScorer


def brute_force(scores, n):
    """Best first, ties to the lower index; -inf marks what may not be listed."""
    scores = np.hstack([scores, np.full((len(scores), n), -np.inf)])
    order = np.argsort(-scores, axis=1, kind="stable")[:, :n]
    best = np.take_along_axis(scores, order, axis=1)
    return np.where(np.isfinite(best), order, -1), best


def assert_best(found, users, items, n):
    """For real-valued factors, where float32 may swap near-equal scores."""
    exact = users.astype(float) @ items.astype(float).T
    _, best = brute_force(exact, n)
    sizes = np.linalg.norm(users.astype(float), axis=1)[:, None] * np.linalg.norm(items.astype(float), axis=1)
    tolerance = 1e-5 * np.take_along_axis(sizes, found.indices, axis=1)
    assert (np.abs(np.take_along_axis(exact, found.indices, axis=1) - best) <= tolerance).all()
    assert all(len(set(row)) == n for row in found.indices)


@pytest.mark.parametrize("seed", range(40))
def test_equals_brute_force_with_ties_exclusions_filters_and_weights(seed):
    rng = np.random.default_rng(seed)
    n_users, n_items, rank = rng.integers(1, 40), rng.integers(1, 2500), rng.choice([1, 3, 20, 64, 100])
    n, spread = int(rng.choice([1, 10, 500, 3000])), rng.choice([1, 4, 200])
    # Small integers multiply exactly in float32, so even ties must come out in the oracle's order.
    users = rng.integers(-spread, spread + 1, (n_users, rank)) * (rng.random((n_users, 1)) > 0.1)
    items = rng.integers(-spread, spread + 1, (n_items, rank)) * (rng.random((n_items, 1)) > 0.1)
    items[rng.integers(0, n_items, n_items // 5)] = items[0]
    weights = 2.0 ** rng.integers(-3, 3, n_items) if seed % 2 else np.ones(n_items)
    allowed = rng.random(n_items) < rng.choice([0.02, 0.9]) if seed % 3 == 0 else None
    seen = rng.random((n_users, n_items)) < rng.choice([0, 0.05, 0.9])
    scores = np.where(seen | (False if allowed is None else ~allowed), -np.inf, users @ items.T * weights)

    found = dense_top_n(users, pack_items(items, weights), n, sp.csr_array(seen), allowed)

    indices, best = brute_force(scores, n)
    np.testing.assert_array_equal(found.indices, indices)
    np.testing.assert_array_equal(found.scores, best)


@pytest.mark.parametrize("seed", range(8))
def test_a_guessed_floor_changes_no_long_list(seed):
    rng = np.random.default_rng(seed)
    spread = [1, 30][seed % 2]
    users, items = (rng.integers(-spread, spread + 1, (count, 12)) for count in (200, 4000))
    scores = (users @ items.T).astype(float)
    seen = (scores > np.quantile(scores, 0.8)) & (rng.random((200, 1)) < 0.3)
    allowed = rng.random(4000) < [1, 0.5, 0.02, 1][seed // 2]
    found = DenseScorer(items).top_n(users, 150, sp.csr_array(seen), allowed)
    np.testing.assert_array_equal(
        found.indices, brute_force(np.where(seen | ~allowed, -np.inf, scores), 150)[0]
    )


@pytest.mark.parametrize("rank", [1, 7, 64, 512])
@pytest.mark.parametrize("kind", ["gaussian", "skewed", "positive", "negative", "nearly equal", "one huge"])
def test_the_screen_never_loses_a_best_item(kind, rank):
    rng = np.random.default_rng(rank)
    users, items = rng.normal(size=(20, rank)), rng.normal(size=(3000, rank))
    if kind == "skewed":
        items *= rng.lognormal(0, 2, (3000, 1)) * rng.lognormal(0, 2, rank)
    elif kind in ("positive", "negative"):
        users, items = np.abs(users) * (1 if kind == "positive" else -1), np.abs(items)
    elif kind == "nearly equal":
        users, items = 1 + users * 1e-3, 1 + items * 1e-3
    elif kind == "one huge":
        items[1234] *= 1e25
    users, items = users.astype(np.float32), items.astype(np.float32)
    assert_best(tm.top_n(users, items, 50), users, items, 50)


@pytest.mark.parametrize("scales", [(1e-30, 1e-30), (1e30, 1e-30), (1e-36, 1e36), (1e25, 1e25), (1, 1e-40)])
def test_extreme_scales_keep_the_order(scales):
    rng = np.random.default_rng(0)
    users, items = ((rng.normal(size=(900, 24)) * scale).astype(np.float32) for scale in scales)
    for n in (10, 100):
        assert_best(tm.top_n(users, items, n), users, items, n)


def test_a_heavy_user_and_an_empty_one_both_get_full_lists():
    rng = np.random.default_rng(0)
    users, items = rng.integers(-9, 9, (2, 16)), rng.integers(-9, 9, (2000, 16))
    order, _ = brute_force((users @ items.T).astype(float), 1100)
    seen = sp.csr_array((np.ones(600), order[0, :600], [0, 600, 600]), shape=(2, 2000))
    indices, _ = tm.top_n(users, items, 500, seen)
    np.testing.assert_array_equal(indices, [order[0, 600:], order[1, :500]])


def test_shapes_types_and_padding():
    indices, scores = tm.top_n(np.ones((2, 3)), np.eye(3), n=5, exclude=sp.csc_array([[0, 1, 0], [0, 0, 0]]))
    assert (indices.dtype, scores.dtype) == (np.int32, np.float32)
    assert indices.tolist() == [[0, 2, -1, -1, -1], [0, 1, 2, -1, -1]]
    assert scores[0].tolist() == [1, 1, -np.inf, -np.inf, -np.inf]
    assert tm.top_n(np.ones((0, 3)), np.eye(3), 2).indices.shape == (0, 2)
    assert tm.top_n(np.ones((1, 3)), np.ones((0, 3)), 2).indices.tolist() == [[-1, -1]]


@pytest.mark.parametrize(
    ("users", "items", "exclude", "message"),
    [
        ([[np.nan]], [[1]], None, "user factors hold NaN"),
        ([[1]], [[np.inf]], None, "item factors hold NaN or infinity"),
        ([[1, 2]], [[1]], None, "must match"),
        ([1], [[1]], None, "2-D"),
        ([[1]], [[1]], sp.eye(2), "exclude has shape"),
        ([[1]], [[1]], sp.csr_array(([1], [7], [0, 1]), shape=(1, 1)), "indices"),
    ],
)
def test_refuses_what_it_cannot_rank(users, items, exclude, message):
    with pytest.raises(tm.UserError, match=message):
        tm.top_n(users, items, 1, exclude)


def test_scores_chosen_pairs():
    rng = np.random.default_rng(0)
    users, items, weights = rng.normal(size=(1500, 20)), rng.normal(size=(90, 20)), rng.random(90)
    pairs = sp.random_array((1500, 90), density=0.1, format="csr", rng=rng)
    expected = (users @ items.T * weights)[pairs.nonzero()]
    np.testing.assert_allclose(dense_pairs(users, pack_items(items, weights), pairs), expected, atol=1e-4)
