import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from playwright.sync_api import expect

from tests.server.harness import TEAS, TOOLS, Client, Shop, eventually

KEYS = {"TASTEMAKER_READ_KEY": "for-reading", "TASTEMAKER_WRITE_KEY": "for-writing"}
MARKUP = '<img src=x> & "茶" {{ 7 * 7 }} #?/'
EXPERIMENT = """
[experiment]
name = "home"
control = "popular"
arms.als.share = 0.5
arms.popular = { share = 0.5, settings.model.name = "popular" }
"""

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    shop = Shop.create(tmp_path_factory.mktemp("dashboard"), EXPERIMENT)
    rows = (f"{item},<b>Item</b> {item}" for item in (*TEAS, *TOOLS))
    (shop.folder / "items.csv").write_text("\n".join(["item_id,title", *rows]))
    shop.train()
    with shop.serving(**KEYS) as client:
        client.headers["Authorization"] = "Bearer for-reading"
        yield client


@pytest.fixture(scope="module")
def writer(reader):
    with Client(reader.base_url) as client:
        client.headers["Authorization"] = "Bearer for-writing"
        yield client


@pytest.fixture(scope="module")
def arms(reader, writer):
    """300 users see ten items each, and those with ALS click about three times as often."""
    arms, events = {user: reader.answer(user)["arm"] for user in range(300)}, []
    for user, arm in arms.items():
        clicks = (user % 2 + 1) * (3 if arm == "als" else 1)
        actions = ["impression"] * 10 + ["click"] * clicks
        events += [{"user_id": user, "item_id": 1, "action": action} for action in actions]
    writer.post("/v1/events", json=events).raise_for_status()
    eventually(lambda: f"{len(events) + len(arms):,} in the event log" in figures_of(reader).text, 180)
    return arms


@pytest.fixture
def page(browser, reader):
    login = {"username": "anyone", "password": "for-reading"}
    with browser.new_context(base_url=str(reader.base_url), http_credentials=login) as context:
        yield context.new_page()


def figures_of(client):
    return client.get("/figures", timeout=120)  # They are drawn at low priority.


def look_up(page, label, text):
    page.get_by_label(label).fill(text)
    with page.expect_navigation():
        page.get_by_label(label).press("Enter")


def test_it_needs_the_read_key_and_asks_the_browser_for_it(reader):
    for path in ("/", "/figures", "/?user=1"):
        refused = httpx.get(reader.base_url.join(path), auth=("anyone", "wrong"), trust_env=False)
        assert refused.status_code == 401
        assert refused.headers["WWW-Authenticate"].startswith("Basic")


def test_it_shows_traffic_and_the_verdict_and_loads_nothing_from_elsewhere(page, reader, arms):
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto("/")
    expect(page.locator(".verdict")).to_contain_text("als is better than popular")
    expect(page.locator("#experiment svg").first).to_contain_text("lift over popular")
    expect(page.locator("#events svg")).to_contain_text("impression")
    expect(page.locator(".stat", has_text="Fallback rate")).to_contain_text("of 300 lists")
    assert set(requests) == {str(reader.base_url.join(path)) for path in ("/", "/figures")}
    assert not complaints

    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_preview_is_the_list_that_is_served_and_is_not_counted(page, reader, arms):
    def counted():
        return [line for line in reader.get("/metrics").text.splitlines() if "lists_total{" in line]

    user, before = next(user for user in arms if arms[user] == "als"), counted()
    page.goto("/")
    look_up(page, "User id", str(user))
    assert counted() == before

    recommended = page.locator("#user .items").last
    expect(recommended.locator("a")).to_have_text([f"<b>Item</b> {id}" for id in reader.listed(user, n=8)])
    expect(recommended.locator(".reason").first).to_contain_text("Because of <b>Item</b>")

    item = recommended.locator("bdi").first.get_attribute("title")
    recommended.locator("a").first.click()
    similar = reader.get(f"/v1/items/{item}/similar?n=8").json()["items"]
    expect(page.locator("#item .items a")).to_have_text([f"<b>Item</b> {one['item_id']}" for one in similar])
    expect(page.locator("#user h3")).to_have_text(f"User {user}")


def test_new_erased_and_unknown_ids_are_shown_as_text(page, writer, arms):
    writer.post_events(MARKUP, [150])
    page.goto("/")
    look_up(page, "User id", MARKUP)
    page.locator("#user .items").first.get_by_text("<b>Item</b> 150").click()
    expect(page.locator("#item h3")).to_have_text("<b>Item</b> 150")
    look_up(page, "Item id", MARKUP)
    expect(page.locator("#user h3")).to_have_text(f"User {MARKUP}")
    expect(page.locator("#item .notice")).to_contain_text(f"no item {MARKUP}")
    assert not page.locator("img, b").count()

    writer.delete("/v1/users/399").raise_for_status()
    look_up(page, "User id", "399")
    expect(page.locator("#user .card")).to_contain_text("This user was erased")
    expect(page.locator("#user .items").first).to_have_text("Nothing")


def test_lists_go_on_while_the_figures_are_drawn_and_old_data_is_flagged(tmp_path):
    shop = Shop.create(tmp_path)
    shop.write_events(end=int(time.time()) - 5 * 86400)
    shop.train()
    with shop.serving() as api, Client(api.base_url) as other, ThreadPoolExecutor(1) as waiting:
        figures, served = waiting.submit(figures_of, other), 0
        while not figures.done():
            served += len(api.listed(1)) == 10
        assert served > 20
        assert "None is running" in figures.result().text
        assert "newest event is 5 days old" in api.get("/").text
