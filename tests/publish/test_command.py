import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from typer import Typer
from typer.testing import CliRunner

from tastemaker.cli.publish import publish
from tastemaker.eventlog.log import open_log
from tastemaker.jobs.train import train_recommender
from tastemaker.publish.places import Places
from tastemaker.settings import Settings
from tests.publish.readers import RedisReader


@pytest.fixture
def run():
    app = Typer()
    app.command()(publish)
    return lambda *arguments: CliRunner().invoke(app, ["model", *arguments], catch_exceptions=False).stdout


@pytest.fixture
def recommender(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = random.Random(0)
    events = [{"user": user, "item": item} for user in range(40) for item in rng.sample(range(30), 6)]
    pq.write_table(pa.Table.from_pylist(events), "events.parquet")
    pq.write_table(
        pa.table({"item": range(30), "available": [item != 3 for item in range(30)]}), "items.parquet"
    )
    tables = {"source": {"path": "events.parquet"}, "catalog": {"path": "items.parquet"}}
    trained = train_recommender(Settings.parse(tables | {"model": {"name": "item-knn"}}))
    trained.save("model")
    return trained


def ids(entries):
    return [str(entry.item_id) for entry in entries]


def test_published_lists_are_the_models_own(run, recommender, app, tmp_path):
    run(
        "--to",
        app.url,
        "-n",
        "5",
        "--format",
        app.settings.get("format", "json"),
        "--set",
        "publish.similar=4",
    )

    assert app.users() == {str(user): ids(recommender.recommend(user, 5)) for user in range(40)}
    assert app.similar() == {str(item): ids(recommender.similar_items(item, 4)) for item in range(30)}
    assert app.fallback() == ids(recommender.fallback(5))
    assert app.unavailable() == {"3"}
    Places(tmp_path / "model").erase(["7"])
    assert app.user(7) == []


def test_settings_and_newer_rules_come_from_the_file(run, recommender, redis_url, tmp_path):
    best = recommender.recommend(0, 1)[0].item_id
    (tmp_path / "tastemaker.toml").write_text(
        f"[rules]\ndeny = [{best}]\n[publish]\nto = '{redis_url}'\nn = 5\nkey = 'shop.{{user_id}}'"
    )
    assert json.loads(run("--json"))["published"][0]["lists"] == 40

    lists = RedisReader(redis_url).under("shop.")
    assert all(len(items) == 5 and str(best) not in items for items in lists.values())


def test_a_dry_run_names_the_memory_and_writes_nothing(run, recommender, redis_url, tmp_path):
    assert "kB of memory" in run("--to", redis_url, "--dry-run")
    assert RedisReader(redis_url).client.dbsize() == 0
    assert not (tmp_path / "model" / "published.json").exists()


def test_an_erased_user_is_not_published_again(run, recommender, redis_url, tmp_path):
    open_log(Settings().eventlog, tmp_path / "model").erase(["7"])
    run("--to", redis_url)
    assert set(RedisReader(redis_url).users()) == {str(user) for user in range(40) if user != 7}
