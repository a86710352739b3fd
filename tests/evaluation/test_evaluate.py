import json
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import tastemaker as tm
from tastemaker.evaluation.results import CAUTION
from tests.evaluation.logs import table, tastes

PAST = table(
    ("ann", "a", 0), ("bob", "a", 0), ("bob", "b", 0), ("cy", "a", 0), ("cy", "b", 0), ("cy", "c", 0)
)
FUTURE = table(("ann", "a", 1), ("ann", "b", 1), ("ann", "fresh", 1), ("bob", "b", 1), ("dee", "a", 1))


def run(folder, *arguments):
    command = [sys.executable, "-m", "tastemaker", "evaluate", *map(str, arguments)]
    return subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")


def test_a_model_that_knows_tastes_beats_the_baseline():
    found = tm.evaluate(tastes(), [tm.ALS(factors=4), "item-knn", tm.ALS(factors=8)])
    assert list(found.models) == ["als", "item-knn", "als #2", "popular"]
    assert [found.settings[label]["factors"] for label in ("als", "als #2")] == [4, 8]
    assert found.models["item-knn"]["ndcg"].verdict == "better"
    assert found.models["item-knn"]["coverage"].value > found.models["popular"]["coverage"].value
    assert set(found.actions) == {"view", "buy"}
    assert CAUTION in str(found)


def test_repeats_and_new_users_are_reported_apart():
    found = tm.evaluate(PAST, "popular", test=FUTURE, k=2, hide_seen=False)
    assert list(found.models) == ["repeat", "popular"]
    groups = {
        name: (g.users, g.pairs, g.models["popular"]["recall"].value) for name, g in found.groups.items()
    }
    assert groups == {
        "first-time": (2, 3, 0.75),
        "repeat": (2, 2, 1),
        "known users": (2, 4, pytest.approx(5 / 6)),
        "new users": (1, 1, 1),
    }
    assert found.counts["unknown_item_pairs"] == 1


def test_hidden_repeats_are_accounted_for():
    found = tm.evaluate(PAST, "popular", test=FUTURE, k=2)
    assert (found.users, found.pairs) == (2, 3)
    assert (found.counts["hidden_pairs"], found.counts["users_with_only_hidden_pairs"]) == (2, 1)
    with pytest.raises(tm.UserError, match="hide_seen=false"):
        tm.evaluate(PAST, "popular", test=PAST)


def test_variety_by_hand():
    found = tm.evaluate(PAST, "popular", test=table(("dee", "c", 1)), k=2).models["popular"]
    a, b, c = np.array([4, 3, 2]) / 4
    assert found["coverage"].value == 2 / 3
    assert found["novelty"].value == pytest.approx(-np.log2([a, b]).mean())
    assert found["popularity_bias"].value == pytest.approx((a + b) / 2 / c)
    assert found["ndcg"].interval is None


def test_rules_apply_as_when_serving():
    found = tm.evaluate(PAST, "popular", test=table(("dee", "a", 1)), rules={"deny": ["a"]})
    assert found.models["popular"]["hit"].value == 0


def test_windows_are_pooled_and_shown_apart():
    found = tm.evaluate(tastes(), "item-knn", settings={"evaluation.windows": 3, "evaluation.test_days": 1})
    users = [window.users for window in found.windows.values()]
    values = [window.models["item-knn"]["ndcg"].value for window in found.windows.values()]
    assert len(users) == 3
    assert found.models["item-knn"]["ndcg"].value == pytest.approx(np.average(values, weights=users))


def test_a_sample_of_users_is_announced():
    found = tm.evaluate(tastes(), "popular", settings={"evaluation.max_users": 50})
    assert found.users <= found.counts["sampled_users"] == 50 < found.counts["test_users"]
    assert "sample of 50" in str(found)


def test_dropped_test_rows_are_counted():
    log = pa.concat_tables([PAST, FUTURE, table(("ann", "c", 1), (None, "c", 1))])
    assert "Kept 6 of 7 test rows (no user: 1)." in tm.evaluate(log, "popular").notes


