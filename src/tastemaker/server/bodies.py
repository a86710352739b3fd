"""What requests and answers look like, with their limits."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StrictBool, StrictFloat, model_validator

from tastemaker.eventlog.event import MAX_AMOUNT, MAX_TEXT, Event, Id
from tastemaker.recommender.settings import Rules

DEFAULT_N = 10
MAX_N = 1_000
MAX_EVENTS = 10_000
MAX_IDS = 10_000
MAX_FIELDS = 64
MAX_VALUE = 4_096

_Score = Annotated[StrictFloat, Field(ge=-MAX_AMOUNT, le=MAX_AMOUNT)]
_Text = Annotated[str, Field(max_length=MAX_VALUE)]
_Attribute = StrictBool | int | float | _Text | Annotated[list[_Text], Field(max_length=MAX_TEXT)] | None

Events = Annotated[
    list[Event],
    Field(max_length=MAX_EVENTS, fail_fast=True),
    BeforeValidator(lambda given: [given] if isinstance(given, dict) else given),
]


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class ListRequest(_Body):
    """With neither a user nor a history, the answer is the popular list."""

    user_id: Id | None = None
    history: (
        Annotated[list[Id], Field(max_length=MAX_IDS)]
        | Annotated[dict[Id, _Score], Field(max_length=MAX_IDS)]
        | None
    ) = Field(
        None, description="Item ids, or item ids with scores. It adds to the user's own, and is not stored."
    )
    candidates: list[Id] | None = Field(None, max_length=MAX_IDS, description="Rank only these.")
    n: int | None = Field(None, ge=1, le=MAX_N, description=f"Default: {DEFAULT_N}, or every candidate.")
    rules: Rules | None = None


class ItemUpdate(BaseModel):
    """Any other field sets that catalog column, such as `price` or `categories`."""

    model_config = ConfigDict(extra="allow", allow_inf_nan=False)
    __pydantic_extra__: dict[str, _Attribute] = Field(init=False)

    available: StrictBool = Field(True, description="Left as it is, if left out.")

    @model_validator(mode="after")
    def _limit_fields(self) -> Self:
        if len(self.fields) > MAX_FIELDS or any(not 0 < len(name) <= MAX_TEXT for name in self.fields):
            raise ValueError(f"give at most {MAX_FIELDS} fields, with names of 1 to {MAX_TEXT} characters")
        return self

    @property
    def fields(self) -> dict[str, Any]:
        return self.model_dump(exclude_unset=True)


class Availability(_Body):
    available: list[Id] = Field(default_factory=list, fail_fast=True)
    unavailable: list[Id] = Field(default_factory=list, fail_fast=True, description="Wins over `available`.")
    others: Literal["unchanged", "unavailable", "catalog"] = Field(
        "unchanged",
        description="What becomes of every other item. `unavailable` suits a list of who is on air.",
    )


class ListedItem(BaseModel):
    item_id: str
    score: float = Field(description="Comparable only within one source.")
    source: str = Field(description="The model's name, or popular, catalog, content, pinned or new.")


class ItemList(BaseModel):
    items: list[ListedItem]
    request_id: str
    arm: str | None = Field(description="The user's arm, while an experiment is running.")
    model_version: str


class EventReceipt(BaseModel):
    accepted: int
    duplicates: int = Field(description="Events whose event_id had been seen.")
    erased: int = Field(description="Events of erased users, which are not stored.")


class Done(BaseModel):
    ok: bool = True


class Problem(BaseModel):
    detail: str = Field(description="What is wrong, and with which field.")
