import tomllib
from importlib.resources import files

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import tastemaker as tm
from benchmarks.spark_cluster import overlap
from tastemaker.data.histories import PAIR_COLUMNS
from tastemaker.data.simulate.catalogs import products
from tastemaker.data.simulate.logs import live_events, shop_events
from tastemaker.data.simulate.world import World
from tastemaker.jobs.train import train_recommender
from tastemaker.settings import Settings

WORLD = World(users=1500, items=200)


def preset(name):
    return tomllib.loads((files("tastemaker") / "presets" / f"{name}.toml").read_text())["scoring"]


def both(spark, events, model, folder, settings=None, **arguments):
    trained = tm.train(spark.createDataFrame(events), model, settings=settings, **arguments)
    trained.save(folder)
    return tm.train(events, model, **arguments), tm.load(folder), trained


def assert_same_data(local, loaded):
    one, other = local.data, loaded.data
    assert (one.users.ids, one.items.ids) == (other.users.ids, other.items.ids)
    assert (one.rows, one.as_of, one.impressions) == (other.rows, other.as_of, other.impressions)
    assert one.catalog == other.catalog
    assert (one.scaling.low, one.scaling.high) == pytest.approx((other.scaling.low, other.scaling.high))
    for name in ("starts", *PAIR_COLUMNS):
        np.testing.assert_array_equal(getattr(one.histories, name), getattr(other.histories, name))


def test_live_preset_gives_the_same_scores_loss_and_lists(spark, tmp_path):
    events = live_events(WORLD, 80_000, days=20).read_all()
    local, loaded, trained = both(spark, events, tm.ALS(factors=12, iterations=5), tmp_path, **preset("live"))
    assert_same_data(local, loaded)
    scores = trained.scores().toArrow()
    np.testing.assert_allclose(scores["score"], local.ranking.everyone.matrix.data, rtol=1e-6)
    assert loaded.model.losses == pytest.approx(local.model.losses, rel=1e-3)
    lists = trained.recommend_all(20).toArrow()
    assert overlap(lists, local.recommend_all(20).read_all()) >= 0.99
    assert overlap(lists, loaded.recommend_all(20).read_all()) == 1


def test_shop_preset_with_text_ids_minimums_and_rules(spark, tmp_path):
    world = World(users=1500, items=200, text_ids=True)
    events = shop_events(world, 12_000).read_all()
    # The first partition's ids all look like numbers, and would sort differently as numbers.
    numeric = pc.greater(events["user_id"], "u2")
    users = pc.if_else(numeric, pc.utf8_slice_codeunits(events["user_id"], 1), events["user_id"])
    rules = {"pins": ["i7"], "deny": ["i1"], "max_per_category": 4}
    arguments = {"items": products(world), "rules": rules, "min_item_users": 15, "min_user_items": 2}
    local, loaded, trained = both(
        spark,
        events.set_column(0, "user_id", users),
        tm.ItemKNN(weighting="bm25", neighbors=5),
        tmp_path,
        **arguments,
        **preset("shop"),
    )
    assert_same_data(local, loaded)
    assert "item has too few users" in loaded.data.rows.dropped
    lists = trained.recommend_all(15).toArrow()
    assert overlap(lists, local.recommend_all(15).read_all()) >= 0.999
    assert set(lists["source"].to_pylist()) >= {"pinned", "item-knn", "popular"}


@pytest.mark.parametrize("implicit", [True, False])
def test_an_item_that_every_user_has_is_solved_from_sums(spark, tmp_path, implicit):
    rng, users = np.random.default_rng(0), 1200
    everyone = np.arange(users) + 2**62
    others = rng.integers(1, 30, 2 * users)
    events = pa.table({"user_id": np.tile(everyone, 3), "item_id": np.r_[np.zeros(users, int), others]})
    model = tm.ALS(factors=3, iterations=2, frequency_scaling=0.5, implicit=implicit)
    local, loaded, _ = both(spark, events, model, tmp_path, {"spark.task_rows": 1100})
    assert_same_data(local, loaded)
    assert loaded.model.losses == pytest.approx(local.model.losses, rel=1e-3)
    scores = [one.model.user_factors @ one.model.item_factors.T for one in (local, loaded)]
    np.testing.assert_allclose(*scores, atol=2e-3)


def test_evaluation_agrees_with_one_machine(spark):
    events, settings = shop_events(WORLD, 9000, days=10).read_all(), {"evaluation.test_days": 2}
    found = tm.evaluate(spark.createDataFrame(events), "popular", settings=settings)
    local = tm.evaluate(events, "popular", settings=settings)
    assert found.users == local.users
    for name, measure in found.models["popular"].items():
        assert measure.value == pytest.approx(local.models["popular"][name].value)


def test_several_sources_with_known_users_and_unreadable_rows(spark, tmp_path):
    from tastemaker.jobs.spark import train_on_spark

    views = {"user_id": [1, 2, 3, None, 10], "item_id": [5, 5, 6, 6, 7], "n": ["1", "2", "3", "4", "x"]}
    buys = {
        "n": [9.0, 9.0, 9.0],
        "product": ["6", "6", "5"],
        "customer": ["10", "10", "2"],
        "event_id": [1, 1, 2],
    }
    for name, columns in {"views": views, "buys": buys, "users": {"id": [1, 2, 10]}}.items():
        pq.write_table(pa.table(columns), tmp_path / f"{name}.parquet")
    sources = [
        {"path": tmp_path / "views.parquet", "known_users": tmp_path / "users.parquet"},
        {"path": tmp_path / "buys.parquet", "user": 3, "item": 2},
    ]
    settings = Settings.parse({"source": sources, "scoring": {"score": "n"}, "model": {"name": "popular"}})
    on_spark = train_on_spark(settings).on_disk(tmp_path)
    assert_same_data(train_recommender(settings), on_spark)
    assert len(on_spark.data.rows.dropped) == 4
