"""The Spark session, and what every step needs of it."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from tempfile import TemporaryDirectory
from typing import Any, TypeVar
from weakref import finalize

from py4j.protocol import Py4JJavaError
from pyspark import RDD, SparkContext, StorageLevel
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import SparkSession

from tastemaker.errors import UserError
from tastemaker.resources import Resources, limited_to
from tastemaker.spark.settings import SparkSettings

Record = TypeVar("Record")

_RAISED_IN_TASK = re.compile(r"^tastemaker\.errors\.UserError: (.*?)(?:\n\n|\n\tat |\Z)", re.M | re.S)


def open_session(settings: SparkSettings) -> SparkSession:
    """The session that is running, or else a new one."""
    if running := SparkSession.getActiveSession():
        return running
    if (settings.master or "local").startswith("local") and "PYSPARK_GATEWAY_PORT" not in os.environ:
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)  # Spark would take the first on the PATH.
    builder = SparkSession.builder.config("spark.ui.showConsoleProgress", False).enableHiveSupport()
    builder = builder.config(map=dict(settings.config))
    try:
        return (builder.master(settings.master) if settings.master else builder).getOrCreate()
    except Py4JJavaError as error:
        raise UserError(f"Spark did not start: {error.java_exception.getMessage()}") from None
    except PySparkException as error:
        raise UserError(f"Spark did not start. Is Java 17 or later installed? {error}") from None


def prepare_checkpoints(context: SparkContext, settings: SparkSettings) -> None:
    if context.getCheckpointDir():
        return
    if settings.checkpoint_dir:
        context.setCheckpointDir(settings.checkpoint_dir)
    elif str(context.master).startswith("local"):
        folder = TemporaryDirectory(prefix="tastemaker-")
        finalize(context, folder.cleanup)
        context.setCheckpointDir(f"file://{folder.name}")
    else:
        raise UserError(
            "Set spark.checkpoint_dir to a folder that every executor can write, such as "
            "hdfs:///tmp/tastemaker. Work is kept there, so that losing an executor loses little."
        )


def kept(records: RDD[Record], *, checkpoint: bool = False) -> RDD[Record]:
    """Keep the records once they are computed. A checkpoint also forgets how they were."""
    records.persist(StorageLevel.MEMORY_AND_DISK)
    # A plain RDD, unlike a mapped one, holds no Python reference to all of its ancestors.
    plain: RDD[Record] = RDD(records._jrdd, records.context, records._jrdd_deserializer)
    if checkpoint:
        plain.checkpoint()
    return plain


def discard(records: RDD[Any]) -> None:
    """Spark itself would leave the checkpoint's files for ever."""
    records.unpersist()
    if file := records.getCheckpointFile():
        context: Any = records.context
        path = context._jvm.org.apache.hadoop.fs.Path(file)
        path.getFileSystem(context._jsc.hadoopConfiguration()).delete(path, True)


def one_thread() -> AbstractContextManager[None]:
    """For a task: Spark already runs one on each core."""
    return limited_to(Resources(threads=1))


@contextmanager
def user_errors() -> Iterator[None]:
    """Bring out a mistake that a task found, or a table that Spark did not, without Java's stack."""
    try:
        yield
    except AnalysisException as error:
        raise UserError(f"Spark: {str(error).splitlines()[0]}") from None
    except (Py4JJavaError, PySparkException) as error:
        if raised := _RAISED_IN_TASK.search(str(error)):
            raise UserError(raised[1].strip()) from None
        raise
