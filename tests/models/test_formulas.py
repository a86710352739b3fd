"""Each model's scores against its formula, written out in NumPy."""

import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse as sp

import tastemaker as tm
from tastemaker.kernels.csr import Csr
from tastemaker.models.likes import Likes
from tastemaker.resources import Resources, limited_to


def sample(users=60, items=40):
    rng = np.random.default_rng(0)
    return (rng.random((users, items)) + 0.2) * (rng.random((users, items)) < 0.3)


def scores_of(model, values):
    likes = Likes.undated(Csr.of(sp.csr_array(values.astype(np.float32))))
    likes = Likes(likes.matrix, likes.last_seen, likes.counts, users=np.arange(len(values)))
    everything = Csr.of(sp.csr_array(np.ones(values.shape)))
    return model.fit(values).score_pairs(likes, everything).reshape(values.shape)


def largest(matrix, k):
    return matrix * (matrix >= np.sort(matrix)[:, [-k]])


def cosines(rows):
    unit = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    return unit @ unit.T * (1 - np.eye(len(rows)))


@pytest.mark.parametrize("weighted", [True, False])
def test_user_knn_neighbours_vote_for_their_best(weighted):
    values = sample()
    voters = largest(cosines(values), 5)
    expected = (voters if weighted else voters > 0) @ (largest(values, 3) > 0).astype(float)
    np.testing.assert_allclose(
        scores_of(tm.UserKNN(voters=5, votes=3, weighted=weighted), values), expected, atol=1e-5
    )


@pytest.mark.parametrize("weighting", ["cosine", "bm25"])
def test_item_knn(weighting):
    values = sample()
    columns, users = values.T, (values > 0).sum(axis=0)
    if weighting == "bm25":
        holders, lengths = (columns > 0).sum(axis=0), columns.sum(axis=1, keepdims=True)
        rarity = np.log(1 + (len(columns) - holders + 0.5) / (holders + 0.5))
        columns = rarity * columns * 2.2 / (columns + 1.2 * (0.25 + 0.75 * lengths / lengths.mean()))
    trust = np.sqrt(users / (users + 7))
    expected = values @ largest(cosines(columns) * np.outer(trust, trust), 6)
    found = scores_of(tm.ItemKNN(neighbors=6, shrinkage=7, weighting=weighting), values)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_rp3beta():
    values = sample()
    walk = (values / values.sum(axis=0)).T ** 0.8 @ (values / values.sum(axis=1, keepdims=True)) ** 0.8
    links = largest(walk / (values > 0).sum(axis=0) ** 0.4 * (1 - np.eye(40)), 9)
    np.testing.assert_allclose(
        scores_of(tm.RP3beta(alpha=0.8, beta=0.4, neighbors=9), values), values @ links, atol=1e-5
    )


def ease(values, penalties, user_weights=1):
    inverse = np.linalg.inv((values.T * user_weights) @ values + np.diag(penalties))
    return np.eye(len(inverse)) - inverse / np.diag(inverse)


@pytest.mark.parametrize("shape", [(60, 40), (30, 70)])
@pytest.mark.parametrize("power", [0, 0.5])
def test_ease_from_either_side(shape, power):
    values = sample(*shape)
    users, items = (values > 0).sum(axis=0), (values > 0).sum(axis=1)
    expected = values @ ease(values, 5 * (users / users.mean()) ** power, (items / items.mean()) ** -power)
    found = scores_of(tm.EASE(regularization=5, frequency_scaling=power, user_damping=power), values)
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_ease_models_only_the_head_when_memory_is_short():
    values = sample()
    with limited_to(Resources(memory=2400)):
        found = scores_of(tm.EASE(regularization=5), values)
    head = np.sort(np.argsort(-(values > 0).sum(axis=0), kind="stable")[:20])
    np.testing.assert_allclose(
        found[:, head], values[:, head] @ ease(values[:, head], np.full(20, 5)), atol=1e-4
    )
    assert not np.delete(found, head, axis=1).any()


