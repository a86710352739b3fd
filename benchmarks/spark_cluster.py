"""A Spark cluster of two executor processes on loopback, for the benchmark and the tests."""

import os
import signal
import sys
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

from tastemaker.progress import shown_on


@contextmanager
def local_cluster(folder, executor_mb, hive=False, **config):
    import pyspark
    from pyspark.sql import SparkSession

    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "1g",
        "spark.executor.memory": f"{executor_mb}m",
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
        "spark.master.rest.enabled": False,
        "spark.sql.shuffle.partitions": 2,
        "spark.default.parallelism": 2,
        "spark.local.dir": str(folder / "local"),
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
        "spark.driver.extraJavaOptions": f"-Dderby.system.home={folder}",
        "spark.hadoop.javax.jdo.option.ConnectionURL": "jdbc:derby:memory:metastore;create=true",
    }
    environment = {
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_HOME": str(Path(pyspark.__file__).parent),
        "PYSPARK_PYTHON": sys.executable,
    }
    builder = SparkSession.builder.master(f"local-cluster[2,1,{executor_mb}]").config(map=settings | config)
    with patch.dict(os.environ, environment):
        session = (builder.enableHiveSupport() if hive else builder).getOrCreate()
        session.sparkContext.setLogLevel("ERROR")
        session.sparkContext.setCheckpointDir(str(folder / "checkpoints"))
        try:
            yield session
        finally:
            session.stop()


def each_iteration(call):
    """Call this half-way through each iteration of ALS, with its number."""

    @contextmanager
    def display(title, total):
        done = iter(range(1, (total or 0) + 1))
        yield lambda _: title == "Fitting ALS" and call(next(done))

    return shown_on(display)


def executor_pids(session):
    """The executors' JVMs: each is its Python workers' grandparent."""

    def grandparent(_):
        return int(Path(f"/proc/{os.getppid()}/stat").read_text().rpartition(")")[2].split()[1])

    return sorted(set(session.sparkContext.parallelize(range(8), 8).map(grandparent).collect()))


def kill_an_executor(session):
    os.kill(executor_pids(session)[0], signal.SIGKILL)


def dying_once(frame, marker):
    """The same rows. The first task to make some kills its own executor."""

    def run(batches):
        for batch in batches:
            yield batch
            with suppress(FileExistsError):
                marker.touch(exist_ok=False)
                status = Path(f"/proc/{os.getppid()}/stat").read_text()
                os.kill(int(status.rpartition(")")[2].split()[1]), signal.SIGKILL)

    return frame.mapInArrow(run, frame.schema)


def overlap(lists, others):
    """The share of the entries of two tables of lists that both have."""
    pairs = [
        set(zip(one["user_id"].to_pylist(), one["item_id"].to_pylist(), strict=True))
        for one in (lists, others)
    ]
    return len(pairs[0] & pairs[1]) / max(map(len, pairs))
