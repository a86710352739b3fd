"""Start the workers. The supervisor loads no model, so it costs little time or memory."""

import json
import multiprocessing
import os
import signal
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple

import uvicorn
from uvicorn.config import STARTUP_FAILURE

from tastemaker.errors import UserError, needs_extra
from tastemaker.resources import thread_count
from tastemaker.server.access import Access
from tastemaker.server_settings import ServerSettings
from tastemaker.settings import Settings, load_settings
from tastemaker.store.folder import ModelFolder
from tastemaker.store.manifest import Manifest

if TYPE_CHECKING:
    from tastemaker.server.gate import Gate

_LAUNCH = "TASTEMAKER_LAUNCH"
_SCRATCH = "PROMETHEUS_MULTIPROC_DIR"
_FAILURE = "failure"
_DEFAULT_WORKERS = 4
_SHUTDOWN_SECONDS = 20


class Launch(NamedTuple):
    """The command line, as JSON data that each worker can read its settings from."""

    config: str | None
    overrides: list[str]
    flags: dict[str, Any]

    def settings(self) -> Settings:
        return load_settings(Path(self.config) if self.config else None, self.overrides, self.flags)


def run(launch: Launch) -> None:
    settings = launch.settings()
    Access(settings.server)
    version = ModelFolder(settings.store.path).path_of()
    Manifest.read(version).require_whole(version)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # Uvicorn raises it again once it has finished.
    with TemporaryDirectory(prefix="tastemaker-") as scratch:
        os.environ.update({_LAUNCH: json.dumps(launch), _SCRATCH: scratch})
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # The workers are the parallelism.
        _supervise(settings.server)
        if (failure := Path(scratch, _FAILURE)).exists():
            raise UserError(failure.read_text())


def _supervise(settings: ServerSettings) -> None:
    uvicorn.run(
        f"{__name__}:worker",
        factory=True,
        host=settings.host,
        port=settings.port,
        workers=settings.workers or min(thread_count(), _DEFAULT_WORKERS),
        ws="none",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,  # Longer than a proxy's own, so that the proxy closes first.
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        timeout_worker_healthcheck=15,  # A worker that is compiling kernels answers slowly.
    )


def worker() -> "Gate":
    try:
        with needs_extra("server"):
            from tastemaker.server.app import create_app
        return create_app(Launch(*json.loads(os.environ[_LAUNCH])).settings)
    except (UserError, OSError) as error:
        if multiprocessing.parent_process() is None:
            raise
        draft = Path(os.environ[_SCRATCH], f"{_FAILURE}.{os.getpid()}")
        draft.write_text(str(error))
        draft.replace(draft.with_name(_FAILURE))  # For the supervisor to report, once.
        os._exit(STARTUP_FAILURE)  # It would take a slow exit for a hang, and wait.
