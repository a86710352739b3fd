"""The [publish] table."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, ValidationInfo, field_validator

from tastemaker.section import Section

Format = Literal["json", "zset", "php"]
DEFAULT_KEY = "tastemaker:user:{user_id}"


class PublishSettings(Section):
    to: str | None = Field(default=None, repr=False)
    """A redis://, mysql://, postgresql:// or sqlite:// URL, or a .parquet, .csv or .jsonl file.
    ${NAME} stands for an environment variable, which is where a password belongs."""
    n: int = Field(default=100, ge=1)
    """Items in each user's list, and in the fallback list."""
    similar: int = Field(default=20, ge=0)
    """Items in each list of similar items; 0 publishes none. Not written to files."""
    format: Format = "json"
    """In Redis: a JSON array, a sorted set, or a PHP-serialised array."""
    key: str = DEFAULT_KEY
    """The exact Redis key of a user's list."""
    similar_key: str | None = None
    """The key of an item's similar items, with {item_id}. Default: tastemaker:similar:{item_id}."""
    fallback_key: str | None = None
    """The key of the list for unknown users. Default: tastemaker:fallback."""
    unavailable_key: str | None = None
    """The key of the set of items that readers must leave out. Default: tastemaker:unavailable."""
    allow_eviction: bool = False
    """Go on publishing when a full Redis would make room by evicting keys, whoever owns them."""
    table: str = Field(default="recommendations", pattern=r"^[a-z_][a-z0-9_]{0,31}$")
    """The SQL table of users' lists. The other tables add _similar, _fallback and _unavailable."""
    compact: bool = False
    """In Parquet: one row a user, with arrays, instead of one row an entry."""
    wait_seconds: NonNegativeFloat = 600
    """How long to wait for another publish to the same place to finish."""

    @field_validator("key", "similar_key")
    @classmethod
    def _has_its_placeholder(cls, template: str | None, field: ValidationInfo) -> str | None:
        placeholder = "{user_id}" if field.field_name == "key" else "{item_id}"
        if template is not None and template.count(placeholder) != 1:
            raise ValueError(f"The key must contain {placeholder} once, as in 'recs:{placeholder}'.")
        return template
