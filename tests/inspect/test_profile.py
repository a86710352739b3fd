import sqlite3
from contextlib import closing

import pytest

from tastemaker.errors import UserError

DAY, START = 86_400, 1_767_225_600  # 2026-01-01
WEIGHTS = ["--set", "scoring.weights.view=1", "--set", "scoring.weights.buy=3"]


@pytest.fixture
def shop(log):
    rows = [
        ("ann", "hat", "view", START, "s3cret"),
        ("ann", "hat", "view", START + 60, ""),
        ("ann", "hat", "buy", START + 2 * DAY, ""),
        ("ann", "mug", "buy", START + 2 * DAY, ""),
        ("bob", "mug", "view", START + DAY, ""),
        ("bob", "pen", "search", START + DAY, ""),
        ("", "pen", "view", START, ""),
    ]
    return log("customer sku event ts password", rows)


def test_a_worked_example(report, shop):
    found = report(shop, *WEIGHTS)

    used = {row["column"]: row["used_as"] for row in found["columns"]}
    assert used == {"customer": "user", "sku": "item", "event": "action", "ts": "time", "password": None}
    assert "s3cret" not in str(found)
    assert (found["rows"]["read"], found["rows"]["kept"]) == (7, 5)
    assert (found["dates"]["first"], found["dates"]["last"]) == (
        "2026-01-01T00:00:00Z",
        "2026-01-03T00:00:00Z",
    )
    assert [found["sparsity"][name] for name in ("users", "items", "pairs", "density")] == [2, 2, 3, 0.75]
    assert found["repeats"] == {"rate": pytest.approx(2 / 5), "on_a_later_day": pytest.approx(1 / 5)}
    assert found["active_users"][0] == {"user_id": "ann", "events": 4, "items": 2}
    assert [(row["item_id"], row["events"], row["users"]) for row in found["active_items"]] == [
        ("hat", 3, 1),
        ("mug", 2, 2),
    ]
    assert [(row["item_id"], row["reach"]) for row in found["reach"]] == [("mug", 3 / 8 + 1), ("hat", 5 / 8)]


def test_fifty_views_a_purchase_suggest_fifty_and_train_accepts_it(run, report, log, tmp_path):
    mix = {"impression": 900, "view": 200, "cart": 20, "buy": 4, "return": 2}
    events = log(
        "user item action", [(n % 7, n, action) for action, count in mix.items() for n in range(count)]
    )

    suggested = {row["action"]: row["suggested_weight"] for row in report(events)["actions"]}
    assert suggested == {"impression": 0, "view": 1, "cart": 10, "buy": 50, "return": -100}

    (line,) = (line for line in run(events).stdout.splitlines() if "weights =" in line)
    (tmp_path / "tastemaker.toml").write_text(f"[scoring]\n{line}")
    assert [row["mean_score"] for row in report(events)["actions"]] == [None, 1, 10, 50, -100]


def test_one_users_preferences(report, shop, log):
    catalog = log(
        "sku title category", [("hat", "Sun hat", "wear"), ("mug", "Mug", "home|gift")], "items.csv"
    )
    ann = report(shop, "--items", catalog, "--user", "ann", *WEIGHTS)["user"]

    assert [(row["title"], row["score"], row["events"]) for row in ann["items"]] == [
        ("Sun hat", 5, 3),
        ("Mug", 3, 1),
    ]
    assert {row["category"]: row["share"] for row in ann["categories"]} == {
        "wear": 5 / 8,
        "gift": 3 / 16,
        "home": 3 / 16,
    }


@pytest.mark.parametrize(
    ("header", "flags", "users", "shown"),
    [
        ("user item shop", "--user shop", 1, None),
        ("user item shop", "--user 1", 2, "1"),
        ("user item shop", "--user-id shop", 2, "shop"),
        ("user item shop", "--user shop --user-column user", 2, "shop"),
        ("user item shop", "--user shop --user-id 9", 1, "9"),
        ("user item shop", "--user-column 3", 1, None),
        ("who item shop", "--user 1", 2, None),
        (None, "--user 1 --item 2", 2, None),
        (None, "--user 1 --set source.user=1 --set source.item=2", 2, "1"),
    ],
)
def test_user_is_a_column_or_an_id(report, log, header, flags, users, shown):
    found = report(log(header, [(1, 5, 9), ("shop", 6, 9)]), *flags.split())
    assert (found["sparsity"]["users"], found["user"] and found["user"]["user_id"]) == (users, shown)


def test_the_meaning_of_user_is_always_said(run, shop):
    assert "taken as a user's id" in run(shop, "--user", "ann").stderr
    assert "taken as a column" in run(shop, "--user", "customer").stderr
    with pytest.raises(UserError, match=r"'custmer'.*--user-column one of: customer"):
        run(shop, "--user", "custmer")


def test_ids_cannot_drive_the_terminal(run, log):
    output = run(log("user item", [("a", "\x1b[2J[red]{x}")]), "--user-id", "a").stdout
    assert "\x1b" not in output
    assert r"\x1b[2J[red]{x}" in output


def test_a_database_table(report, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        database.executescript("""
            CREATE TABLE user_actions (user_id INTEGER, product_id INTEGER, action TEXT);
            INSERT INTO user_actions VALUES (1, 5, 'view'), (1, 5, 'buy'), (2, 6, 'view');""")
    found = report("sqlite:///shop.db", "--set", "source.table=user_actions", "--user", "1", *WEIGHTS)
    assert [(row["item_id"], row["score"]) for row in found["user"]["items"]] == [("5", 4)]
