"""A small shop with two plain tastes, and real `tastemaker serve` processes in front of it."""

import json
import os
import sys
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import numpy as np

from tastemaker.jobs.nightly import run_training
from tastemaker.settings import compose_settings
from tests import servers

TEAS, TOOLS = range(1, 101), range(101, 201)
"""Even users like teas, and odd users tools."""

SETTINGS = """
[source]
path = "{folder}/events.csv"
[catalog]
path = "{folder}/items.csv"
[scoring]
weights = {{ view = 1, buy = "50 * quantity" }}
hide_seen = ["buy"]
[model]
name = "als"
factors = 8
iterations = 6
[store]
path = "{folder}/model"
"""


@dataclass
class Shop:
    folder: Path

    @classmethod
    def create(cls, folder, more=""):
        shop = cls(folder)
        shop.write_events()
        rows = [f"{item},{'tea' if item in TEAS else 'tool'},{item}" for item in (*TEAS, *TOOLS)]
        (folder / "items.csv").write_text("\n".join(["item_id,category,price", *rows]))
        shop.configure(more)
        return shop

    @property
    def config(self):
        return self.folder / "tastemaker.toml"

    @property
    def model(self):
        return self.folder / "model"

    def configure(self, more):
        self.config.write_text(SETTINGS.format(folder=self.folder) + more)

    def write_events(self, users=400, tastes=True, end=None):
        rng, end = np.random.default_rng(0), end or int(time.time()) - 3600
        weights = 1 / np.arange(2, 102)
        rows = ["user_id,item_id,action,quantity,timestamp"]
        for user in range(users):
            liked = rng.choice(TOOLS if user % 2 else TEAS, 12, replace=False, p=weights / weights.sum())
            for at, item in enumerate(liked if tastes else rng.choice(200, 12, replace=False) + 1):
                rows.append(f"{user},{item},{'buy' if at < 2 else 'view'},1,{end - rng.integers(86400)}")
        (self.folder / "events.csv").write_text("\n".join(rows))

    def settings(self, **changes):
        return compose_settings(self.config, {key.replace("__", "."): to for key, to in changes.items()})

    def train(self, force=False, **changes):
        return run_training(self.settings(**changes), force=force)

    def command(self, *arguments):
        return [sys.executable, "-m", "tastemaker", *map(str, arguments), "--config", str(self.config)]

    @contextmanager
    def serving(self, *options, workers=1, port=None, **environment):
        port = port or servers.free_port()
        url = f"http://127.0.0.1:{port}"
        command = self.command("serve", "--port", port, "--workers", workers, *options)
        with (
            servers.running(
                command, lambda: servers.answers(f"{url}/readyz"), env=os.environ | environment
            ) as process,
            Client(url) as client,
        ):
            client.process = process
            yield client


class Client(httpx.Client):
    """Each request opens a new connection, so that several reach every worker."""

    def __init__(self, url):
        headers = {"Connection": "close"}
        super().__init__(base_url=url, headers=headers, trust_env=False, timeout=30, verify=False)

    def answer(self, user, **query):
        return self.get(f"/v1/users/{user}/recommendations", params=query).raise_for_status().json()

    def listed(self, user, **query):
        return ids(self.answer(user, **query))

    def ask(self, **body):
        return self.post("/v1/recommendations", json=body).raise_for_status().json()

    def post_events(self, user, items, action="view", **fields):
        events = [{"user_id": user, "item_id": item, "action": action, **fields} for item in items]
        return self.post("/v1/events", json=events).raise_for_status().json()

    def await_version(self, version):
        """The main model's. A list names its arm's version, which may have been saved a second sooner."""

        def steady():
            # One worker can take many connections in a row, so the others must have had time to look too.
            until = time.monotonic() + 0.4
            while self.get("/readyz").json()["model_version"] == version:
                if time.monotonic() > until:
                    return True
            return False

        eventually(steady)


def ids(body):
    return [int(item["item_id"]) for item in body["items"]]


def published_ids(redis, user):
    entries = json.loads(redis.get(f"tastemaker:user:{user}"))
    return [int(entry["item_id"] if isinstance(entry, dict) else entry) for entry in entries]


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


@contextmanager
def under_load(url, request, threads=3):
    """Repeats `request(client)` for as long as the block runs, and fails if it ever raises."""
    stop, failures = threading.Event(), []

    def repeat():
        with Client(url) as client:
            while not stop.wait(0.005):
                try:
                    request(client)
                except Exception as error:
                    failures.append(error)

    running = [threading.Thread(target=repeat) for _ in range(threads)]
    for thread in running:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in running:
            thread.join()
    assert not failures
