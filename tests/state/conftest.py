import uuid
from contextlib import ExitStack, closing

import pytest

from tastemaker.eventlog.log import EventLog
from tastemaker.state.settings import StateSettings
from tastemaker.state.shared import open_state
from tests import servers


@pytest.fixture(scope="session")
def durable_redis():
    with servers.redis("--appendonly", "yes", "--appendfsync", "always") as url:
        yield url


@pytest.fixture(params=["sqlite", "redis"])
def settings(request):
    url = request.getfixturevalue("durable_redis") if request.param == "redis" else None
    return StateSettings(url=url, prefix=f"{uuid.uuid4().hex}:", retry_hours=0, timeout_seconds=10)


@pytest.fixture
def log(tmp_path):
    return EventLog(tmp_path / "events")


@pytest.fixture
def worker(settings, tmp_path, log):
    """Opens the state once more, as another process would."""
    with ExitStack() as opened:
        yield lambda **changes: opened.enter_context(
            closing(open_state(settings.model_copy(update=changes), tmp_path, log))
        )


@pytest.fixture
def state(worker):
    return worker()
