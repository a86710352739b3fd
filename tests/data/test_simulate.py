from datetime import date

import duckdb
import numpy as np
import pytest

from tastemaker.data.simulate.catalogs import products, streamers
from tastemaker.data.simulate.logs import live_events, shop_events, visit_counts, write_days
from tastemaker.data.simulate.world import World
from tastemaker.errors import UserError


@pytest.mark.parametrize("log", [shop_events, live_events])
@pytest.mark.parametrize("size", [0, 1, 140_001])
def test_a_log_has_the_size_asked_for_in_time_order_and_follows_its_seed(log, size):
    events = log(World(), size, days=2).read_all()
    assert events.num_rows == size
    assert (np.diff(events["timestamp"].to_numpy()).astype(int) >= 0).all()
    assert events == log(World(), size, days=2).read_all()
    assert size == 0 or events != log(World(seed=1), size, days=2).read_all()


def test_live_actions_form_a_funnel_and_only_the_right_ones_carry_amounts():
    events = live_events(World(), 50_000).read_all()
    totals = events.group_by("action").aggregate(
        [([], "count_all"), ("watch_seconds", "max"), ("tip", "max")]
    )
    rows = {row["action"]: row for row in totals.to_pylist()}
    counts = [rows[action]["count_all"] for action in ("impression", "click", "watch", "tip")]
    assert counts == sorted(counts, reverse=True)
    assert [action for action in rows if rows[action]["watch_seconds_max"]] == ["watch"]
    assert [action for action in rows if rows[action]["tip_max"]] == ["tip"]
    lean = live_events(World(), 5000, impressions=False).read_all()
    assert set(lean["action"].to_pylist()) == {"watch", "tip"}


def test_partitions_hold_their_own_days(tmp_path):
    write_days(live_events(World(), 9000, days=3, last_day=date(2026, 3, 1)), tmp_path)
    days = duckdb.execute(
        "SELECT day, count(*) FILTER (day = timestamp::DATE) FROM read_parquet(?) GROUP BY 1 ORDER BY 1",
        [f"{tmp_path}/*/*.parquet"],
    ).fetchall()
    assert days == [(date(2026, 2, 27), 3000), (date(2026, 2, 28), 3000), (date(2026, 3, 1), 3000)]


def test_popularity_and_activity_are_skewed_but_no_steeper_than_one_over_rank():
    counts = visit_counts(World(users=20_000, items=10_000), 1_000_000)
    assert counts.sum() == 1_000_000 and counts.dtype == np.float32 and counts.has_canonical_format
    popularity = np.sort(counts.getnnz(axis=0))[::-1]
    slope = np.polyfit(np.log(np.arange(1, 10_001)), np.log(popularity), 1)[0]
    assert -1 < slope < -0.4
    activity = counts.getnnz(axis=1)
    assert activity.min() > 0 and activity.max() > 10 * np.median(activity)


def test_a_quarter_of_visits_ignore_tastes_and_a_few_users_cheat():
    world = World(users=10_000, items=10_000)
    visits = world.visits(400_000, np.random.default_rng(0))
    assert 1 - visits.liked.mean() == pytest.approx(0.25, abs=0.02)
    assert set(visits.users[visits.cheating]) == set(world.cheats)
    assert len(set(visits.items[visits.cheating])) <= len(world.cheats) < 10


def test_liking_matches_how_often_a_user_really_visits():
    world = World(users=20, items=200, groups=10)
    counts = visit_counts(world, 1_000_000).toarray()
    liking = world.liking(np.arange(1, 21)[:, None], np.arange(1, 201))
    chance = liking / (1 - liking) * (10 / 200)
    honest = np.setdiff1d(np.arange(20), world.cheats)
    assert np.abs(chance - counts / counts.sum(axis=1, keepdims=True))[honest].max() < 0.01


@pytest.mark.parametrize("catalog", [products, streamers])
def test_catalogs_name_every_item_and_follow_the_groups(catalog):
    world = World(items=1200, text_ids=True)
    table = catalog(world).to_pydict()
    assert set(shop_events(world, 5000).read_all()["product_id"].to_pylist()) <= set(table["id"])
    assert len(set(table["title"])) == 1200
    assert (
        len(set(zip(table["category"], world.item_groups, strict=True))) == len(set(table["category"])) == 30
    )


def test_text_ids_name_the_same_users_and_items():
    assert (World(text_ids=True).liking("u7", ["i1", "i20"]) == World().liking("7", [1, 20])).all()


def test_more_groups_than_items_are_refused():
    with pytest.raises(UserError, match="taste groups"):
        World(items=3, groups=4)
