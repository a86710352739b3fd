"""The scoring recipe, as plain SQL: what one event is worth, and how a pair's events add up.

Its expressions read a row with `action` (lower case, or null), `time` (epoch seconds) and the
source's own columns, renamed by `field_name`.
"""

import string
from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

import duckdb

from tastemaker.data.expressions import Expression, field_name, parse_expression
from tastemaker.data.settings import Scoring
from tastemaker.data.workspace import literal, literals, quoted

IMPRESSIONS = ("impression", "impressions", "imp", "exposure", "expose", "show", "shown", "曝光", "展示")
SEARCHES = ("search", "searches", "searched", "query", "搜索")
CLICKS = ("click", "clicks", "clicked", "点击")
AGAINST = (
    *("dislike", "dislikes", "disliked", "unlike", "hate", "downvote", "thumbs_down", "not_interested"),
    *("hide", "block", "report", "skip", "unfollow", "unsubscribe", "remove_from_cart", "removefromcart"),
    *("return", "returns", "returned", "refund", "refunded", "cancel", "cancelled", "canceled"),
    *("不喜欢", "不感兴趣", "退货", "退款", "取消关注"),
)
LARGEST_SCORE = 1e18
DAY = 86_400
_NARROW = string.ascii_letters + string.digits + "_-"
_WIDE = "".join(chr(ord(letter) + 0xFEE0) for letter in _NARROW)


def action_name(given: str) -> str:
    return given.translate(str.maketrans(_WIDE, _NARROW)).strip().lower()


def action_sql(text: str) -> str:
    narrowed = f"translate({text}, {literals([_WIDE, _NARROW])})"
    return f"lower(trim(CASE WHEN strlen({text}) > length({text}) THEN {narrowed} ELSE {text} END))"


def is_one_of(actions: Collection[str]) -> str:
    return f"coalesce(action IN ({literals(actions)}), false)" if actions else "false"


@dataclass(frozen=True)
class Recipe:
    scoring: Scoring
    score: Expression | None
    weights: dict[str, Expression]
    filter: Expression | None

    @classmethod
    def parse(cls, connection: duckdb.DuckDBPyConnection, scoring: Scoring) -> Self:
        def parsed(key: str, given: str | float) -> Expression:
            return parse_expression(connection, f"scoring.{key}", given)

        return cls(
            scoring,
            parsed("score", scoring.score) if scoring.score else None,
            {action_name(action): parsed(f"weights.{action}", w) for action, w in scoring.weights.items()},
            parsed("filter", scoring.filter) if scoring.filter else None,
        )

    @property
    def expressions(self) -> list[Expression]:
        return [one for one in (self.score, *self.weights.values(), self.filter) if one]

    def scored(self, rows: str, numbers: Collection[str], lacking: Collection[str] = ()) -> str:
        """Add `score` and `hides` to a query. Blank `numbers` are 0, lest no tip erase the watch time."""
        names = {quoted(field_name(column)) for column in numbers}
        if zeros := ", ".join(f"coalesce({name}, 0) AS {name}" for name in sorted(names)):
            rows = f"SELECT * REPLACE ({zeros}) FROM ({rows})"
        return f"SELECT *, {self.worth(lacking)} AS score, {self.hides()} AS hides FROM ({rows})"

    def worth(self, lacking: Collection[str] = ()) -> str:
        """One event's score, or null if its action does not count.

        `lacking` names the columns that this source does not have. An expression with none of its
        columns is worth 1, so that a bare "purchase" still counts under a score of "Quantity".
        """

        def value(expression: Expression | None) -> str:
            if not expression or (expression.columns and all(c in lacking for c in expression.columns)):
                return "1"
            return f"coalesce(CAST({expression.sql} AS DOUBLE), 0)" if expression.columns else expression.sql

        score = f"CAST({value(self.score)} AS DOUBLE)"
        if not self.weights:
            ignored = is_one_of(IMPRESSIONS + SEARCHES)
            return (
                f"CASE WHEN {ignored} THEN NULL WHEN {is_one_of(AGAINST)} THEN -abs({score}) ELSE {score} END"
            )
        cases = []
        for action, weight in self.weights.items():
            factor = value(weight)
            # A return may have both a negative weight and a negative quantity, and must stay negative.
            product = f"{factor} * CASE WHEN {factor} < 0 THEN abs({score}) ELSE {score} END"
            cases.append(f"WHEN action = {literal(action)} THEN {'NULL' if weight.sql == '(0)' else product}")
        return f"CAST(CASE {' '.join(cases)} END AS DOUBLE)"

    def passes(self, lacking: Collection[str] = ()) -> str:
        """Whether an event meets the filter. A source that lacks one of its columns is not filtered."""
        if not self.filter or any(column in lacking for column in self.filter.columns):
            return "true"
        return f"coalesce(CAST({self.filter.sql} AS BOOLEAN), false)"

    def hides(self) -> str:
        """Whether an event keeps its item out of the user's lists."""
        hide_seen = self.scoring.hide_seen
        if isinstance(hide_seen, list):
            return is_one_of([action_name(action) for action in hide_seen])
        return f"NOT {is_one_of(IMPRESSIONS + SEARCHES)}" if hide_seen else "false"

    def window_start(self, as_of: int | None) -> int | None:
        """The first second that counts."""
        days = self.scoring.window_days
        return None if days is None or as_of is None else as_of - round(days * DAY) + 1

    def reading_start(self, as_of: int | None) -> int | None:
        """The first second that must be read. What must stay hidden is looked for in all of history."""
        return None if self.scoring.hide_seen else self.window_start(as_of)

    def decayed(self, score: str, as_of: int | None) -> str:
        if self.scoring.half_life_days is None or as_of is None:
            return score
        half_lives = (
            f"greatest({as_of} - coalesce(time, {as_of}), 0) / {self.scoring.half_life_days * DAY:.17e}"
        )
        return f"{score} * power(0.5, least({half_lives}, 500))"

    @property
    def gives_whole_numbers(self) -> bool:
        weights = self.scoring.weights.values()
        plain = self.score is None and self.scoring.half_life_days is None
        return plain and all(not isinstance(w, str) and w == int(w) and abs(w) < 2**20 for w in weights)

    def total(self, score: str) -> str:
        """An aggregate that adds scores as integers, so that row order cannot change the sum.

        Fractions keep nine decimals, which makes 0.1 + 0.2 - 0.3 exactly nothing. Small scores keep
        eighteen and round away from zero, so that none vanishes. Training's kernel gives the same sums.
        """
        if self.gives_whole_numbers:
            return f"sum({score})"  # Doubles add small whole numbers exactly.
        whole = f"CAST(sum(CAST(trunc({score}) AS BIGINT)) AS DOUBLE)"
        fraction = (
            f"CASE WHEN abs({score}) >= 1e-2 "
            f"THEN CAST(({score} - trunc({score})) * 1e9 AS BIGINT) * 1000000000 "
            f"ELSE CAST(sign({score}) * greatest(abs({score}) * 1e18, 1) AS BIGINT) END"
        )
        return f"({whole} + CAST(sum({fraction}) AS DOUBLE) / 1e18)"
