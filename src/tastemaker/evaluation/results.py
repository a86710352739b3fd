"""What an evaluation holds. `dataclasses.asdict` of an Evaluation is its JSON."""

from dataclasses import dataclass, field
from typing import Any, Literal

BASELINE = "popular"
CLICK_RATE = "item CTR"
CAUTION = (
    "Offline results favour whatever produced the log: people can only like what they were shown. "
    "Confirm a winner in an A/B test."
)


@dataclass(frozen=True)
class Estimate:
    """A mean over users. One user gives no interval, and the baseline has no difference from itself."""

    value: float
    interval: tuple[float, float] | None = None
    difference: float | None = None
    """From the baseline, on the same users."""
    difference_interval: tuple[float, float] | None = None

    @property
    def verdict(self) -> str:
        if self.difference_interval is None:
            return "" if self.difference is None else "too few users"
        low, high = self.difference_interval
        return "better" if low > 0 else "worse" if high < 0 else "within noise"


@dataclass(frozen=True)
class Group:
    """Some of the test's users or likes. With several windows, a user counts once in each."""

    users: int
    pairs: int
    models: dict[str, dict[str, Estimate]]
    """By model, then by metric."""


@dataclass(frozen=True)
class Evaluation:
    k: int
    confidence: float
    tested_on: str
    users: int
    pairs: int
    models: dict[str, dict[str, Estimate]]
    """By model: recall, precision, ndcg, map, mrr, hit, coverage, novelty and popularity_bias."""
    groups: dict[str, Group]
    """Those of first-time, repeat, known users and new users that the test has."""
    actions: dict[str, Group]
    windows: dict[str, Group]
    click_order: Group | None
    """Each model's `auc`, where the test has impressions."""
    settings: dict[str, dict[str, Any]]
    """The [model] table of each model, as last trained."""
    counts: dict[str, int]
    """test_users, sampled_users, unknown_item_pairs, hidden_pairs, users_with_only_hidden_pairs,
    users_without_likes and, for a file of lists, users_without_list."""
    notes: list[str] = field(default_factory=list)
    baseline: str = BASELINE
    format: Literal[1] = 1

    def __str__(self) -> str:
        from tastemaker.evaluation.tables import as_text

        return as_text(self)
