import csv
import json

import pyarrow.parquet as pq
import pytest

from tastemaker.errors import UserError
from tastemaker.publish.places import Places
from tastemaker.publish.settings import PublishSettings
from tests import servers
from tests.publish.lists import INTEGERS, TEXTS, publication
from tests.publish.readers import RedisReader, SqlReader


def at(folder, to, **settings):
    return Places(folder, PublishSettings(to=to, **settings))


def users_in(path):
    with path.open(newline="", encoding="utf-8") as file:
        if path.suffix == ".parquet":
            rows = pq.read_table(path).to_pylist()
        else:
            rows = csv.DictReader(file) if path.suffix == ".csv" else map(json.loads, file)
        return {str(row["user_id"]) for row in rows}


@pytest.mark.parametrize("lists", [INTEGERS, {**TEXTS, '="x"': ["=1"]}])
def test_erasure_reaches_every_place_from_any_folder(tmp_path, monkeypatch, redis_url, lists):
    model, files = tmp_path / "model", ["a.parquet", "out/a.csv", "a.jsonl"]
    monkeypatch.chdir(tmp_path)
    for to in [redis_url, redis_url, "sqlite:///shop.db", *files]:
        at(model, to).publish(publication(lists))
    at(model, "b.parquet", compact=True).publish(publication(lists))
    monkeypatch.chdir(model)

    assert len(Places(model).erase([7, '="x"'])) == 6
    Places(model).set_available([9], False)

    left = set(map(str, lists)) - {"7", '="x"'}
    for app in (RedisReader(redis_url), SqlReader(f"sqlite:///{tmp_path}/shop.db")):
        assert (set(app.users()), app.unavailable()) == (left, {"9"})
    for name in [*files, "b.parquet"]:
        assert users_in(tmp_path / name) == left


def test_erased_users_are_left_out_and_nothing_at_all_is_refused(tmp_path, redis_url):
    at(tmp_path, redis_url).publish(publication({1: [1], 2: [1]}), erased=["2"])
    with pytest.raises(UserError, match="nothing was published or removed"):
        at(tmp_path, redis_url).publish(publication({2: [1]}), erased=["2"])
    assert RedisReader(redis_url).users() == {"1": ["1"]}


def test_a_place_that_is_down_is_named_and_the_others_are_still_erased(tmp_path, redis_url):
    with servers.redis() as gone:
        at(tmp_path, gone).publish(publication(INTEGERS))
    at(tmp_path, redis_url).publish(publication(INTEGERS))

    with pytest.raises(UserError, match=gone):
        Places(tmp_path).erase([7])
    assert RedisReader(redis_url).user(7) == []


def test_passwords_are_never_stored(tmp_path, monkeypatch):
    record = tmp_path / "published.json"
    with servers.redis("--requirepass", "s3cret/@#") as url:
        literal = url.replace("//", "//:s3cret%2F%40%23@")
        at(tmp_path, literal).publish(publication(INTEGERS))
        assert "s3cret" not in record.read_text()
        with pytest.raises(UserError, match="was not stored"):
            Places(tmp_path).erase([7])
        at(tmp_path, literal).erase([7])

        monkeypatch.setenv("REDIS_PASSWORD", "s3cret/@#")
        at(tmp_path, url.replace("//", "//:${REDIS_PASSWORD}@")).publish(publication(INTEGERS))
        assert "s3cret" not in record.read_text()
        assert Places(tmp_path).erase([7]) == [url.replace("//", "//:***@")]
        assert RedisReader(literal).user(7) == []


@pytest.mark.parametrize("scheme", ["redis", "mysql", "postgresql", "mongodb"])
@pytest.mark.parametrize("password", ["s3cret", "s3cret@s3cret"])
def test_a_failed_connection_shows_no_password_and_is_not_remembered(tmp_path, scheme, password):
    with servers.redis() as gone:
        url = gone.replace("redis://", f"{scheme}://app:{password}@") + "/0"
    with pytest.raises(UserError, match=r"app:\*\*\*@") as error:
        at(tmp_path, url).publish(publication(INTEGERS))
    assert "s3cret" not in str(error.value)
    assert Places(tmp_path).erase([7]) == []
