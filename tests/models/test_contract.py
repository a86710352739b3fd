"""What every model promises, checked through the recommender."""

import numpy as np
import pyarrow as pa
import pytest

import tastemaker as tm
from tastemaker.data.simulate.catalogs import products
from tastemaker.data.simulate.logs import shop_events
from tastemaker.data.simulate.world import World
from tastemaker.models.registry import MODELS

WORLD = World(users=400, items=160)
EVENTS, CATALOG = shop_events(WORLD, 8000).read_all(), products(WORLD)


@pytest.fixture(scope="module", params=MODELS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def trained(name):
    return tm.train(EVENTS, name, items=CATALOG, weights={"view": 1, "buy": 5})


def small(name, pairs, scores=None, **options):
    users, items = zip(*pairs, strict=True)
    events = pa.table({"user_id": users, "item_id": items, "worth": scores or [1.0] * len(users)})
    known = sorted(set(items))
    catalog = pa.table({"item_id": known, "title": [f"thing {str(item)[0]}" for item in known]})
    return tm.train(events, name, items=catalog, score="worth", **options)


def assert_same(found, expected):
    assert [entry.score for entry in found] == pytest.approx([entry.score for entry in expected], rel=1e-4)
    assert [entry[::2] for entry in found] == [entry[::2] for entry in expected]


def test_lists_are_full_distinct_and_ordered_and_batches_equal_single_calls(trained):
    lists = trained.recommend_all(20).read_all().to_pandas()
    assert list(lists) == ["user_id", "item_id", "rank", "score", "source"]
    assert lists.groupby("user_id").item_id.nunique().tolist() == [20] * len(trained.data.users)
    assert (lists.groupby(["user_id", "source"]).score.diff().dropna() <= 0).all()
    for user, own in list(lists.groupby("user_id"))[::37]:
        assert list(zip(own.item_id, own.score, own.source, strict=True)) == trained.recommend(str(user), 20)


def test_a_saved_model_gives_the_same_answers(trained, tmp_path):
    trained.save(tmp_path)
    loaded = tm.load(tmp_path)
    assert loaded.recommend_all(10).read_all() == trained.recommend_all(10).read_all()
    assert loaded.recommend(history=[3, 5]) == trained.recommend(history=[3, 5])
    assert loaded.similar_items(3) == trained.similar_items(3)
    assert loaded.similar_users(7) == trained.similar_users(7)


def test_row_order_and_thread_count_change_nothing(trained, name):
    shuffled = EVENTS.take(np.random.default_rng(0).permutation(len(EVENTS)))
    again = tm.train(
        shuffled, name, items=CATALOG, weights={"view": 1, "buy": 5}, settings={"resources.threads": 1}
    )
    assert again.recommend_all(10).read_all() == trained.recommend_all(10).read_all()


def test_scores_a_thousand_times_larger_give_the_same_lists(trained, name):
    scaled = tm.train(EVENTS, name, items=CATALOG, weights={"view": 1000, "buy": 5000})
    before, after = (one.recommend_all(10).read_all()["item_id"].to_numpy() for one in (trained, scaled))
    assert (before == after).mean() > 0.97


def test_a_known_user_solved_again_equals_the_cached_answer(trained):
    for user in (1, 50, 200):
        # A score of zero for an item that they already have changes nothing but the path taken.
        own = trained.data.items.to_list(trained.audience(user).histories.items[:1])
        assert_same(trained.recommend(user, history={own[0]: 0, "unknown": 9}), trained.recommend(user))


def test_a_new_event_adds_to_the_raw_history(name):
    rng = np.random.default_rng(0)
    pairs = [(int(user), int(item)) for user, item in rng.integers(0, 80, (1500, 2))]
    old = rng.integers(0, 80, 100).tolist()
    recommender = small(name, pairs + [(999, item) for item in old], scale="minmax")
    updated = recommender.recommend(999, history=[old[0]])
    if name == "user-knn":  # A stranger with this history would have user 999 as a neighbour.
        assert updated != recommender.recommend(999)
    else:
        assert_same(updated, recommender.recommend(history=[*old, old[0]]))


def test_contributions_add_up_to_the_listed_score(trained):
    for entry in trained.recommend(50, 5) + trained.recommend(50, 500)[-1:]:
        found = trained.explain(50, entry.item_id)
        assert (found.source, found.eligible) == (entry.source, True)
        assert sum(reason.contribution for reason in found.reasons) == pytest.approx(
            entry.score, rel=2e-3, abs=2e-4
        )


def test_the_one_eligible_item_comes_back_alone(name):
    pairs = [(1, "a"), (1, "b"), (1, "c"), (2, "a"), (2, "d"), (3, "e")]
    found = small(name, pairs, hide_seen=True).recommend(1, 10, rules={"deny": ["d"]})
    assert [entry.item_id for entry in found] == ["e"]


@pytest.mark.parametrize(
    ("pairs", "scores"),
    [
        ([(1, "a")], None),
        ([(1, "a"), (1, "b")], None),
        ([(1, "a"), (2, "a")], None),
        ([(1, "a"), (1, "b"), (2, "a"), (3, "c")], [1e15, 1.0, 1.0, 1.0]),
        ([(1, "a"), (1, "b"), (2, "a"), (3, "c")], [1.0, -5.0, 1.0, -1.0]),
    ],
)
def test_tiny_or_lopsided_data_gives_finite_lists(name, pairs, scores):
    recommender = small(name, pairs, scores)
    found = recommender.recommend(history=["a"], rules={"hide_seen": False})
    assert len(found) == len({item for _, item in pairs})
    assert np.isfinite([entry.score for entry in found]).all()
    assert "a" not in [entry.item_id for entry in recommender.similar_items("a")]


def test_taste_groups_get_their_own_items_despite_a_hit_that_all_share(name):
    if name in ("popular", "repeat"):
        pytest.skip("does not recommend by taste")
    rng = np.random.default_rng(0)
    pairs = [(user, f"{'xy'[user % 2]}{item}") for user in range(200) for item in rng.choice(40, 10, False)]
    model = tm.SVD(factors=3) if name == "svd" else tm.ALS(factors=4) if name == "als" else name
    recommender = small(model, pairs + [(user, "hit") for user in range(200)])
    for user in range(10):
        assert {entry.item_id[0] for entry in recommender.recommend(user, 5)} == {"xy"[user % 2]}