@pytest.mark.parametrize("power", [0, 0.5])
def test_svd_projects_onto_the_top_singular_vectors(power):
    values = sample()
    shrink = values.sum(axis=0) ** -power
    vectors = np.linalg.svd(values * shrink * values.sum(axis=1, keepdims=True) ** -power)[2][:5].T
    found = scores_of(tm.SVD(factors=5, normalization=power, iterations=40), values)
    np.testing.assert_allclose(found, (values * shrink) @ vectors @ vectors.T / shrink, atol=1e-3)


def test_a_blend_is_the_exact_weighted_sum_of_scaled_members():
    values = sample(200, 600) * (np.random.default_rng(1).random((200, 600)) < 0.2)
    members, expected = [tm.SVD(factors=8), tm.ItemKNN(), tm.EASE(regularization=3)], 0
    for weight, member in zip([0.5, 0.3, 0.2], members, strict=True):
        scores = np.where(values > 0, -np.inf, scores_of(member, values))
        expected = expected + weight * scores / np.sort(scores)[:, -10:].mean(axis=1, keepdims=True)
    blend, matrix = tm.Blend(members=members, weights=[5, 3, 2]).fit(values), Csr.of(sp.csr_array(values))
    found = blend.rank(Likes.undated(matrix), 15, matrix)
    np.testing.assert_allclose(found.scores, -np.sort(-expected)[:, :15], atol=1e-4)


def log(rows):
    users, items, days = zip(*rows, strict=True)
    return pa.table(
        {"user_id": users, "item_id": items, "timestamp": [1_700_000_000 + 86_400 * day for day in days]}
    )


def listed(recommender, *arguments, **options):
    return [entry.item_id for entry in recommender.recommend(*arguments, **options)]


def test_popularity_counts_distinct_users_and_recent_ones_more():
    events = log(
        [(u, "old", 0) for u in range(9)] + [(u, "new", 100) for u in range(4)] + [(0, "spam", 100)] * 50
    )
    assert listed(tm.train(events, "popular")) == ["new", "spam", "old"]
    all_time = tm.train(events, tm.Popular(recency=False)).recommend()
    assert [entry[:2] for entry in all_time] == [("old", 9), ("new", 4), ("spam", 1)]


def test_an_item_that_nobody_wants_now_fades():
    fans = [(u, item, 0) for u in range(30) for item in ("shared", "gone")]
    events = log(fans + [(u, item, 200) for u in range(30, 50) for item in ("shared", "hot")])
    assert listed(tm.train(events, tm.ItemKNN(trend=0)), history=["shared"]) == ["gone", "hot"]
    assert listed(tm.train(events, tm.ItemKNN()), history=["shared"]) == ["hot", "gone"]


def test_repeat_ranks_by_frequency_and_recency_and_shows_seen_items():
    events = log(
        [(1, "often", day) for day in (7, 8, 9)] + [(1, "once", 9), (1, "long ago", -300), (2, "other", 9)]
    )
    found = tm.train(events, "repeat").recommend(1)
    assert [(entry.item_id, entry.source) for entry in found] == [
        ("often", "repeat"),
        ("once", "repeat"),
        ("long ago", "repeat"),
        ("other", "popular"),
    ]


def test_content_places_items_without_events_in_any_script():
    titles = {
        "a": "Green tea, loose",
        "b": "GREEN TEA bags",
        "c": "红色连衣裙",
        "d": "蓝色连衣裙",
        "e": "裙衣连",
        "f": None,
    }
    catalog = pa.table({"item_id": list(titles), "title": list(titles.values())})
    recommender = tm.train(log([(1, "a", 0), (2, "c", 0)]), "content", items=catalog)
    assert listed(recommender, 1, n=1) == ["b"]
    assert listed(recommender, 2, n=2) == ["d", "e"]
    assert recommender.similar_items("d", 1)[0][::2] == ("c", "content")
    with pytest.raises(tm.UserError, match="--items"):
        tm.train(log([(1, "a", 0)]), "content")
