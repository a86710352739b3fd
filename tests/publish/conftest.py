import pytest

from tests.publish.readers import RedisReader, SqlReader

DATABASES = ["sqlite", "mariadb", "postgres"]


def reader_of(request):
    if request.param in DATABASES:
        return SqlReader(request.getfixturevalue(f"{request.param}_url"))
    return RedisReader(request.getfixturevalue("redis_url"), request.param)


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path}/shop.db"


@pytest.fixture(params=["json", "zset", "php", *DATABASES])
def app(request):
    """An app's view of each kind of destination."""
    return reader_of(request)


@pytest.fixture(params=DATABASES)
def database(request):
    return reader_of(request)
