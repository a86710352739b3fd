"""The [spark] table."""

from pydantic import Field

from tastemaker.section import Section


class SparkSettings(Section):
    master: str | None = None
    """Such as "yarn" or "spark://host:7077". Default: what spark-submit was given, or this machine."""
    config: dict[str, str | int | bool] = Field(default_factory=dict)
    """Spark's own settings, with quoted keys: "spark.executor.memory" = "8g"."""
    checkpoint_dir: str | None = None
    """A folder that every executor can write, such as hdfs:///tmp/tastemaker. A cluster needs one."""
    task_rows: int = Field(2_000_000, ge=100)
    """About the most events, or users' factors, that a task holds. Lower it if tasks run out of memory."""
    scores_table: str | None = None
    """The Hive table that gets user_id, item_id and score."""
    lists_table: str | None = None
    """The Hive table that gets user_id, item_id, rank, score and source."""
    n: int = Field(500, ge=1)
    """Items in each list of `lists_table`."""
