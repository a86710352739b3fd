"""Fixtures for every package. A server starts once per test process, and each test finds it empty."""

import uuid
from pathlib import Path

import pytest

from tests import servers


@pytest.fixture(scope="session")
def real_data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not in ../shared/data, beside the checkout")
    return folder


@pytest.fixture(scope="session")
def redis_server():
    with servers.redis() as url:
        yield url


@pytest.fixture(scope="session")
def mariadb_server():
    with servers.mariadb() as url:
        yield url


@pytest.fixture(scope="session")
def postgres_server():
    with servers.postgres() as url:
        yield url


@pytest.fixture(scope="session")
def minio_server():
    with servers.minio() as url:
        yield url


@pytest.fixture
def redis_url(redis_server):
    import redis

    with redis.Redis.from_url(redis_server) as client:
        client.flushall()
    return f"{redis_server}/0"


@pytest.fixture
def mariadb_url(mariadb_server):
    import pymysql

    name, port = f"test_{uuid.uuid4().hex}", int(mariadb_server.rpartition(":")[2])
    with pymysql.connect(host="127.0.0.1", port=port, user="root") as connection:
        connection.cursor().execute(f"CREATE DATABASE {name}")
    return f"{mariadb_server}/{name}"


@pytest.fixture
def postgres_url(postgres_server):
    import psycopg

    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(f"{postgres_server}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{postgres_server}/{name}"


@pytest.fixture
def minio_url(minio_server, monkeypatch):
    """The s3:// URL of a new bucket. The AWS variables point this process and its children at it."""
    from pyarrow.fs import S3FileSystem

    monkeypatch.setenv("AWS_ENDPOINT_URL", minio_server)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", servers.MINIO_KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", servers.MINIO_SECRET)
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    bucket = f"test-{uuid.uuid4().hex}"
    S3FileSystem(endpoint_override=minio_server, region="us-east-1", allow_bucket_creation=True).create_dir(
        bucket
    )
    return f"s3://{bucket}"
