import json

import duckdb
import redis

from tastemaker.experiments.phases import read_phases
from tastemaker.jobs.rollback import roll_back
from tests.server.harness import Shop, eventually, ids

EXPERIMENT = """
[publish]
to = "{url}"
n = 10
[experiment]
name = "home"
control = "main"
arms.main.share = {main}
arms.popular = {{ share = {popular}, settings.model.name = "popular" }}
"""


def test_the_server_and_published_lists_honour_the_same_arms(tmp_path, redis_url):
    shop = Shop.create(tmp_path, EXPERIMENT.format(url=redis_url, main=0.7, popular=0.3))
    shop.train()
    with shop.serving() as api, redis.Redis.from_url(redis_url) as published:

        def check():
            phase, served = read_phases(shop.model)[-1], set()
            for user in range(40):
                body, arm = api.answer(user), phase.assignment.arm(user)
                assert body["arm"] == arm
                assert body["items"][0]["source"] == {"main": "als", "popular": "popular"}[arm]
                assert ids({"items": as_items(published.get(f"tastemaker:user:{user}"))}) == ids(body)
                served.add((str(user), arm, phase.label, body["request_id"]))
            return served

        served = check()
        exposures = f"SELECT user_id, arm, phase, request_id FROM '{shop.model}/events/day=*/*.parquet'"
        eventually(
            lambda: (
                any(shop.model.glob("events/day=*/*.parquet"))
                and set(duckdb.sql(exposures).fetchall()) == served
            )
        )

        retrained = shop.train()
        assert retrained["rows"]["read"] == 400 * 12  # Exposures are nothing to learn from.
        api.await_version(retrained["model_version"])
        assert len(read_phases(shop.model)) == 1

        shop.configure(EXPERIMENT.format(url=redis_url, main=0.4, popular=0.6))
        api.await_version(shop.train()["model_version"])
        assert {phase for _, _, phase, _ in check()} == {"home/2"}

        api.await_version(roll_back(shop.settings())["model_version"])
        assert (shop.model / "arms/popular/current").read_text().strip() == retrained["arms"]["popular"]
        check()

        api.put("/v1/items/7", json={"available": False}).raise_for_status()
        api.delete("/v1/users/3").raise_for_status()
        for _ in range(2):
            assert published.smembers("tastemaker:unavailable") == {b"7"}
            assert not published.exists("tastemaker:user:3")
            roll_back(shop.settings(), retrained["model_version"])


def as_items(stored):
    return [entry if isinstance(entry, dict) else {"item_id": entry} for entry in json.loads(stored)]
