"""One source's rows in the canonical columns, each with its score or the reason that it has none."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import duckdb

from tastemaker.data.columns import missing_column, named
from tastemaker.data.expressions import field_name
from tastemaker.data.histories import LAST_SECOND
from tastemaker.data.reasons import Reason, first_reason
from tastemaker.data.recipe import LARGEST_SCORE, Recipe, action_name, action_sql
from tastemaker.data.settings import CatalogSource, Source
from tastemaker.data.table import Field, Table
from tastemaker.data.times import as_time, find_time
from tastemaker.data.values import (
    BLANKS,
    INTEGERS,
    as_id,
    as_number,
    as_text,
    as_written,
    is_unreadable,
    lost_digits,
)
from tastemaker.data.workspace import first_line, literal, literals, quoted
from tastemaker.errors import UserError, did_you_mean


@dataclass(frozen=True)
class Admission:
    """What all sources share: the type of their ids, and tables whose `id` says who may count."""

    integer_users: bool
    integer_items: bool
    erased_users: str | None
    listed_items: str | None
    catalog: CatalogSource


class Feed:
    def __init__(self, table: Table, source: Source, recipe: Recipe, known_users: str | None = None) -> None:
        self.table, self.source, self.recipe, self.known_users = table, source, recipe, known_users
        self.user, self.item = self._required("user"), self._required("item")
        self.time, self.event_id = find_time(table), table.find("event_id")
        self.action = None if source.fixed_action else table.find("action")
        if self.user == self.item:
            raise UserError(f"The user and the item are both column '{self.user.name}' of {table.name}.")
        if self.event_id in (self.user, self.item, self.action):
            self.event_id = None
        self.named = {column: self._lookup(column) for one in recipe.expressions for column in one.columns}
        """The source's column for each name that the recipe uses."""
        self.lacking = [column for column, field in self.named.items() if field is None]

    @property
    def roles(self) -> dict[str, str]:
        """The column that was understood as each role."""
        found = {role: getattr(self, role) for role in ("user", "item", "time", "action", "event_id")}
        return {role: field.name for role, field in found.items() if field}

    @property
    def has_actions(self) -> bool:
        return bool(self.action or self.source.fixed_action)

    def query(
        self, admission: Admission, since: int | None = None, extra: dict[str, str] | None = None
    ) -> str:
        """user_id, item_id, time, action, event_id, score, hides and dropped (a Reason, or null).

        `extra` adds columns, computed from `source_row`.
        """
        user = as_id(self.table, self.user, integer=admission.integer_users)
        item = as_id(self.table, self.item, integer=admission.integer_items)
        event_id = as_text(self.table, self.event_id) if self.event_id else "CAST(NULL AS VARCHAR)"
        fields = [f"{sql} AS {quoted(name)}" for name, (sql, _) in self._fields.items()]
        extra = extra or {}
        original = "".join(f", {sql} AS {name}" for name, sql in extra.items())
        typed = (
            f"SELECT {user} AS user_id, {item} AS item_id, {self._time} AS time, {self._action} AS action, "
            f"{', '.join([f'{event_id} AS event_id', *fields, *self._raw_checks()])}{original} "
            f"FROM ({self.table.rows(self.time, since)}) AS source_row"
        )
        numbers = [column for column in self.named if self._fields[field_name(column)][1]]
        judged = f"SELECT *, {self._reason(admission)} AS reason FROM ({typed})"
        scored = self.recipe.scored(judged, numbers, self.lacking)
        absurd = f"reason IS NULL AND NOT abs(score) < {LARGEST_SCORE}"
        return (
            f"SELECT user_id, item_id, time, action, event_id, score, hides, "
            f"{first_reason({Reason.BAD_SCORE: absurd}, 'reason')} AS dropped"
            f"{''.join(f', {name}' for name in extra)} FROM ({scored})"
        )

    def check_expressions(self) -> None:
        """Bind each expression alone, so that a mistake names its setting."""
        fields = ", ".join(f"{sql} AS {quoted(name)}" for name, (sql, _) in self._fields.items())
        for expression in self.recipe.expressions:
            if any(column in self.lacking for column in expression.columns) or not expression.columns:
                continue
            typed = f"SELECT {fields} FROM ({self.table.preview()}) LIMIT 100"
            try:
                self.table.space.rows(f"SELECT 1 FROM ({typed}) WHERE CAST({expression.sql} AS DOUBLE) = 0")
            except (duckdb.ProgrammingError, duckdb.DataError) as error:
                texts = [f"'{c}'" for c in expression.columns if not self._fields[field_name(c)][1]]
                hint = f" These columns hold text, not numbers: {', '.join(texts)}." if texts else ""
                cause = first_line(error).replace(field_name(""), "")
                raise UserError(f"{expression.setting} fails on {self.table.name}: {cause}{hint}") from None

    def _required(self, role: str) -> Field:
        if field := self.table.find(role):
            return field
        raise missing_column(role, list(self.table.fields), self.table.name, "source")

    def _lookup(self, column: str) -> Field | None:
        if name := named(column, list(self.table.fields)):
            return self.table.fields[name]
        if column.lower() == "action" and self.source.fixed_action:
            return Field(column, self._action, duckdb.sqltypes.VARCHAR)
        return {"user_id": self.user, "item_id": self.item, "action": self.action}.get(column.lower())

    @cached_property
    def _time(self) -> str:
        return as_time(self.table, self.time) if self.time else "CAST(NULL AS BIGINT)"

    @cached_property
    def _action(self) -> str:
        if self.action:
            cleaned = action_sql(as_text(self.table, self.action))
            if self.action.type.id != "varchar":
                return cleaned
            # Comparing with the few spellings known to be clean is cheaper than cleaning every cell.
            usual = Counter(self.table.sample(self.action)).most_common(8)
            clean = [cell for cell, _ in usual if re.fullmatch("[a-z0-9_\u4e00-\u9fff]+", cell)]
            is_clean = " OR ".join(f"{self.action.sql} = {literal(one)}" for one in clean) or "false"
            return f"CASE WHEN {is_clean} THEN {self.action.sql} ELSE {cleaned} END"
        fixed = self.source.fixed_action
        return literal(action_name(fixed)) if fixed else "CAST(NULL AS VARCHAR)"

    @cached_property
    def _fields(self) -> dict[str, tuple[str, bool]]:
        """For each column that the recipe uses: SQL for its value, and whether that is a number."""
        return {field_name(column): self._typed(field) for column, field in self.named.items()}

    def _typed(self, field: Field | None) -> tuple[str, bool]:
        if field is None:
            return "NULL", False
        if field.type.id == "varchar" and field in (self.user, self.item, self.action):
            return as_text(self.table, field), False
        if field.type.id == "varchar" and field == self.time:
            return f"make_timestamp(({self._time}) * 1000000)", False
        if field.name in self.table.fields and (number := as_number(self.table, field)):
            return number, True
        return as_written(self.table, field), False

    def _raw_checks(self) -> list[str]:
        """Facts that need the cells as they were saved."""
        bad_numbers = []
        for column, field in self.named.items():
            value, is_number = self._fields[field_name(column)]
            if field and field.type.id == "varchar" and is_number:
                bad_numbers.append(is_unreadable(field, value))
        imprecise = [test for field in (self.user, self.item) if (test := lost_digits(field))]
        return [
            f"{self.time.sql if self.time else 'NULL'} AS raw_time",
            f"{' OR '.join(bad_numbers) or 'false'} AS bad_number",
            f"{' OR '.join(imprecise) or 'false'} AS lost_digits",
        ]

    def _reason(self, admission: Admission) -> str:
        table, needs_time = self.table, self.time and self.recipe.scoring.needs_times
        blank = Reason.BROKEN_LINE if table.blank_is_broken else Reason.BLANK
        header = f"user_id = {literal(self.user.name)} AND item_id = {literal(self.item.name)}"
        has_time = f"trim(CAST(raw_time AS VARCHAR)) NOT IN ({literals(BLANKS)})"
        bad_time = f"CASE WHEN time IS NULL THEN {has_time} ELSE time NOT BETWEEN 0 AND {LAST_SECOND} END"
        return first_reason(
            {
                blank: "user_id IS NULL AND item_id IS NULL AND raw_time IS NULL AND action IS NULL",
                Reason.HEADER: header if table.hand_written and not self.user.name.isdecimal() else None,
                Reason.NO_USER: "user_id IS NULL",
                Reason.ERASED: _is_in("user_id", admission.erased_users),
                Reason.NO_ITEM: "item_id IS NULL",
                Reason.LOST_DIGITS: "lost_digits",
                Reason.BAD_TIME: bad_time if self.time else None,
                Reason.NO_TIME: "time IS NULL" if needs_time else None,
                Reason.BAD_NUMBER: "bad_number",
                Reason.FILTERED: f"NOT {self.recipe.passes(self.lacking)}",
                Reason.UNKNOWN_USER: _is_in("CAST(user_id AS VARCHAR)", self.known_users, "NOT IN"),
                Reason.UNKNOWN_ITEM: _is_in("item_id", admission.listed_items, "NOT IN"),
            }
        )


