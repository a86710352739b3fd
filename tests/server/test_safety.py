import json
import os
import re
import subprocess

import pytest

from tests.server.harness import Shop

EVENT = {"user_id": 1, "item_id": 1, "action": "view"}
LIST = "/v1/users/1/recommendations"


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    shop = Shop.create(
        tmp_path_factory.mktemp("shop"), '[server]\nmax_body = "1MB"\nallowed_hosts = ["recs"]'
    )
    shop.train()
    return shop


@pytest.fixture(scope="module")
def api(shop):
    with shop.serving() as client:
        yield client


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "named"),
    [
        ("GET", f"{LIST}?n=0", None, 422, "query.n"),
        ("GET", f"{LIST}?n=1001", None, 422, "1000"),
        ("GET", f"{LIST}?rules=%7B", None, 422, "rules"),
        ("GET", f'{LIST}?rules={{"where":{{"prize":1}}}}', None, 422, "price"),
        ("POST", "/v1/recommendations", '{"rules": {"denny": [1]}}', 422, "deny"),
        ("POST", "/v1/recommendations", '{"history": {"1": NaN}}', 422, "history"),
        ("POST", "/v1/events", json.dumps([EVENT, {"user_id": 1, "action": "view"}]), 422, "1.item_id"),
        ("POST", "/v1/events", json.dumps([EVENT | {"timestamp": "soon"}]), 422, "0.timestamp"),
        ("POST", "/v1/events", json.dumps([EVENT | {"note": "\ud800"}]), 400, "body"),
        ("POST", "/v1/events", json.dumps([EVENT] * 10_001), 422, "10000"),
        ("POST", "/v1/events", json.dumps([EVENT] * 30_000), 413, "max_body"),
        ("POST", "/v1/events", "[" * 5000, 400, "body"),
        ("DELETE", LIST, None, 405, "Method"),
        ("PUT", "/v1/items/1", '{"available": "no"}', 422, "available"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_bad_input_names_its_field_and_changes_nothing(api, method, path, body, status, named):
    before = api.answer(1)["items"]
    refused = api.request(method, path, content=body, headers={"Content-Type": "application/json"})
    assert refused.status_code == status and named in refused.json()["detail"]
    assert api.answer(1)["items"] == before


def test_a_body_of_unknown_length_is_limited_too(api):
    chunks = (b" " * 100_000 for _ in range(11))
    assert (
        api.post("/v1/events", content=chunks, headers={"Content-Type": "application/json"}).status_code
        == 413
    )


def test_other_sites_can_neither_read_nor_post(api):
    for headers in (
        {"Host": "other.example"},
        {"Origin": "http://other.example"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
    ):
        assert api.get(LIST, headers=headers).status_code == 403
        assert api.post("/v1/events", json=[EVENT], headers=headers).status_code == 403
    assert (
        api.post(
            "/v1/events", content=json.dumps([EVENT]), headers={"Content-Type": "text/plain"}
        ).status_code
        == 415
    )
    assert api.get(LIST, headers={"Host": "recs:80", "Origin": "https://recs:80"}).status_code == 200


def test_the_docs_need_no_other_host(api):
    addresses = re.findall(r'(?:src|href)="([^"]+)"', api.get("/docs").text)
    assert addresses and all(path.startswith("/docs/") and api.get(path).is_success for path in addresses)
    assert "/v1/users/{user_id}/recommendations" in api.get("/openapi.json").json()["paths"]


def test_each_key_opens_only_its_own_side(shop):
    with shop.serving(TASTEMAKER_READ_KEY="reader", TASTEMAKER_WRITE_KEY="writer") as api:
        for key in ("reader", "writer", "wrong", None):
            api.headers.pop("Authorization", None)
            api.headers.update({"Authorization": f"Bearer {key}"} if key else {})
            reads = [
                api.get(LIST),
                api.get("/"),
                api.get("/metrics"),
                api.post("/v1/recommendations", json={}),
            ]
            writes = [
                api.post("/v1/events", json=[]),
                api.put("/v1/items/1", json={}),
                api.delete("/v1/users/x"),
            ]
            assert {answer.status_code for answer in reads} == {200 if key == "reader" else 401}
            assert {answer.status_code for answer in writes} == {200 if key == "writer" else 401}
        assert api.get("/", auth=("anyone", "reader")).status_code == 200


def test_another_address_needs_a_key(shop):
    bare = {name: value for name, value in os.environ.items() if not name.startswith("TASTEMAKER_")}
    done = subprocess.run(
        shop.command("serve", "--host", "0.0.0.0"), env=bare, capture_output=True, text=True, timeout=60
    )
    assert done.returncode == 2 and "TASTEMAKER_READ_KEY" in done.stderr
