"""The [evaluation] table."""

from typing import Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from tastemaker.data.settings import PathText
from tastemaker.section import Section


class EvaluationSettings(Section):
    split: Literal["time", "random", "leave-last-out"] | None = None
    """Default: time, or random for a log without times."""
    test_days: PositiveFloat | None = None
    """The length of the test period. Default: the newest `test_share` of the likes, or a month if ample."""
    test_share: float = Field(0.2, gt=0, lt=1)
    windows: int = Field(1, ge=1, le=100)
    """How many test periods in a row, each with models trained on all that came before it."""
    test: PathText | None = None
    """Test events laid out like the source, in place of any split."""
    lists: PathText | None = None
    """Another system's lists to score: user_id, item_id, and rank or score."""
    models: list[str | dict[str, Any]] = Field(default_factory=list)
    """Names, or whole [model] tables, to compare. Default: the [model] table."""
    k: int = Field(10, ge=1, le=1000)
    """The length of the lists that are judged."""
    max_users: PositiveInt = 50_000
    """Above this many test users, a sample is judged."""
    confidence: float = Field(0.95, ge=0.5, lt=1)
    seed: NonNegativeInt = 0

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.windows > 1 and (self.test or self.lists or self.split not in (None, "time")):
            raise ValueError("Several windows need a split by time, and no `test` or `lists` file.")
        return self