def _is_in(value: str, table: str | None, operator: str = "IN") -> str | None:
    return table and f"{value} {operator} (SELECT id FROM {table} WHERE id IS NOT NULL)"


def all_integers(fields: Sequence[Field]) -> bool:
    return all(field.type.id in INTEGERS for field in fields)


def check_recipe(feeds: Sequence[Feed], recipe: Recipe) -> None:
    """Refuse settings that no source can satisfy."""
    names = " or ".join(feed.table.name for feed in feeds)
    for expression in recipe.expressions:
        for column in expression.columns:
            if all(column in feed.lacking for feed in feeds):
                hint = did_you_mean(
                    column, dict.fromkeys(name for feed in feeds for name in feed.table.fields)
                )
                raise UserError(f"{expression.setting}: there is no column '{column}' in {names}. {hint}")
    scoring = recipe.scoring
    for key in ("window_days", "half_life_days", "as_of"):
        if getattr(scoring, key) and not any(feed.time for feed in feeds):
            raise UserError(f"scoring.{key} needs times, and none were found in {names}. Use --time COLUMN.")
    for feed in feeds:
        if not feed.has_actions and (
            scoring.weights or (scoring.hide_seen and scoring.hide_seen is not True)
        ):
            key = "weights" if scoring.weights else "hide_seen"
            raise UserError(
                f"scoring.{key} names actions, and none were found in {feed.table.name}. "
                "Use --action COLUMN, or --set source.fixed_action=NAME if it holds one kind."
            )
        feed.check_expressions()
