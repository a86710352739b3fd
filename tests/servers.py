"""Real servers for tests: each on loopback, on a free port, in a temporary folder."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pytest

MINIO_KEY = "tastemaker"
MINIO_SECRET = "not-a-real-secret"


def missing(reason):
    """A newcomer may lack a program, but CI must run everything."""
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def program(name, package=None):
    """The full path of a program that a test needs."""
    # Debian keeps these off an ordinary user's PATH.
    others = ["/usr/sbin", *map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True))]
    found = shutil.which(name, path=os.pathsep.join([*os.get_exec_path(), *others]))
    return found or missing(f"'{name}' is not on PATH; install {package or name} to run this test")


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def accepts(port):
    socket.create_connection(("127.0.0.1", port), timeout=1).close()


def answers(url):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    direct.open(url, timeout=1).close()


@contextmanager
def running(command, ready, stop=signal.SIGTERM, timeout=60, **popen):
    """Start a program, yield its Popen once `ready()` no longer raises, and stop it afterwards."""
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            [str(part) for part in command], stdin=subprocess.DEVNULL, stdout=log, stderr=log, **popen
        )
        try:
            _wait_until(ready, process, log, deadline=time.monotonic() + timeout)
            yield process
        finally:
            process.send_signal(stop)
            try:
                process.wait(timeout=20)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()


def _wait_until(ready, process, log, deadline):
    while True:
        try:
            return ready()
        except Exception as error:
            if process.poll() is not None or time.monotonic() > deadline:
                log.seek(0)
                output = log.read().decode(errors="replace")
                pytest.fail(f"{process.args[0]} did not start ({error}):\n{output}", pytrace=False)
            time.sleep(0.02)


@contextmanager
def redis(*options):
    """Yields a redis:// URL without a database number."""
    server, port = program("redis-server"), free_port()
    with tempfile.TemporaryDirectory() as folder:
        command = [server, "--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", folder, *options]
        with running(command, lambda: accepts(port)):
            yield f"redis://127.0.0.1:{port}"


@contextmanager
def mariadb(*options):
    """Yields a mysql:// URL without a database name."""
    install, server = (program(name, "mariadb-server") for name in ("mariadb-install-db", "mariadbd"))
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        common = ["--no-defaults", f"--datadir={folder}/data", f"--tmpdir={folder}"]
        common += ["--innodb-log-file-size=8M", *(["--user=root"] if os.geteuid() == 0 else [])]
        passwordless = "--auth-root-authentication-method=normal"
        subprocess.run([install, *common, passwordless], check=True, capture_output=True)
        address = ["--bind-address=127.0.0.1", f"--port={port}", f"--socket={folder}/socket"]
        command = [server, *common, *address, "--character-set-server=utf8mb4", *options]
        with running(command, lambda: accepts(port), stop=signal.SIGKILL):
            yield f"mysql://root@127.0.0.1:{port}"


@contextmanager
def postgres():
    """Yields a postgresql:// URL without a database name."""
    initdb, server, is_ready = (program(name, "postgresql") for name in ("initdb", "postgres", "pg_isready"))
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        owner = {"cwd": folder}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            shutil.chown(folder, "nobody")
            owner["user"] = "nobody"
        setup = [initdb, "-D", folder, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "-N"]
        subprocess.run(setup, check=True, capture_output=True, **owner)
        address = ["-h", "127.0.0.1", "-p", str(port)]
        command = [server, "-D", folder, "-k", folder, "-F", *address]

        def ready():
            subprocess.run([is_ready, "-q", "-U", "postgres", *address], check=True)

        with running(command, ready, stop=signal.SIGINT, **owner):
            yield f"postgresql://postgres@127.0.0.1:{port}"


@contextmanager
def minio():
    """Yields the http:// endpoint of an S3 store that accepts MINIO_KEY and MINIO_SECRET."""
    server, address = program("minio", "conda-forge's minio-server"), f"127.0.0.1:{free_port()}"
    settings = {
        "MINIO_ROOT_USER": MINIO_KEY,
        "MINIO_ROOT_PASSWORD": MINIO_SECRET,
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
    }
    with tempfile.TemporaryDirectory() as folder:
        command = [server, "server", f"{folder}/data", "--address", address, "--certs-dir", f"{folder}/certs"]
        health = f"http://{address}/minio/health/cluster"
        with running(command, lambda: answers(health), env=os.environ | settings | {"HOME": folder}):
            yield f"http://{address}"
