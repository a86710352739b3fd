import uuid

import pytest

from tests import servers
from tests.browser import browser  # noqa: F401
from tests.server.harness import Shop


@pytest.fixture(scope="session")
def durable_redis():
    with servers.redis("--appendonly", "yes", "--appendfsync", "always") as url:
        yield url


@pytest.fixture(scope="module", params=["sqlite", "redis"])
def shop(request, tmp_path_factory):
    """Trained once for each kind of state. Tests that share it use users of their own."""
    state = "[state]\nretry_hours = 0\ntimeout_seconds = 10\n"
    if request.param == "redis":
        state += f'url = "{request.getfixturevalue("durable_redis")}"\nprefix = "{uuid.uuid4().hex}:"\n'
    shop = Shop.create(tmp_path_factory.mktemp("shop"), state)
    shop.train()
    return shop


@pytest.fixture(scope="module")
def api(shop):
    with shop.serving(workers=2) as client:
        yield client


@pytest.fixture
def own_shop(tmp_path):
    shop = Shop.create(tmp_path)
    shop.train()
    return shop
