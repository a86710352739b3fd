"""What the processes that tests kill are doing."""

import itertools
import os
import resource
import signal

import pandas  # noqa: F401  pyarrow would import it anew in every child.
import pyarrow.dataset  # noqa: F401  And DuckDB this.
import pytest  # noqa: F401

import tastemaker.eventlog.kafka
import tastemaker.state.redis  # noqa: F401
from tastemaker.eventlog.log import EventLog
from tastemaker.jobs.ingest import ingest
from tastemaker.state.shared import open_state
from tests.eventlog.helpers import event


def die_at_sync(count):
    """Timers seldom hit the moments between two steps of a commit; this aims at each in turn."""
    calls, sync = itertools.count(1), os.fsync

    def sync_or_die(descriptor):
        if next(calls) == count:
            os.kill(os.getpid(), signal.SIGKILL)
        sync(descriptor)

    os.fsync = sync_or_die


def ingesting(settings, folder, state_settings=None, fatal_sync=None):
    die_at_sync(fatal_sync)
    log = EventLog(folder / "events")
    ingest(settings, log, open_state(state_settings, folder, log) if state_settings else None)


def ingesting_without_room(settings, folder):
    """No file can grow past 1 KB, which fails writes as a full disk does, until SIGUSR1."""
    unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
    signal.signal(signal.SIGUSR1, lambda *_: resource.setrlimit(resource.RLIMIT_FSIZE, unlimited))
    signal.signal(signal.SIGXFSZ, lambda *_: (folder / "refused").touch())
    resource.setrlimit(resource.RLIMIT_FSIZE, (1024, unlimited[1]))
    ingesting(settings, folder)


def tidying(folder, fatal_sync):
    die_at_sync(fatal_sync)
    EventLog(folder).tidy()


def serving(settings, folder, first, acknowledged, fatal_sync):
    die_at_sync(fatal_sync)
    state = open_state(settings, folder, EventLog(folder / "events"))
    for number in itertools.count(first):
        state.append([event(number)])
        acknowledged.send(number)
        if number % 3 == 0:
            state.flush()
