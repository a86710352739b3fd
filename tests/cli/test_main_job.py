import json
import subprocess
import sys
import tomllib

import pandas as pd
import pytest

import tastemaker as tm

EVENTS = "user_id,product_id,action\n1,a,view\n1,b,buy\n2,a,view\n2,c,view\n3,c,buy\n3,d,search\n,a,view\n"


@pytest.fixture
def trained(run, tmp_path):
    (tmp_path / "events.csv").write_text(EVENTS)
    (tmp_path / "items.csv").write_text(
        "id,title,category\na,Apple,fruit\nb,[bold]Bread\x1b[2J,bakery\nc,Cherry,fruit\nd,Date,fruit\n"
    )
    return run("train", "events.csv", "--items", "items.csv", "--model", "item-knn", "--out", "model")


def test_the_demo_trains_and_lists_and_can_be_run_again(run):
    run("demo")
    output = run("demo").stdout
    assert "simulated" in output
    assert "For user" in output
    assert "0% of their places changed" in output


def test_train_counts_rows_and_recommend_answers_in_every_form(run, trained, tmp_path):
    assert "Read 7 rows, kept 5, dropped 2." in trained.stdout
    table = run("recommend", "model", "--user", "2").stdout
    assert r"[bold]Bread\x1b[2J" in table
    body = json.loads(run("recommend", "model", "--user", "1", "--json").stdout)
    assert [(entry["item_id"], entry["source"]) for entry in body["items"]] == [
        ("c", "item-knn"),
        ("d", "catalog"),
    ]
    assert set(body) == {"items", "request_id", "arm", "model_version"}
    expected = tm.load(tmp_path / "model").recommend_all(2).read_all().to_pandas().astype({"source": str})
    for name, read in (("a.parquet", pd.read_parquet), ("a.csv", pd.read_csv)):
        run("recommend", "model", "--all", "-n", "2", "--to", name)
        pd.testing.assert_frame_equal(
            read(tmp_path / name).astype({"source": str}), expected, check_dtype=False
        )
    run("recommend", "model", "--user", "1", "--to", "one.csv")
    assert pd.read_csv(tmp_path / "one.csv").item_id.tolist() == ["c", "d"]


def test_strangers_histories_rules_similar_and_explain(run, trained):
    def ids(*arguments):
        return [entry["item_id"] for entry in json.loads(run(*arguments, "--json").stdout)["items"]]

    assert ids("recommend", "model", "--user", "nobody") == ["a", "c", "b", "d"]
    assert ids(
        "recommend", "model", "--history", "b", "--category", "fruit", "--set", 'rules.pins=["d"]'
    ) == ["d", "a", "c"]
    assert ids("similar", "model", "--item", "b", "-n", "1") == ["a"]
    assert json.loads(run("similar", "model", "--user", "3", "--json").stdout)["users"][0]["user_id"] == "2"
    assert "Apple" in run("explain", "model", "--user", "1", "--item", "c").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "missing.csv"], "missing.csv"),
        (["train", "events.csv", "--model", "asl"], "Did you mean 'als'"),
        (["train", "events.csv", "--model", "als", "--set", "model.factor=8"], "Did you mean 'factors'"),
        (["train", "events.csv", "--set", "model.factors=8"], "--model als"),
        (["train", "events.csv", "--set", "scorring.score=1"], "Did you mean 'scoring'"),
        (["train", "events.csv", "--memory", "lots"], "resources.memory"),
        (["train", "events.csv", "--out", "events.csv"], "events.csv"),
        (["recommend", "nowhere", "--user", "1"], "no model in nowhere"),
        (["recommend", "model"], "--user ID"),
    ],
)
def test_a_mistake_exits_with_2_and_names_the_fix(run, tmp_path, arguments, message):
    (tmp_path / "events.csv").write_text(EVENTS)
    assert message in run(*arguments, code=2).stderr


@pytest.mark.parametrize("preset", ["shop", "live"])
def test_init_writes_valid_settings_and_overwrites_nothing(run, tmp_path, preset):
    from tastemaker.settings import load_settings

    run("init", preset)
    config = tmp_path / "tastemaker.toml"
    assert load_settings(config).model == tomllib.loads(config.read_text())["model"]
    assert "already exists" in run("init", preset, code=2).stderr


@pytest.mark.parametrize("arguments", [["--help"], ["status", "model"]])
def test_help_and_status_load_no_compiler(trained, tmp_path, arguments):
    command = [sys.executable, "-X", "importtime", "-m", "tastemaker", *arguments]
    imports = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    assert "typer" in imports
    assert "numba" not in imports
