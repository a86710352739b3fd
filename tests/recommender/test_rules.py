from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

import tastemaker as tm

RNG = np.random.default_rng(0)
ITEMS = list(range(300))
CATALOG = pa.table(
    {
        "item_id": ITEMS,
        "title": [f"kind{item % 7} thing" for item in ITEMS],
        "categories": [["rare"] if item % 60 == 0 else [f"c{item % 3}", f"d{item % 5}"] for item in ITEMS],
        "price": [float(item) for item in ITEMS],
        "available": [item % 11 != 1 for item in ITEMS],
        "colour": [("red", "blue", None)[item % 3] for item in ITEMS],
    }
)
EVENTS = pa.table(
    {"user_id": RNG.integers(0, 200, 3000), "item_id": (RNG.random(3000) ** 2 * 270).astype(int)}
)
ROWS = CATALOG.to_pylist()


@pytest.fixture(scope="module", params=["als", "user-knn", "popular"])
def recommender(request):
    return tm.train(EVENTS, request.param, items=CATALOG)


def ids(entries):
    return [entry.item_id for entry in entries]


@pytest.mark.parametrize(
    ("rules", "keeps"),
    [
        ({}, lambda row: row["available"]),
        ({"categories": ["rare", "d1"]}, lambda row: {"rare", "d1"} & set(row["categories"])),
        ({"exclude_categories": ["c0"]}, lambda row: "c0" not in row["categories"]),
        ({"where": {"price": {"min": 250, "max": 290.5}}}, lambda row: 250 <= row["price"] <= 290.5),
        (
            {"where": {"colour": "red"}, "deny": [0, "3"]},
            lambda row: row["colour"] == "red" and row["item_id"] > 3,
        ),
        ({"allow": ["5", 299, 1, "unknown"]}, lambda row: row["item_id"] in (5, 299)),
        ({"allow": []}, lambda row: False),
    ],
)
def test_a_filter_gives_the_best_of_what_it_allows_on_every_path(recommender, rules, keeps):
    for ask in (
        lambda n, **options: recommender.recommend(3, n, **options),
        lambda n, **options: recommender.recommend("stranger", n, **options),
        lambda n, **options: recommender.similar_items(2, n, **options),
    ):
        allowed = [entry for entry in ask(1000) if keeps(ROWS[entry.item_id])]
        assert all(ROWS[entry.item_id]["available"] for entry in allowed)
        assert ask(10, rules=rules) == allowed[:10]


def test_the_chain_ends_with_items_that_nobody_has_liked(recommender):
    found = recommender.recommend("stranger", 1000)
    assert len(found) == sum(row["available"] for row in ROWS)
    assert [found[0].source, found[-1].source] == ["popular", "catalog"]


def test_an_item_that_sells_out_leaves_at_once_and_the_list_refills(recommender):
    before = recommender.recommend(3, 11)
    available = recommender.shelf.in_stock.copy()
    available[before[0].item_id] = False
    assert recommender.changed(available=available).recommend(3, 10) == before[1:]
    assert recommender.recommend(3, 11) == before


def test_boosts_multiply_before_the_cut(recommender):
    boosts = [{"categories": ["rare"], "factor": 8}, {"where": {"colour": "red"}, "factor": 0.5}]
    everything = recommender.recommend(3, 1000)

    def boosted(entry):
        row = ROWS[entry.item_id]
        factor = (8 if "rare" in row["categories"] else 1) * (0.5 if row["colour"] == "red" else 1)
        return entry._replace(score=entry.score * factor if entry.score > 0 else entry.score / factor)

    own = [boosted(entry) for entry in everything if entry.source == everything[0].source]
    assert (
        recommender.recommend(3, 8, rules={"boosts": boosts})
        == sorted(own, key=lambda e: (-e.score, e.item_id))[:8]
    )


def test_pins_come_first_unless_another_rule_forbids_them(recommender):
    seen, sold_out, usual = int(recommender.audience(3).histories.items[0]), 12, recommender.recommend(3, 4)
    found = recommender.recommend(
        3, 5, rules={"pins": [299, seen, sold_out, usual[1].item_id, 298], "deny": [298]}
    )
    assert [entry[::2] for entry in found[:2]] == [(299, "pinned"), (usual[1].item_id, "pinned")]
    assert found[2:] == [usual[0], *usual[2:]]


@pytest.mark.parametrize("cap", [1, 2, 5])
def test_the_category_cap_searches_as_deep_as_it_must(recommender, cap):
    lists = recommender.recommend_all(12, rules={"max_per_category": cap}).read_all().to_pandas()
    for user in (0, 3, 77):
        used, expected = Counter(), []
        for entry in recommender.recommend(user, 1000):
            if all(used[name] < cap for name in ROWS[entry.item_id]["categories"]):
                used.update(ROWS[entry.item_id]["categories"])
                expected.append(entry.item_id)
        assert lists[lists.user_id == user].item_id.tolist() == expected[:12]


def test_reranking_keeps_the_models_order(recommender):
    usual = ids(recommender.recommend(3, 30))
    assert ids(recommender.rerank([usual[20], "unknown", usual[2], usual[9]], 3)) == [
        usual[2],
        usual[9],
        usual[20],
    ]


def test_standing_rules_are_stored_and_a_call_cannot_lift_them(tmp_path):
    tm.train(EVENTS, "als", items=CATALOG, rules={"categories": ["c1"]}).save(tmp_path)
    found = tm.load(tmp_path).recommend(3, 50, rules={"categories": ["c0", "d2"]})
    assert found
    assert all(ROWS[item]["categories"] == ["c1", "d2"] for item in ids(found))


@pytest.mark.parametrize("share", [0.05, 0.2])
def test_new_items_get_their_share_of_places(share):
    lists = (
        tm.train(EVENTS, "als", items=CATALOG, rules={"new_item_share": share})
        .recommend_all(10)
        .read_all()
        .to_pandas()
    )
    assert (lists.source == "new").mean() == pytest.approx(share, abs=0.02)
    assert not set(lists[lists.source == "new"].item_id) & set(EVENTS["item_id"].to_pylist())
    assert (lists.groupby("user_id").item_id.nunique() == 10).all()


def test_seen_items_are_hidden_by_action_and_dislikes_always():
    rows = [(1, "bought", "buy"), (1, "viewed", "view"), (1, "disliked", "dislike"), (2, "disliked", "view")]
    events = pa.table(dict(zip(["user_id", "item_id", "action"], zip(*rows, strict=True), strict=True)))
    recommender = tm.train(events, "popular", hide_seen=["buy"])
    assert ids(recommender.recommend(1)) == ["viewed"]
    assert ids(recommender.recommend(1, rules={"hide_seen": False})) == ["bought", "viewed"]
    assert ids(recommender.recommend(1, rules={"hide_seen": True})) == []


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"where": {"color": "red"}}, "Did you mean 'colour'"),
        ({"where": {"price": "cheap"}}, "where.price"),
        ({"denny": [1]}, "Did you mean 'deny'"),
        ({"new_item_share": 0.1}, "train again"),
    ],
)
def test_a_wrong_rule_is_named(recommender, rules, message):
    with pytest.raises(tm.UserError, match=message):
        recommender.recommend(3, rules=rules)
