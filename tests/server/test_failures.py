import os
import signal
import socket
import subprocess
import uuid
from contextlib import closing, suppress
from pathlib import Path

import duckdb
import httpx
import pytest

from tastemaker.jobs.shared_state import state_of
from tastemaker.store.folder import ModelFolder
from tests import servers
from tests.server.harness import eventually, under_load


def logged(shop):
    return [
        id for (id,) in duckdb.sql(f"SELECT event_id FROM '{shop.model}/events/day=*/*.parquet'").fetchall()
    ]


def workers_of(process):
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    return [int(pid) for pid in children if b"spawn_main" in Path(f"/proc/{pid}/cmdline").read_bytes()]


def test_20_kills_under_load_lose_no_acknowledged_event(own_shop):
    port, acknowledged = servers.free_port(), []

    def post(client):
        with suppress(httpx.TransportError):
            client.post_events(1, [1], event_id=(event_id := uuid.uuid4().hex))
            acknowledged.append(event_id)

    with under_load(f"http://127.0.0.1:{port}", post):
        for _ in range(20):
            with own_shop.serving(port=port) as api:
                eventually(lambda enough=len(acknowledged) + 10: len(acknowledged) > enough)  # noqa: B008
                api.process.kill()
    with closing(state_of(own_shop.settings())) as state:
        state.flush()
    stored = logged(own_shop)
    assert len(stored) == len(set(stored)) and set(acknowledged) <= set(stored)


def test_with_redis_down_it_recommends_and_refuses_writes(own_shop):
    port = servers.free_port()
    command = [
        servers.program("redis-server"),
        "--bind",
        "127.0.0.1",
        "--port",
        port,
        "--dir",
        own_shop.folder,
    ]
    command += ["--appendonly", "yes", "--appendfsync", "always"]
    event = [{"user_id": 1, "item_id": 1, "action": "view"}]
    with own_shop.serving("--set", f"state.url=redis://:@127.0.0.1:{port}") as api:
        top, second, *_ = api.listed(2)
        with servers.running(command, lambda: servers.accepts(port)):
            eventually(lambda: api.put(f"/v1/items/{top}", json={"available": False}).is_success)
            assert api.listed(2)[0] == second
        assert api.listed(2)[0] == second
        refused = api.post("/v1/events", json=event)
        assert refused.status_code == 503 and "Redis" in refused.json()["detail"]
        assert api.get("/readyz").raise_for_status().json()["writable"] is False


def test_a_damaged_version_is_passed_over_and_shutdown_finishes_what_has_begun(own_shop):
    folder = ModelFolder(own_shop.model)
    good, bad = folder.current(), own_shop.train()["model_version"]
    folder.switch_to(good)
    (folder.path_of(bad) / "histories.totals.npy").write_bytes(b"")
    body = b'[{"user_id": 1, "item_id": 1, "action": "view", "event_id": "last"}]'
    head = "POST /v1/events HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    head += f"Content-Length: {len(body)}\r\n\r\n"
    with own_shop.serving() as api, socket.create_connection(("127.0.0.1", api.base_url.port)) as slow:
        slow.sendall(head.encode())
        folder.switch_to(bad)
        eventually(lambda: "tastemaker_failed_swaps_total 1" in api.get("/metrics").text)
        assert api.answer(1)["model_version"] == good
        api.process.terminate()
        eventually(lambda: not listening(api))
        slow.sendall(body)
        assert slow.recv(100).startswith(b"HTTP/1.1 200")
        assert api.process.wait(30) == 0
    assert logged(own_shop) == ["last"]


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="finds the workers through /proc")
def test_a_killed_worker_is_replaced_and_none_outlives_the_supervisor(own_shop):
    with own_shop.serving(workers=2) as api:
        killed = workers_of(api.process)[0]
        os.kill(killed, signal.SIGKILL)
        eventually(lambda: len(set(workers_of(api.process)) - {killed}) == 2)
        assert len(api.listed(1)) == 10
        api.process.kill()
        eventually(lambda: not listening(api))


def test_a_worker_that_cannot_start_stops_the_server_with_the_reason(own_shop):
    command = own_shop.command(
        "serve", "--port", servers.free_port(), "--workers", 2, "--set", "rules.where.size=1"
    )
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 2 and "no column 'size'" in done.stderr and "Traceback" not in done.stderr


def listening(api):
    with suppress(ConnectionError, TimeoutError):
        servers.accepts(api.base_url.port)
        return True
    return False
