import pytest

from tests.servers import program


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """Two executor processes, and Hive on an embedded metastore."""
    pytest.importorskip("pyspark", reason="install the 'spark' extra to run this test")
    program("java", "Java 17")
    from benchmarks.spark_cluster import local_cluster

    # Such short jobs never repay Java's optimising compiler.
    quick = {
        f"spark.{role}.defaultJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
        for role in ("driver", "executor")
    }
    with local_cluster(tmp_path_factory.mktemp("spark"), executor_mb=1024, hive=True, **quick) as session:
        yield session
