import json
import random
import subprocess
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
import redis

from tastemaker.errors import UserError
from tastemaker.publish.redis import commands, ledger
from tastemaker.publish.settings import PublishSettings
from tastemaker.publish.text import concat
from tests import servers
from tests.publish.lists import INTEGERS, TEXTS, destination, publication
from tests.publish.readers import RedisReader, as_text, unserialize

FORMATS = ["json", "zset", "php"]
LARAVEL = "laravel_cache:rs.user_recommender_products."


def used_memory(client):
    memory = client.info("memory")
    return memory["used_memory"] - memory["mem_clients_normal"]


def test_encoded_lists_decode_to_their_ids():
    rng = random.Random(0)
    numbers = [sign * (10**power + step) for power in range(19) for step in (-1, 0) for sign in (1, -1)]
    texts = [
        "".join(rng.choices('a"\\\x00\x1f\n;}:é主🎧', k=rng.choice([0, 1, 3, 6, 9, 120]))) for _ in range(80)
    ]
    for ids, kind in ((numbers, pa.int64()), (texts, pa.large_string())):
        items, expected = pa.array(ids, kind).slice(3), list(map(str, ids[3:]))
        bounds = np.array([0, *sorted(rng.sample(range(1, len(items)), 5)), len(items)])
        lists = [expected[start:stop] for start, stop in pairwise(bounds)]
        assert [json.loads(v) for v in concat(*commands.values(items, bounds, "json")).to_pylist()] == lists
        assert [
            unserialize(v.encode()) for v in concat(*commands.values(items, bounds, "php")).to_pylist()
        ] == lists


@pytest.mark.parametrize("lists", [INTEGERS, TEXTS])
def test_php_reads_the_shop_keys(redis_server, redis_url, lists):
    php = servers.program("php", "php-cli")
    if subprocess.run([php, "-r", "exit(class_exists('Redis') ? 0 : 1);"]).returncode:
        servers.missing("PHP lacks its Redis extension; install php-redis to run this test")
    destination(f"{redis_server}/1", format="php", key=LARAVEL + "{user_id}").publish(publication(lists))

    script = """[, $port, $keys] = $argv;
        $redis = new Redis(); $redis->connect('127.0.0.1', (int) $port); $redis->select(1);
        echo json_encode(array_map('unserialize', $redis->mGet(json_decode($keys))));"""
    arguments = [redis_server.rpartition(":")[2], json.dumps([f"{LARAVEL}{user}" for user in lists])]
    output = subprocess.run([php, "-r", script, *arguments], capture_output=True, check=True).stdout
    assert json.loads(output) == list(lists.values())


@pytest.mark.parametrize("format", FORMATS)
def test_thirty_publishes_level_off_and_spare_other_keys(redis_url, format):
    app = RedisReader(redis_url, format)
    foreign = {"recs:settings": "mine", "recs:999999": "mine too", "session:1": "x"}
    app.client.mset(foreign)
    sizes = []
    for night in range(30):
        users = {user: [1000 + night, 2000] for user in range(1000 + night * 50, 1300 + night * 50)}
        place = destination(redis_url, format=format, key="recs:{user_id}")
        tally, *_ = place.publish(publication(users, per_batch=100))
        assert tally.removed == (50 if night else 0)
        (book,) = app.client.keys("tastemaker:ledger:*")
        sizes.append((app.client.dbsize(), app.client.llen(book)))

    assert len(set(sizes)) == 1
    assert set(app.client.keys("recs:*")) == {f"recs:{user}" for user in [*users, "settings", 999999]}
    assert app.client.mget(foreign) == list(foreign.values())


@pytest.mark.parametrize("policy", ["noeviction", "allkeys-lru"])
@pytest.mark.parametrize("format", ["json", "zset"])
def test_a_full_redis_leaves_every_user_a_whole_list(format, policy):
    short = {user: [1, 2] for user in range(1000)}
    long = {user: list(range(10**15, 10**15 + 100)) for user in range(1000)}
    with servers.redis("--maxmemory-policy", policy) as url:
        app, place = RedisReader(url, format), destination(url, format=format)
        place.publish(publication(short))
        app.client.set("session", "mine")
        app.client.config_set("maxmemory", app.client.info("memory")["used_memory"] + 900_000)

        with pytest.raises(UserError, match=r"full.*Raise maxmemory"):
            place.publish(publication(long, per_batch=10))

        lists = app.users()
        assert len(lists) == 1000
        assert {len(items) for items in lists.values()} == {2, 100}
        assert app.client.get("session") == "mine"
        place.erase([0])
        assert app.user(0) == []


@pytest.mark.parametrize(
    ("format", "n", "text"),
    [("json", 10, False), ("php", 50, True), ("zset", 50, False), ("zset", 50, True), ("zset", 200, False)],
)
def test_a_dry_run_predicts_the_memory(format, n, text):
    rng, name = random.Random(0), "sku-{}".format if text else int
    lists = {user: list(map(name, rng.sample(range(300_000), n))) for user in range(100_000 // n)}
    with servers.redis("--latency-tracking", "no", "--slowlog-log-slower-than", "-1") as url:
        client, place = redis.Redis.from_url(url), destination(url, format=format, n=n)
        predicted = sum(tally.memory for tally in place.dry_run(publication(lists)))
        before = used_memory(client)
        place.publish(publication(lists))
        assert predicted == pytest.approx(used_memory(client) - before, rel=0.1)


def test_the_format_can_change_under_the_same_keys(redis_url):
    for format in ["json", "zset", "php"]:
        destination(redis_url, format=format).publish(publication(INTEGERS))
        assert RedisReader(redis_url, format).users() == as_text(INTEGERS)


def test_two_models_under_different_keys_share_nothing(redis_url):
    destination(redis_url, key="home:{user_id}").publish(publication({1: [1]}, {1: [2]}))
    destination(redis_url, key="cart:{user_id}:v2").publish(publication({2: [2]}, {1: [3]}))

    app = RedisReader(redis_url)
    keys = ["home:1", "tastemaker:home:similar:1", "tastemaker:home:fallback", "cart:2:v2"]
    assert [app.list(key) for key in keys] == [["1"], ["2"], ["1"], ["2"]]


@pytest.mark.parametrize("user", ["fallback", "like:5"])
def test_a_users_id_cannot_take_another_key(redis_url, user):
    keys = {"key": "r:{user_id}", "fallback_key": "r:fallback", "similar_key": "r:like:{item_id}"}
    place = destination(redis_url, **keys)
    place.publish(publication({"a": [1]}, {5: [1]}))

    with pytest.raises(UserError, match="also used for something else"):
        place.publish(publication({user: [2]}, fallback=[1]))
    place.erase([user])
    assert RedisReader(redis_url).list(f"r:{user}") == ["1"]


def test_a_newer_ledger_is_refused(redis_url, monkeypatch):
    with monkeypatch.context() as newer:
        newer.setattr(ledger, "FORMAT", ledger.FORMAT + 1)
        destination(redis_url).publish(publication(INTEGERS))
    with pytest.raises(UserError, match="newer Tastemaker"):
        destination(redis_url).publish(publication(INTEGERS))


def test_mistakes_are_named(redis_server):
    with pytest.raises(UserError, match=r"publish\.key: .*\{user_id\}"):
        PublishSettings.parse({"key": "recs:{user}"}, "publish")
    with pytest.raises(UserError, match="not a Redis URL"):
        destination(f"{redis_server}/cache").publish(publication(INTEGERS))
