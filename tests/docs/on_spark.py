"""Follow spark.md. This is a program because a process keeps its first JVM, and tests/spark needs its own."""

import os
import sys
from pathlib import Path

import pyarrow as pa
from pyspark.sql import SparkSession

from tests.docs.examples import runnable
from tests.docs.reader import Reader
from tests.docs.samples import simulate

_SMALL_AND_PRIVATE = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.defaultJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    "spark.sql.shuffle.partitions": 1,
    "spark.ui.enabled": False,
}


def fill_warehouse(spark):
    for database in ("logs", "recs"):
        spark.sql(f"CREATE DATABASE {database}")
    events = spark.createDataFrame(pa.Table.from_pandas(simulate()[-300:], preserve_index=False))
    events.selectExpr("*", "string(date(timestamp)) day").write.saveAsTable("logs.events", partitionBy="day")


def main():
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    builder = SparkSession.builder.master("local[1]").config(map=_SMALL_AND_PRIVATE)
    with builder.getOrCreate() as spark, Reader() as reader:
        fill_warehouse(spark)
        reader.names["spark"] = spark
        reader.config, reader.job = Path("tastemaker.toml"), None  # The page's own command follows.
        reader.moved |= {
            "hdfs:///tmp/tastemaker": str(Path("checkpoints").resolve()),
            "--master yarn": "--master 'local[1]'",
            # Each iteration costs two Spark jobs.
            'name = "als"': 'name = "als"\niterations = 1',
            "tm.ALS(": "tm.ALS(iterations=1, ",
            '["als", ': "[tm.ALS(iterations=1), ",
        }
        for example in runnable("spark.md"):
            reader.follow(example)


if __name__ == "__main__":
    main()
