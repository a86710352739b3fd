import json
import tomllib

from pyarrow import parquet

from tastemaker.data.simulate.logs import shop_events
from tastemaker.data.simulate.world import World


def test_the_choice_is_explained_then_reused_until_tune_searches_again(run, tmp_path):
    parquet.write_table(shop_events(World(600, 200), 12_000).read_all(), tmp_path / "events.parquet")
    first = run("train", "events.parquet").stdout
    assert "Chose " in first
    assert "rp3beta" in first
    again = json.loads(run("train", "events.parquet", "--json").stdout)
    assert again["choice"]["reused"]
    assert again["list_change"] == 0

    run("tune", "events.parquet", "--model", "item-knn", "--out", "model")
    assert tomllib.loads((tmp_path / "tuned.toml").read_text())["model"]["name"] == "item-knn"
    assert "Using item-knn" in run("train", "events.parquet").stdout
    assert "Trained item-knn" in run("train", "events.parquet", "--config", "tuned.toml").stdout
    changed = json.loads(run("train", "events.parquet", "--set", "scoring.hide_seen=false", "--json").stdout)
    assert not changed["choice"]["reused"]
