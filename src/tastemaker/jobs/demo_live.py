"""A simulated streaming app with an experiment, and the real server in front of it."""

import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tastemaker.data.simulate.catalogs import streamers
from tastemaker.data.simulate.logs import live_events
from tastemaker.data.simulate.world import World
from tastemaker.errors import UserError
from tastemaker.eventlog.event import SCHEMA, now
from tastemaker.eventlog.log import open_log
from tastemaker.eventlog.writer import writing
from tastemaker.experiments.logs import report_phase
from tastemaker.experiments.results import Report
from tastemaker.jobs.demo import claim
from tastemaker.progress import stage
from tastemaker.settings import Settings, compose_settings

_SETTINGS = """\
# A simulated streaming app, written by `tastemaker demo --live`. It learns from the event log alone.
[catalog]
path = "streamers.csv"

[scoring]
score = "1000 * tip + watch_seconds"
window_days = 15
scale = "minmax"
cap_percentile = 99
hide_seen = false

[model]
name = "als"
factors = 32

[experiment]
name = "simulated-viewers"
control = "popular"
arms.als.share = 0.1
arms.item-knn = { share = 0.3, settings.model.name = "item-knn" }
arms.user-knn = { share = 0.3, settings.model.name = "user-knn" }
arms.popular = { share = 0.3, settings.model.name = "popular" }
"""
_HOST = "127.0.0.1"
_PAST_EVENTS = 600_000
_PATIENCE_SECONDS = 120


class Server(NamedTuple):
    process: "subprocess.Popen[bytes]"
    port: int

    @property
    def url(self) -> str:
        return f"http://{_HOST}:{self.port}/"

    def connect(self) -> HTTPConnection:
        return HTTPConnection(_HOST, self.port, timeout=_PATIENCE_SECONDS)


def simulate_platform(folder: Path) -> tuple[Settings, World]:
    """Write settings, streamers and an event log that ends now. An earlier run's models and log go."""
    from pyarrow import csv

    config, world = claim(folder, _SETTINGS), World(users=6_000, items=480)
    paths = {"catalog.path": folder / "streamers.csv", "store.path": folder / "model"}
    shutil.rmtree(paths["store.path"], ignore_errors=True)
    csv.write_csv(streamers(world), paths["catalog.path"])
    settings = compose_settings(config, paths)
    past = live_events(world, _PAST_EVENTS, days=14, last_day=datetime.now(UTC).date()).read_all()
    with writing(open_log(settings.eventlog, settings.store.path)) as writer:
        writer.append(_as_logged(past), {})
    return settings, world


@contextmanager
def serving(folder: Path) -> Iterator[Server]:
    """`tastemaker serve` on a free port of loopback, with no keys. Its output goes to serve.log."""
    with socket.create_server((_HOST, 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-P", "-m", "tastemaker", "serve", "--port", str(port), "--workers", "1"]
    keyless = os.environ | {"TASTEMAKER_READ_KEY": "", "TASTEMAKER_WRITE_KEY": ""}
    with (
        (folder / "serve.log").open("wb") as log,
        subprocess.Popen(command, cwd=folder, env=keyless, stdout=log, stderr=log) as process,
    ):
        try:
            server = Server(process, port)
            with stage("Starting the server"):
                while not _listens(server):
                    if process.poll() is not None:
                        raise UserError(f"The server did not start. See {log.name}.")
                    time.sleep(0.05)
            yield server
        finally:
            process.terminate()


def await_report(settings: Settings, rows: int) -> Report:
    """The report once this many exposures and events have reached the log, which takes a few seconds."""
    assert settings.experiment
    folder, deadline = settings.store.path, time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        time.sleep(1)
        report = report_phase(folder, settings.experiment, open_log(settings.eventlog, folder))
        if report.rows_counted >= rows:
            return report
    raise UserError(f"The server's events did not reach the log. See {folder.with_name('serve.log')}.")


def _as_logged(events: pa.Table) -> pa.Table:
    """In the log's columns, and moved in time so that the last was a minute ago."""
    times = events["timestamp"].cast(pa.int64()).to_numpy()
    columns = dict(zip(events.column_names, events.columns, strict=True))
    columns["timestamp"] = pa.array(times - times.max() + now() - 60_000_000)
    columns["arrival"] = pa.array(np.zeros(len(events), np.int64))
    blank = pa.nulls(len(events))
    return pa.table([columns.get(field.name, blank).cast(field.type) for field in SCHEMA], schema=SCHEMA)


def _listens(server: Server) -> bool:
    with suppress(ConnectionError), socket.create_connection((_HOST, server.port)):
        return True
    return False
