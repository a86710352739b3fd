"""Hive tables and Parquet folders, read and written by the day."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Self

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as sql

from tastemaker.data.files import DAY_IN_PATH, LATEST_IN_DAY, day_of
from tastemaker.data.formats import format_of
from tastemaker.data.recipe import DAY
from tastemaker.data.settings import Location
from tastemaker.data.window import latest_plausible
from tastemaker.errors import UserError
from tastemaker.variables import with_variables

HIVE = "hive://"


def is_hive(location: Location) -> bool:
    return (location.path or "").startswith(HIVE)


def column_named(name: str) -> Column:
    """Even one with a dot in its name."""
    return sql.col(f"`{name.replace('`', '``')}`")


def hive_name(location: Location, table: str | None = None) -> str:
    """The table of hive://database.table, or another `table` of that database."""
    name, table = (location.path or "").removeprefix(HIVE), table or location.table
    if not table or "." in table or not name:
        return table or name
    return f"{name.rpartition('.')[0] or name}.{table}"


@dataclass(frozen=True)
class DailyTable:
    frame: DataFrame
    day: Column | None
    """A row's partition, as a number like 20260131."""
    newest: int | None
    """Epoch seconds at which the newest partition's day starts."""

    @classmethod
    def open(cls, spark: SparkSession, location: Location, frame: DataFrame | None = None) -> Self:
        if frame is not None:
            return cls._of(frame, frame.inputFiles())
        if location.query:
            return cls._of(frame := spark.sql(location.query), frame.inputFiles())
        if is_hive(location):
            name, partitions = hive_name(location), []
            frame = spark.table(name)
            if any(column.isPartition for column in spark.catalog.listColumns(name)):
                partitions = [f"{row[0]}/" for row in spark.sql(f"SHOW PARTITIONS {name}").collect()]
            return cls._of(frame, partitions)
        frame = spark.read.parquet(_parquet_path(location))
        return cls._of(frame, frame.inputFiles())

    @classmethod
    def _of(cls, frame: DataFrame, partitions: list[str]) -> Self:
        matches = (re.search(pattern, path) for path in partitions for pattern in DAY_IN_PATH)
        names = next((re.findall(r"(\w+)=", match[0]) for match in matches if match), [])
        if not names or not set(names) <= set(frame.columns):
            return cls(frame, None, None)
        parts = [sql.lpad(sql.col(name).cast("string"), 2, "0") for name in names[1:]]
        digits = sql.translate(sql.concat(sql.col(names[0]).cast("string"), *parts), "-", "")
        days = [day for path in partitions if (day := day_of(path)) and day <= latest_plausible()]
        return cls(frame, digits.try_cast("int"), max(days, default=None))

    def rows(self, since: int | None, until: int | None = None) -> DataFrame:
        """Every row of these seconds, and of the partitions around them, which may be in any time zone."""
        frame = self.frame
        if self.day is not None and since is not None:
            frame = frame.where(self.day.isNull() | (self.day > _day_number(since - LATEST_IN_DAY)))
        if self.day is not None and until is not None:
            frame = frame.where(self.day.isNull() | (self.day <= _day_number(until + DAY)))
        return frame


def replace_day(rows: DataFrame, table: str, day: date) -> None:
    """Replace one `day` partition, and create the table if need be."""
    spark = rows.sparkSession
    if not spark.catalog.tableExists(table):
        rows.limit(0).withColumn("day", sql.lit("")).write.partitionBy("day").saveAsTable(table, "parquet")
    wanted = [column.name for column in spark.catalog.listColumns(table) if not column.isPartition]
    if sorted(name.lower() for name in wanted) != sorted(rows.columns):
        raise UserError(
            f"The table {table} has the columns {', '.join(wanted)}, and needs {', '.join(rows.columns)}, "
            "partitioned by day. Name another table."
        )
    # A static overwrite deletes the day before it writes, so a failed run would leave none.
    changes = {
        "spark.sql.sources.partitionOverwriteMode": "dynamic",
        "hive.exec.dynamic.partition.mode": "nonstrict",
    }
    before = {key: spark.conf.get(key, None) for key in changes}
    try:
        for key, value in changes.items():
            spark.conf.set(key, value)
        rows.select(*wanted, sql.lit(day.isoformat()).alias("day")).write.insertInto(table, overwrite=True)
    finally:
        for key, old in before.items():
            spark.conf.unset(key) if old is None else spark.conf.set(key, old)


def _parquet_path(location: Location) -> str:
    if location.path is None:
        raise UserError(
            "There are no events to read. Name hive://database.table or a Parquet folder as SOURCE."
        )
    path = with_variables(location.path)
    is_database = path.startswith(("mysql", "mariadb", "postgres", "sqlite")) and "://" in path
    if is_database or (location.format or format_of(path) or "parquet") != "parquet" or path.endswith(".csv"):
        raise UserError(
            "On Spark, a source is hive://database.table or Parquet. Load anything else with spark.read, "
            "and pass that DataFrame to tastemaker.train."
        )
    return path


def _day_number(seconds: int) -> int:
    return int(datetime.fromtimestamp(max(seconds, 0), UTC).strftime("%Y%m%d"))
