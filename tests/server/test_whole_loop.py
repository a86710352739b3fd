"""From a beacon to a traffic decision, with every real part and only the commands that a user would type."""

import json
import subprocess
import sys
from collections import Counter
from contextlib import chdir
from datetime import UTC, datetime, timedelta

import httpx
import numpy as np
import pyarrow.parquet as pq
import pytest
import redis

from tastemaker.data.simulate.logs import live_events
from tastemaker.data.simulate.world import World
from tastemaker.eventlog.log import EventLog
from tastemaker.experiments.phases import read_phases
from tests import collectors, servers
from tests.server.harness import Shop, eventually, ids, published_ids

WORLD = World(users=400, items=240)
EXPERIMENT = """
[experiment]
name = "loop"
control = "popular"
arms.als.share = 0.5
arms.popular = { share = 0.5, settings.model.name = "popular" }
"""


def tastemaker(*arguments):
    done = subprocess.run([sys.executable, "-m", "tastemaker", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout) if "--json" in arguments else done.stdout


@pytest.fixture
def collect(tmp_path):
    """Sends events to nginx, and returns once `tastemaker ingest` has put them in the log."""
    (edge := tmp_path / "edge").mkdir()
    with (
        chdir(tmp_path),
        collectors.kafka() as kafka,
        collectors.nginx(edge) as nginx,
        collectors.rsyslog(edge, kafka),
        httpx.Client(trust_env=False) as app,
    ):
        ingest = ["ingest", "model", "--brokers", kafka.brokers, "--topic", kafka.topic]
        with servers.running([sys.executable, "-m", "tastemaker", *ingest], lambda: None):

            def collect(events):
                expected = logged(tmp_path) + len(events)
                for start in range(0, len(events), 200):
                    assert app.post(nginx.url, json=events[start : start + 200]).status_code == 204
                eventually(lambda: logged(tmp_path) == expected, 60)

            yield collect


def logged(folder):
    with EventLog(folder / "model" / "events").snapshot() as snapshot:
        actions = (pq.read_table(file, columns=["action"])["action"].to_pylist() for file in snapshot.files)
        return sum(len(some) - some.count("exposure") for some in actions)


def last_week():
    yesterday = datetime.now(UTC).date() - timedelta(1)
    events = live_events(WORLD, 16_000, days=7, last_day=yesterday, impressions=False).read_all().to_pylist()
    return [event | {"timestamp": event["timestamp"].isoformat()} for event in events]


def reactions(lists):
    rng = np.random.default_rng(0)
    for user, items in lists.items():
        for item, liking in zip(items, WORLD.liking(user, items), strict=True):
            pair = {"user_id": user, "item_id": item}
            yield pair | {"action": "impression"}
            if rng.random() < liking:
                yield pair | {"action": "click"}
                yield pair | {"action": "watch", "watch_seconds": int(rng.integers(10, 200))}
                yield pair | {"action": "tip", "tip": int(rng.integers(1, 4))}


def check_report(phase, arms, events):
    """Against plain counting."""
    report = tastemaker("experiment", "report", "model", "--json")
    assert report["phase"] == phase
    assert report["users"] == Counter(arms.values())
    assert report["sample_ratio"]["passed"]
    for arm, results in report["arms"].items():
        own = [event for event in events if arms[event["user_id"]] == arm]
        actions = Counter(event["action"] for event in own)
        watched, tipped = (sum(event.get(field, 0) for event in own) for field in ("watch_seconds", "tip"))
        assert results["ctr"]["value"] == pytest.approx(actions["click"] / actions["impression"])
        assert results["atu"]["value"] == pytest.approx(watched / actions["click"])
        assert results["arpu"]["value"] == pytest.approx(tipped / report["users"][arm])
    return report["verdict"]


def test_beacons_become_a_model_and_then_a_verdict(tmp_path, collect, redis_url):
    tastemaker("init", "live")
    app, preset, history = Shop(tmp_path), (tmp_path / "tastemaker.toml").read_text(), last_week()
    preset = preset.replace('path = "events"', 'path = "model/events"')
    app.config.write_text(preset + EXPERIMENT)
    collect(history)
    assert tastemaker("train", "--json")["rows"]["read"] == len(history)

    with app.serving() as api:
        answers = {user: api.answer(user) for user in range(1, 301)}
    events = list(reactions({user: ids(answer) for user, answer in answers.items()}))
    unexposed = {"user_id": 400, "item_id": 1, "action": "click"}
    collect([*events, unexposed])
    verdict = check_report("loop/1", {user: answer["arm"] for user, answer in answers.items()}, events)
    assert verdict["winner"] == "als"

    # The winner's share rises, and this time the app reads its lists from Redis.
    app.config.write_text(preset + EXPERIMENT.replace("0.5\n", "0.7\n").replace("0.5,", "0.3,"))
    assert tastemaker("train", "--json")["rows"]["read"] == len(history) + len(events) + 1
    tastemaker("publish", "model", "--to", redis_url, "-n", "10")
    assignment = read_phases(app.model)[-1].assignment
    arms = {user: assignment.arm(user) for user in answers}
    assert all(arms[user] == "als" for user, answer in answers.items() if answer["arm"] == "als")
    with redis.Redis.from_url(redis_url) as published:
        events = list(reactions({user: published_ids(published, user) for user in arms}))
    collect(events)
    assert check_report("loop/2", arms, events)["winner"] == "als"
