"""Kafka, nginx and rsyslog for tests. The last two run the files in deploy/, moved to private addresses."""

import ctypes
import os
import signal
import time
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import files
from pathlib import Path

import pytest

from tests.servers import accepts, free_port, missing, program, running

DEPLOY = Path(__file__).resolve().parents[1] / "deploy"
_NGINX_TEMPORARY = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]


class Kafka:
    """A new topic on a broker."""

    def __init__(self, brokers, topic, mock=None):
        from confluent_kafka import Producer

        self.brokers, self.topic = brokers, topic
        self._mock = mock
        options = {"enable.idempotence": True, "compression.codec": "lz4", "log_level": 0}
        self._producer = Producer({"bootstrap.servers": brokers, **options})
        self._producer.list_topics(self.topic, timeout=10)

    def send(self, messages, **options):
        partitions = len(self._producer.list_topics(self.topic, timeout=10).topics[self.topic].partitions)
        for at, message in enumerate(messages):
            self._producer.produce(self.topic, message, partition=at % partitions, **options)
        assert self._producer.flush(30) == 0

    @contextmanager
    def outage(self):
        if not self._mock:
            pytest.skip("only the mock broker can be taken down")
        library, cluster = self._mock
        library.rd_kafka_mock_broker_set_down(cluster, 1)
        try:
            yield
        finally:
            library.rd_kafka_mock_broker_set_up(cluster, 1)


@contextmanager
def kafka(partitions=4):
    """librdkafka's mock cluster, or the real one that TASTEMAKER_TEST_KAFKA names, which must create topics.

    The mock speaks Kafka's protocol to other processes, and keeps about 5 MB of each partition.
    Its controls are not in the Python binding, hence ctypes.
    """
    topic = f"events-{uuid.uuid4().hex}"
    if brokers := os.environ.get("TASTEMAKER_TEST_KAFKA"):
        yield Kafka(brokers, topic)
        return
    bundled = [file for file in files("confluent-kafka") if file.name.startswith("librdkafka")]
    library = ctypes.CDLL(bundled[0].locate() if bundled else missing("install confluent-kafka from a wheel"))
    library.rd_kafka_new.restype = library.rd_kafka_mock_cluster_new.restype = ctypes.c_void_p
    library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
    library.rd_kafka_conf_new.restype = ctypes.c_void_p
    quiet = ctypes.c_void_p(library.rd_kafka_conf_new())
    library.rd_kafka_conf_set(quiet, b"log_level", b"0", None, 0)
    client = ctypes.c_void_p(library.rd_kafka_new(0, quiet, None, 0))
    cluster = ctypes.c_void_p(library.rd_kafka_mock_cluster_new(client, 1))
    try:
        library.rd_kafka_mock_group_initial_rebalance_delay_ms(cluster, 0)
        library.rd_kafka_mock_topic_create(cluster, topic.encode(), partitions, 1)
        yield Kafka(library.rd_kafka_mock_cluster_bootstraps(cluster).decode(), topic, (library, cluster))
    finally:
        library.rd_kafka_mock_cluster_destroy(cluster)
        library.rd_kafka_destroy(client)


@dataclass
class Nginx:
    url: str
    log: Path
    pid: int

    def rotate(self, name):
        self.log.rename(self.log.with_name(name))
        os.kill(self.pid, signal.SIGUSR1)
        eventually(self.log.exists)


@contextmanager
def nginx(folder):
    port = free_port()
    temporary = "".join(f"{kind}_temp_path {folder}/{kind};" for kind in _NGINX_TEMPORARY)
    config = _moved(
        "nginx.conf",
        folder,
        {
            "listen 8080": f"listen 127.0.0.1:{port}",
            "127.0.0.1:8081": f"127.0.0.1:{free_port()}",
            "/var/log/nginx": folder,
            "/run/": f"{folder}/",
            "http {": "http {" + temporary,
        },
    )
    own = "daemon off;" + (" user root;" if os.geteuid() == 0 else "")
    command = [program("nginx", "nginx-light"), "-p", folder, "-e", "error.log", "-c", config, "-g", own]
    with running(command, lambda: accepts(port)) as process:
        yield Nginx(f"http://127.0.0.1:{port}/e", folder / "events.log", process.pid)


@contextmanager
def rsyslog(folder, broker):
    """Ships the log of the nginx in the same folder to `broker`'s topic."""
    (folder / "spool").mkdir(exist_ok=True)
    changes = {
        "/var/spool/rsyslog": folder / "spool",
        "/var/log/nginx": folder,
        "127.0.0.1:9092": broker.brokers,
        'topic="events"': f'topic="{broker.topic}"',
    }
    pid = folder / "rsyslog.pid"
    command = [program("rsyslogd", "rsyslog-kafka"), "-n", "-f", _moved("rsyslog.conf", folder, changes)]
    with running([*command, "-i", pid], pid.stat) as process:
        yield process


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


def _moved(name, folder, changes):
    text = (DEPLOY / name).read_text()
    for old, new in changes.items():
        assert old in text, f"deploy/{name} no longer has {old}"
        text = text.replace(old, str(new))
    (folder / name).write_text(text)
    return folder / name
