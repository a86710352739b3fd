import signal
import sqlite3
import time
from contextlib import closing

import pytest
import redis

from tastemaker.errors import UserError
from tastemaker.state.backend import StateUnavailable
from tastemaker.state.settings import StateSettings
from tastemaker.state.shared import open_state
from tests import servers
from tests.collectors import eventually
from tests.eventlog.helpers import event


@pytest.fixture
def connect(tmp_path, log):
    return lambda url=None, **more: open_state(StateSettings(url=url, **more), tmp_path, log)


def works(state):
    try:
        state.check()
    except StateUnavailable:
        return False
    return True


def test_a_redis_that_could_lose_events_is_refused_unless_accepted(connect, redis_url):
    with pytest.raises(StateUnavailable, match="'appendonly yes' and 'appendfsync always'"):
        connect(redis_url).append([event(0)])
    assert connect(redis_url).user(0, 0).events == []
    assert connect(redis_url, require_durable=False).append([event(0)]).accepted == 1


def test_redis_frozen_then_killed_then_back(connect, tmp_path):
    port = servers.free_port()
    command = [servers.program("redis-server"), "--bind", "127.0.0.1", "--port", port, "--dir", tmp_path]
    command += ["--appendonly", "yes", "--appendfsync", "always", "--requirepass", "hush"]
    state = connect(f"redis://:hush@127.0.0.1:{port}")
    with servers.running(command, lambda: servers.accepts(port), stop=signal.SIGKILL) as server:
        state.append([event(0)])
        server.send_signal(signal.SIGSTOP)
        with pytest.raises(StateUnavailable, match="Timeout"):
            state.user(0, 0)
    for call in (state.items, state.flush, lambda: state.append([event(7)]), lambda: state.erase(0)):
        with pytest.raises(StateUnavailable, match="Cannot reach") as error:
            call()
        assert "hush" not in str(error.value)
    with servers.running(command, lambda: servers.accepts(port)):
        eventually(lambda: works(state))
        assert [row.item_id for row in state.user(0, 0).events] == ["0"]


def test_only_the_first_request_waits_for_a_stalled_redis(connect, tmp_path):
    port, waited = servers.free_port(), []
    command = [servers.program("redis-server"), "--bind", "127.0.0.1", "--port", port, "--dir", tmp_path]
    state = connect(f"redis://127.0.0.1:{port}", require_durable=False)
    with servers.running(command, lambda: servers.accepts(port), stop=signal.SIGKILL) as server:
        state.append([event(0)])
        server.send_signal(signal.SIGSTOP)
        for _ in range(15):
            with pytest.raises(StateUnavailable) as error:
                state.user(0, 0)
            waited.append(isinstance(error.value.__cause__, redis.TimeoutError))
            time.sleep(0.15)
        assert waited == [True] + [False] * 14
        server.send_signal(signal.SIGCONT)
        eventually(lambda: works(state))
        assert len(state.user(0, 0).events) == 1


def test_a_connection_that_redis_closed_costs_no_request(connect, redis_url):
    state = connect(redis_url)
    with redis.Redis.from_url(redis_url) as client:
        for _ in range(3):
            assert state.user(0, 0).events == []
            client.client_kill_filter(_type="normal", skipme=True)


def test_a_full_redis_refuses_writes_whole_and_still_reads(connect):
    with servers.redis() as url, redis.Redis.from_url(url) as client:
        state = connect(url, require_durable=False)
        state.append([event(0)])
        client.config_set("maxmemory", 1)
        with pytest.raises(StateUnavailable, match="memory"):
            state.append([event(7), event(14)])
        assert len(state.user(0, 0).events) == 1
        state.maintain(0)


def test_a_newer_format_is_refused(connect, tmp_path, redis_url):
    with closing(sqlite3.connect(tmp_path / "state.sqlite")) as db, redis.Redis.from_url(redis_url) as client:
        db.execute("PRAGMA user_version = 2")
        client.hset("tastemaker:state:counters", "format", 2)
    for state in (connect(), connect(redis_url)):
        with pytest.raises(UserError, match="Upgrade"):
            state.check()


def test_an_erased_users_events_are_gone_from_the_bytes_on_disk(connect, tmp_path):
    state = connect()
    state.append([event(1, item_id="embarrassing")])
    state.erase(1)
    assert not any(b"embarrassing" in file.read_bytes() for file in tmp_path.glob("state.sqlite*"))


@pytest.mark.parametrize("url", ["mysql://u:hush@127.0.0.1", "redis://:hush/@127.0.0.1:x"])
def test_a_wrong_url_is_refused_without_showing_it(tmp_path, log, url):
    with pytest.raises(UserError, match=r"state\.url") as error:
        open_state(StateSettings.parse({"url": url}, "state"), tmp_path, log)
    assert "hush" not in str(error.value)
