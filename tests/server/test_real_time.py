"""One suite, against two workers, over both kinds of state."""

import json

import pytest

from tastemaker.jobs.rollback import roll_back
from tastemaker.recommender.recommender import Recommender
from tastemaker.store.folder import ModelFolder
from tests.server.harness import TEAS, TOOLS, ids, under_load


def scores(body):
    return {int(item["item_id"]): item["score"] for item in body["items"]}


def test_the_plain_route_the_documented_route_and_python_agree(shop, api):
    expected = Recommender.load(shop.model).recommend(2, 7)
    for body in (api.answer(2, n=7), api.answer(2, n=7, unused=1), api.ask(user_id=2, n=7)):
        assert list(body) == ["items", "request_id", "arm", "model_version"]
        assert [tuple(item.values()) for item in body["items"]] == [(str(i), *rest) for i, *rest in expected]


@pytest.mark.parametrize("user", ["new", "新/人 1"])
def test_a_newcomer_is_personal_from_the_first_event_on_every_worker(api, user):
    assert {item["source"] for item in api.answer(user)["items"]} == {"popular"}
    api.post_events(user, [101, "never heard of"])
    for _ in range(10):
        body = api.answer(user, n=5)
        assert {item["source"] for item in body["items"]} == {"als"}
        assert set(ids(body)) <= set(TOOLS)


def test_an_impression_is_no_liking_and_a_retry_counts_once(api):
    before = api.answer(4)["items"]
    api.post_events(4, [101, 102], "impression")
    assert api.answer(4)["items"] == before
    assert api.post_events(4, [103], event_id="once")["accepted"] == 1
    after = api.answer(4)["items"]
    assert api.post_events(4, [103], event_id="once") == {"accepted": 0, "duplicates": 1, "erased": 0}
    assert api.answer(4)["items"] == after != before


def test_an_updated_user_equals_one_solved_from_all_events(shop, api):
    data = Recommender.load(shop.model).data
    row = data.histories.take(slice(6, 7))
    history = dict(zip(map(str, data.items.to_list(row.items)), row.totals.tolist(), strict=True))
    api.post_events(6, [150], "buy", quantity=3)
    api.post_events(6, [151], "buy")
    api.post_events(6, [152], "buy", quantity="many")
    whole = api.ask(history=history | {"150": 150, "151": 1}, n=200, rules={"hide_seen": False})
    assert scores(api.answer(6, n=200, hide_seen=False)) == pytest.approx(scores(whole), abs=1e-5)


def test_150_purchases_stay_hidden_and_a_view_does_not(api):
    api.post_events("collector", range(1, 151), "buy", quantity=1)
    api.post_events("collector", [151], "buy", quantity=1, timestamp="2001-01-01")
    api.post_events("collector", [152])
    assert sorted(api.listed("collector", n=200)) == list(range(152, 201))


def test_an_unavailable_item_leaves_every_list_at_once_and_each_refills(api):
    lists = [
        lambda: api.listed(8),
        lambda: api.listed("stranger"),
        lambda: ids(api.get("/v1/items/3/similar").json()),
        lambda: ids(api.ask(history=[3, 4])),
    ]
    for listed in lists:
        top, *rest = listed()
        api.put(f"/v1/items/{top}", json={"available": False}).raise_for_status()
        assert all(after[:9] == rest and len(after) == 10 for after in [listed() for _ in range(6)])
        api.put(f"/v1/items/{top}", json={"available": True}).raise_for_status()
        assert listed() == [top, *rest]


def test_availability_in_bulk(api):
    def change(**body):
        api.put("/v1/availability", json=body).raise_for_status()
        return set(api.listed("stranger", n=200))

    assert change(available=[5, "105", 999], others="unavailable") == {5, 105}
    assert change(available=[6], unavailable=[5]) == {6, 105}
    assert change(unavailable=[7], others="catalog") == {*TEAS, *TOOLS} - {7}
    assert change(others="catalog") == {*TEAS, *TOOLS}


def test_rules_candidates_and_changed_attributes(api):
    assert len(tools := api.listed(10, category="tool")) == 10 and set(tools) <= set(TOOLS)
    assert api.listed(10, category="tool", deny=tools[0])[:9] == tools[1:]
    assert len(api.listed(10, max_per_category=2)) == 4
    assert ids(api.ask(user_id=10, rules={"pins": [200]}))[0] == 200
    assert ids(api.ask(user_id=10, candidates=[tools[5], "unknown", tools[1]])) == [tools[1], tools[5]]
    api.put("/v1/items/190", json={"price": 1, "categories": "gift", "colour": "red"}).raise_for_status()
    assert set(api.listed("stranger", rules=json.dumps({"where": {"price": {"max": 2}}}))) == {1, 2, 190}
    assert api.listed(10, category="gift") == api.listed(10, rules='{"where":{"colour":"red"}}') == [190]
    refused = api.put("/v1/items/190", json={"price": "cheap"})
    assert refused.status_code == 422 and "price" in refused.text


def test_no_event_is_lost_or_counted_twice_through_retrains_and_rollbacks(shop, api):
    def check(views):
        api.await_version(ModelFolder(shop.model).current())
        whole = api.ask(history={"120": views}, n=200, rules={"hide_seen": False})
        assert scores(api.answer("loyal", n=200)) == pytest.approx(scores(whole), abs=1e-4)

    api.post_events("loyal", [120])
    for views in (2, 3, 4, 5):
        shop.train()
        api.post_events("loyal", [120])
        check(views)
    for _ in range(2):
        roll_back(shop.settings())
        check(5)
    shop.train()
    check(5)
    data = Recommender.load(shop.model).data
    user = data.users.find("loyal")
    assert data.histories.take(slice(user, user + 1)).totals.tolist() == [5]


def test_20_swaps_under_load_fail_no_request(shop, api):
    shop.train()
    folder = ModelFolder(shop.model)

    def request(client):
        assert len(client.listed(12)) == len(client.ask(history=[1])["items"]) == 10

    with under_load(api.base_url, request):
        for version in folder.versions()[-2:] * 10:
            folder.switch_to(version)
            api.await_version(version)


def test_an_erased_user_stays_erased_after_rollback_and_retraining(shop, api):
    api.post_events(14, [101])
    shop.train()
    api.delete("/v1/users/14").raise_for_status()
    assert api.post_events(14, [102])["erased"] == 1
    for change in (lambda: None, lambda: roll_back(shop.settings()), shop.train):
        change()
        stored = Recommender.load(shop.model)
        api.await_version(stored.version)
        popular = api.answer("stranger")["items"]
        assert api.answer(14)["items"] == popular
        assert stored.recommend(14) == stored.fallback()
    assert stored.data.users.find(14) == -1


def test_metrics_add_up_over_the_workers(api):
    def read():
        lines = (line.rpartition(" ") for line in api.get("/metrics").text.splitlines() if line[0] != "#")
        return {name: float(value) for name, _, value in lines}

    api.answer(16), api.answer("stranger")
    before = read()
    for _ in range(15):
        api.answer(16), api.answer(16), api.answer("stranger")
    after = read()
    requests = 'tastemaker_requests_total{route="/v1/users/{user_id}/recommendations",status="200"}'
    fallbacks = 'tastemaker_lists_total{kind="fallback"}'
    assert (after[requests] - before[requests], after[fallbacks] - before[fallbacks]) == (45, 15)
    assert 0 < after["tastemaker_fallback_rate"] < 1 and after["tastemaker_model_age_seconds"] > 0
