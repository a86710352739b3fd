from contextlib import closing
from dataclasses import replace

import duckdb
import psycopg
import redis

from tastemaker.experiments.phases import read_phases
from tastemaker.jobs.erase import erase_users
from tastemaker.jobs.release import release
from tastemaker.jobs.rollback import roll_back
from tastemaker.jobs.shared_state import state_of
from tastemaker.publish.places import Places
from tests import servers
from tests.server.harness import Shop, eventually, ids, published_ids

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
                assert published_ids(published, user) == ids(body)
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


def test_changes_that_slip_in_just_before_a_publish_are_not_overwritten(tmp_path, redis_url, monkeypatch):
    shop = Shop.create(tmp_path, EXPERIMENT.format(url=redis_url, main=0.5, popular=0.5))
    shop.train()
    settings, publish = shop.settings(), Places.publish

    def publish_late(places, publication, erased):
        lists = publication.users.read_all().to_reader()
        with closing(state_of(settings)) as state:
            erase_users(settings, state, ["3"])
            state.update_items({"7": {"available": False}, "8": {"available": True}})
        return publish(places, replace(publication, users=lists), erased)

    with closing(state_of(settings)) as state:
        state.update_items({"8": {"available": False}})
    monkeypatch.setattr(Places, "publish", publish_late)
    release(settings)
    with redis.Redis.from_url(redis_url) as published:
        assert published.exists("tastemaker:user:4") and not published.exists("tastemaker:user:3")
        assert published.smembers("tastemaker:unavailable") == {b"7"}


def test_passwords_reach_no_file_or_page_and_a_new_one_starts_no_phase(tmp_path, postgres_url):
    with psycopg.connect(postgres_url) as database:
        database.execute(
            "CREATE TABLE events AS SELECT n / 9 AS user_id, n * n % 53 AS item_id, 'view' AS action, "
            "1 AS quantity FROM generate_series(1, 900) n"
        )
    with servers.redis("--requirepass", "hush-redis") as url:
        url, shop = url.replace("//", "//:hush-redis@"), Shop.create(tmp_path)
        for password in ("hush-old", "hush-new"):
            source = postgres_url.replace("postgres@", f"postgres:{password}@")
            arm = f'settings.source = {{ path = "{source}", table = "events" }}'
            experiment = EXPERIMENT.format(url=url, main=0.5, popular=0.5)
            state = f'[state]\nurl = "{url}"\nrequire_durable = false\n'
            shop.configure(state + experiment.replace('settings.model.name = "popular"', arm))
            summary = shop.train(source__path=source, source__table="events")
        with shop.serving() as api:
            api.post_events(1, [4])
            pages = [
                api.get(path, timeout=120).raise_for_status().text for path in ("/", "/figures", "/metrics")
            ]
    assert len(read_phases(shop.model)) == 1
    assert "hush" not in repr([summary, pages])
    stored = [file for file in shop.model.rglob("*") if file.is_file()]
    assert {"phases.json", "published.json", "manifest.json"} <= {file.name for file in stored}
    assert not [file for file in stored if b"hush" in file.read_bytes()]
