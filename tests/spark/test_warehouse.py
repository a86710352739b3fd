import json
from datetime import date
from pathlib import Path

import pyarrow as pa
import pytest
import redis
from typer.testing import CliRunner

import tastemaker as tm
from tastemaker.cli.app import app
from tastemaker.data.simulate.logs import shop_events, write_days
from tastemaker.data.simulate.world import World


def test_train_goes_from_hive_to_hive_a_folder_and_redis(spark, tmp_path, redis_url, monkeypatch):
    monkeypatch.chdir(tmp_path)
    events = tmp_path / "events"
    write_days(shop_events(World(users=300, items=60), 3000, days=6, last_day=date(2026, 3, 6)), events)
    spark.sql(
        "CREATE TABLE actions (user_id BIGINT, product_id BIGINT, action STRING, timestamp TIMESTAMP) "
        f"PARTITIONED BY (day STRING) STORED AS PARQUET LOCATION '{events}'"
    )
    spark.sql("MSCK REPAIR TABLE actions")
    (events / "day=2026-03-01" / "events.parquet").write_text("Reading this day would fail.")
    spark.sql(
        "CREATE TABLE lists (user_id BIGINT, item_id BIGINT, rank INT, score FLOAT, source STRING) "
        "PARTITIONED BY (day STRING) STORED AS PARQUET"
    )
    spark.sql("INSERT INTO lists VALUES (1, 1, 1, 1, 'old', '2026-03-05'), (1, 1, 1, 1, 'old', '2026-03-06')")
    Path("tastemaker.toml").write_text(f"""
        scoring = {{ window_days = 2, hide_seen = false }}
        model = {{ name = "item-knn" }}
        spark = {{ scores_table = "scores", lists_table = "lists", n = 5 }}
        publish = {{ to = "{redis_url}", n = 5 }}""")

    result = CliRunner().invoke(app, ["train", "hive://default.actions", "--engine", "spark", "--json"])

    assert result.exit_code == 0, result.exception
    summary, saved = json.loads(result.stdout), tm.load("model")
    lists = spark.table("lists").toArrow().to_pylist()
    assert [row["day"] for row in lists if row["source"] == "old"] == ["2026-03-05"]
    written = sorted((row["user_id"], row["rank"], row["item_id"]) for row in lists if row["source"] != "old")
    expected = saved.recommend_all(5).read_all().to_pylist()
    assert written == [(row["user_id"], row["rank"], row["item_id"]) for row in expected]
    assert spark.table("scores").where("day = '2026-03-06'").count() == summary["pairs"]
    assert summary["published"][0]["lists"] == summary["users"]
    user = expected[-1]["user_id"]
    with redis.Redis.from_url(redis_url) as client:
        published = json.loads(client.get(f"tastemaker:user:{user}"))
    assert published == [str(entry.item_id) for entry in saved.recommend(user, 5)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": "ease"}, "one machine only"),
        ({"score": "prise"}, "Did you mean 'price'"),
        ({"user": "note"}, "the limit is 2,048"),
    ],
)
def test_mistakes_are_named_even_when_a_task_finds_them(spark, arguments, message):
    events = pa.table({"user_id": [1], "item_id": [1], "price": [2.0], "note": ["x" * 3000]})
    with pytest.raises(tm.UserError, match=message):
        tm.train(spark.createDataFrame(events), **arguments)
