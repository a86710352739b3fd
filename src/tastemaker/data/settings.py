"""The [source], [catalog] and [scoring] tables of tastemaker.toml."""

import codecs
import os
from datetime import date, datetime
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, field_validator

from tastemaker.section import Section

Column = PositiveInt | str
"""A column's name, or its position from 1."""

Format = Literal["csv", "json", "parquet", "xlsx", "matrix"]


def _path_as_text(given: Any) -> Any:
    return os.fspath(given) if isinstance(given, os.PathLike) else given


def _number_as_text(given: Any) -> Any:
    return str(given) if type(given) in (int, float) else given


PathText = Annotated[str, BeforeValidator(_path_as_text)]
Text = Annotated[str, BeforeValidator(_number_as_text)]


class Location(Section):
    """Where a table is, and how it was saved."""

    path: PathText | None = None
    """A file, glob, folder, "-" for standard input, s3:// address or database URL.
    ${NAME} is replaced by that environment variable."""
    format: Format | None = None
    """Default: by the file's extension, else csv. "matrix" is a ready users x items table."""
    table: str | None = None
    """The database table, or the workbook's sheet."""
    query: str | None = None
    """A SELECT in the database's own SQL, in place of `table`."""
    encoding: str | None = None
    """Such as "gbk" or "cp1252". Default: UTF-8, or what a byte-order mark says."""
    separator: Annotated[str, Field(min_length=1, max_length=4)] | None = None
    """Default: found from the first lines."""
    header: bool | None = None
    """Whether a row names the columns. Default: yes, unless columns are given by position."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. Needed only where the numbers could be read either way."""
    date_format: str | None = None
    """Such as "%d/%m/%Y %H:%M". Needed only where the dates could be read either way."""
    timezone: str = "UTC"
    """The zone of times that carry no offset, such as "Asia/Shanghai"."""

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            return name and codecs.lookup(name).name
        except LookupError:
            raise ValueError(f"'{name}' is not an encoding. Try gbk, cp1252 or utf-16.") from None

    @field_validator("separator", mode="before")
    @classmethod
    def _spelt_tab(cls, separator: Any) -> Any:
        return "\t" if separator in ("tab", r"\t") else separator


class Source(Location):
    """One table of events. Columns with usual names are found without being set."""

    user: Column | None = None
    item: Column | None = None
    time: Column | Literal[False] | None = None
    """false ignores a column that would be found by its name; likewise for `action` and `event_id`."""
    action: Column | Literal[False] | None = None
    event_id: Column | Literal[False] | None = None
    """Rows with the same event id, user, item and action count once."""
    fixed_action: Text | None = None
    """The action of every row, for a file that holds one kind."""
    known_users: PathText | None = None
    """Keep only these users: "table.column" in the same database, or a file that lists them."""
    user_ids: PathText | None = None
    """For a ready matrix: a file with the id of each row, one a line."""
    item_ids: PathText | None = None
    """For a ready matrix: a file with the id of each column, one a line."""
    max_bad_share: Annotated[float, Field(ge=0, le=1)] = 0.05
    """The run stops if a greater share of the rows is unreadable."""


class LoggedSource(Source):
    """Events from Tastemaker's own log, listed after the user's sources. They have times only if those do."""


class CatalogSource(Location):
    """The items. With no `path`, titles and the like come from columns of the events."""

    item: Column | None = None
    title: Column | None = None
    categories: Column | None = None
    tags: Column | None = None
    price: Column | None = None
    available: Column | None = None
    """A yes or no, or a stock count."""
    created: Column | None = None
    only_listed: bool = True
    """Drop events whose item is not in the catalog."""


class Scoring(Section):
    """How events become one score for each user and item."""

    score: Text | None = None
    """A SQL expression over the source's columns, such as "1000 * tip + watch_seconds". Default: 1."""
    weights: dict[str, float | str] = Field(default_factory=dict)
    """A number or SQL expression for each action, which multiplies `score`. Other actions do not count."""
    filter: str | None = None
    """A SQL condition that rows must meet."""
    window_days: PositiveFloat | None = None
    """Count only this many days, ending at `as_of`."""
    as_of: date | datetime | None = None
    """When the window ends; a date means the end of that day. Default: the newest event."""
    half_life_days: PositiveFloat | None = None
    """An event this old counts half."""
    scale: Literal["none", "log", "minmax"] = "none"
    """Applied to each pair's total."""
    cap_percentile: Annotated[float, Field(gt=0, le=100)] = 99
    """With minmax, totals at or above this percentile become 1."""
    hide_seen: bool | list[Text] = True
    """Never recommend what the user has acted on: true, false, or a list of actions."""
    min_item_users: PositiveInt = 1
    """Learn nothing from items that fewer users like."""
    min_user_items: PositiveInt = 1
    """Learn nothing from users who like fewer items."""
    max_user_total: PositiveFloat | None = None
    """An account whose totals add up to more is scaled down to this."""

    @property
    def needs_times(self) -> bool:
        return bool(self.window_days or self.half_life_days or self.as_of)

    @field_validator("as_of", mode="wrap")
    @classmethod
    def _date_or_time(cls, given: Any, _: object) -> date | datetime | None:
        # Left to pydantic, midnight would turn into a date, and so into the end of that day.
        if given is None or isinstance(given, date):
            return given
        text = str(given)
        return date.fromisoformat(text) if len(text) <= len("2026-01-31") else datetime.fromisoformat(text)

    @field_validator("weights", mode="before")
    @classmethod
    def _actions_as_text(cls, given: Any) -> Any:
        return {str(key): value for key, value in given.items()} if isinstance(given, dict) else given

    @field_validator("hide_seen", mode="before")
    @classmethod
    def _one_action(cls, given: Any) -> Any:
        is_action = isinstance(given, str) and given.lower() not in ("true", "false", "yes", "no")
        return given.split(",") if is_action else given
