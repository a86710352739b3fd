import json
import re
import tomllib
from pathlib import Path

import duckdb
import pytest
from typer.testing import CliRunner

from tastemaker.cli.experiment import app
from tastemaker.data.simulate.logs import live_events
from tastemaker.data.simulate.world import World
from tastemaker.errors import UserError
from tastemaker.experiments.phases import enter_phase
from tastemaker.experiments.settings import Experiment

MANUAL = (Path(__file__).parents[2] / "docs/experiments.md").read_text(encoding="utf-8")
ELSEWHERE = ["report", "log.csv", "--arm", "arm", "--control", "old"]


@pytest.fixture(autouse=True)
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    events = duckdb.connect().from_arrow(live_events(World(), 30_000, days=3).read_all())
    events.select("*, if(user_id % 2, 'new', 'old') AS arm").to_csv("log.csv")
    return events


def run(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


def test_json_holds_each_metric_by_arm(log):
    arms = json.loads(run(*ELSEWHERE, "--json"))["arms"]
    sums = "count_if(action = 'click') / count_if(action = 'impression'), sum(tip) / count(DISTINCT user_id)"
    assert (arms["new"]["ctr"]["value"], arms["new"]["arpu"]["value"]) == log.filter("user_id % 2").aggregate(
        sums
    ).fetchall()[0]
    assert list(arms) == ["old", "new"] and list(arms["new"]) == ["ctr", "atu", "arpu"]
    low, high = arms["new"]["ctr"]["lift_interval"]
    narrow_low, narrow_high = json.loads(run(*ELSEWHERE, "--once", "--json"))["arms"]["new"]["ctr"][
        "lift_interval"
    ]
    assert low < narrow_low < narrow_high < high


def test_text_ends_with_the_verdict():
    text = run(
        *ELSEWHERE, "--shares", "old=50,new=50", "--metric", "rooms=action = 'click'", "--primary", "rooms"
    )
    assert "2026-01-15" in text and "Sample ratio: as planned" in text
    assert "Too early for new: rooms" in text and text.endswith("Suggested split: old 50%, new 50%.\n")
    assert "No verdict" in run(*ELSEWHERE, "--shares", "old=90,new=10")


def test_the_training_source_does_not_describe_the_log():
    Path("tastemaker.toml").write_text('[source]\npath = "other.csv"\nuser = "customer"\n')
    assert json.loads(run(*ELSEWHERE, "--json"))["rows_counted"] == 30_000


def test_the_manuals_settings_run():
    toml = "\n".join(re.findall(r"```toml\n(.*?)```", MANUAL, re.DOTALL))
    Path("tastemaker.toml").write_text(toml)
    enter_phase(Path("model"), Experiment.parse(tomllib.loads(toml)["experiment"]))
    report = json.loads(run("report", "--json"))
    assert (report["phase"], report["verdict"]["outcome"]) == ("homepage/1", "too early")
    assert "Too early" in run("report", "model", "--phase", "1")


def test_plans_come_from_a_log_or_a_rate():
    even, uneven = (
        json.loads(run("plan", "log.csv", "--shares", split, "--json")) for split in ("a=1,b=1", "a=9,b=1")
    )
    assert even["metric"] == "ctr" and even["days"] < uneven["days"]
    assert "users and 8 day(s)" in run(
        "plan", "--rate", "0.1", "--users-per-day", "4000", "--lift", "0.1", "--once"
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["report"], "--arm COLUMN"),
        (ELSEWHERE[:4], "--control NAME"),
        ([*ELSEWHERE, "--shares", "90,10"], "old=90,new=10"),
        ([*ELSEWHERE, "--primary", "arpo"], "Did you mean 'arpu'"),
        (["plan"], "either a LOG"),
        (["plan", "--rate", "5", "--users-per-day", "10"], "between 0 and 1"),
        (["plan", "log.csv", "--lift", "0"], "not 0"),
    ],
)
def test_mistakes_name_the_fix(arguments, message):
    with pytest.raises(UserError, match=message):
        run(*arguments)