def test_click_rates_can_order_clicks_where_popularity_cannot():
    past = [(user, "pushed", 0, "impression") for user in range(100)]
    past += [(user, "pushed", 0, "click") for user in range(20)]
    past += [(user, "gem", 0, action) for user in range(20, 30) for action in ("impression", "click")]
    past += [(user, "dud", 0, "impression") for user in range(100)]
    future = [(user, item, 1, "impression") for user in (200, 201) for item in ("pushed", "gem", "dud")]
    future += [(200, "gem", 1, "click"), (201, "gem", 1, "click"), (202, "dud", 1, "impression")]
    order = tm.evaluate(table(*past), "item-knn", test=table(*future)).click_order
    assert order.users == 2
    assert {name: m["auc"].value for name, m in order.models.items()} == {
        "item-knn": 0.5,
        "popular": 0.5,
        "item CTR": 1,
    }


def test_a_personal_model_orders_clicks_by_taste():
    shown = [(user, (user + other) % 4 * 25, 30, "impression") for user in range(200) for other in (0, 1)]
    clicked = [(user, user % 4 * 25, 30, "click") for user in range(200)]
    order = tm.evaluate(tastes(), "item-knn", test=table(*shown, *clicked), hide_seen=False).click_order
    assert order.models["item-knn"]["auc"].value == 1
    assert order.models["popular"]["auc"].value < 0.8


def test_exported_lists_score_as_the_model_that_made_them(tmp_path):
    past, future = tastes(events=2000), tastes(seed=1, events=1000)
    pq.write_table(tm.train(past, "item-knn").recommend_all(15).read_all(), tmp_path / "lists.parquet")
    found = tm.evaluate(
        past, ["item-knn"], test=future, settings={"evaluation.lists": tmp_path / "lists.parquet"}
    )
    assert found.models["your lists"] == found.models["item-knn"]


def test_strange_items_keep_their_place_and_users_without_a_list_miss(tmp_path):
    (lists := tmp_path / "lists.csv").write_text("user,item,score\nann,b,1\nann,unheard-of,2\nann,b,0.5\n")
    found = tm.evaluate(PAST, test=FUTURE, settings={"evaluation.lists": lists})
    assert list(found.models) == ["your lists", "popular"]
    assert found.models["your lists"]["mrr"].value == 0.25
    assert found.models["your lists"]["precision"].value == 0.05
    assert found.counts["users_without_list"] == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("user,item\nann,b\n", "'rank' or 'score'"),
        ("user,item,rank\nann,b,\nann,c,1\n", "1 rows without"),
        ("user,item,rank\nzed,b,1\n", "Are its ids"),
        ("who,item,rank\nann,b,1\n", "user_id"),
    ],
)
def test_unusable_lists_are_refused(tmp_path, text, message):
    (lists := tmp_path / "lists.csv").write_text(text)
    with pytest.raises(tm.UserError, match=message):
        tm.evaluate(PAST, test=FUTURE, settings={"evaluation.lists": lists})


def test_integer_ids_meet_their_text_in_the_test_file():
    past = table((7, 1, 0), (8, 1, 0), (8, 2, 0))
    found = tm.evaluate(past, "popular", test=table(("7", "2", 1), ("007", "2", 1)), k=1)
    assert found.groups["known users"].models["popular"]["hit"].value == 1
    assert found.groups["new users"].models["popular"]["hit"].value == 0


def test_the_command_prints_narrow_tables_or_json(tmp_path):
    log = tastes().drop_columns("action")
    pyarrow.csv.write_csv(
        log.append_column("action", pa.array([f"action {n % 8}" for n in range(6000)])), tmp_path / "log.csv"
    )
    arguments = ["log.csv", "--model", "als,item-knn", "--set", "model.factors=4", "--days", 2, "-k", 5]
    text, body = run(tmp_path, *arguments).stdout, json.loads(run(tmp_path, *arguments, "--json").stdout)
    assert max(map(len, text.splitlines())) <= 100
    assert f"{body['models']['als']['ndcg']['value']:.4f}" in text
    assert "action 7" in text
    assert (body["k"], body["settings"]["als"]["factors"]) == (5, 4)

    misspelt = run(tmp_path, "log.csv", "--model", "als", "--model", "item-kn")
    assert (misspelt.returncode, "Did you mean 'item-knn'" in misspelt.stderr) == (2, True)


def test_the_published_popular_row_of_gowalla(real_data):
    folder = real_data / "gowalla"
    found = tm.evaluate(folder / "train.parquet", "popular", test=folder / "test.parquet", k=20)
    assert [round(found.models["popular"][name].value, 4) for name in ("recall", "ndcg")] == [0.0416, 0.0317]
