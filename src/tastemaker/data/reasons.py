"""Why a row may not count. Rows carry the number; reports show the words."""

from enum import IntEnum


class Reason(IntEnum):
    BROKEN_LINE = 1
    BAD_TIME = 2
    BAD_NUMBER = 3
    BAD_SCORE = 4
    LOST_DIGITS = 5
    BLANK = 6
    HEADER = 7
    NO_USER = 8
    NO_ITEM = 9
    NO_TIME = 10
    ERASED = 11
    FILTERED = 12
    UNKNOWN_USER = 13
    UNKNOWN_ITEM = 14
    DUPLICATE = 15
    TOO_OLD = 16
    TOO_NEW = 17
    IMPRESSION = 18
    SEARCH = 19
    NO_WEIGHT = 20
    RARE_ITEM = 21
    RARE_USER = 22

    @property
    def words(self) -> str:
        return _WORDS[self]

    @property
    def is_unreadable(self) -> bool:
        return self <= Reason.LOST_DIGITS


_WORDS = {
    Reason.BROKEN_LINE: "malformed line",
    Reason.BAD_TIME: "unreadable time",
    Reason.BAD_NUMBER: "unreadable number",
    Reason.BAD_SCORE: "score is infinite or absurdly large",
    Reason.LOST_DIGITS: "id lost digits as a float",
    Reason.BLANK: "blank row",
    Reason.HEADER: "repeated header",
    Reason.NO_USER: "no user",
    Reason.NO_ITEM: "no item",
    Reason.NO_TIME: "no time",
    Reason.ERASED: "erased user",
    Reason.FILTERED: "left out by the filter",
    Reason.UNKNOWN_USER: "user not among the known users",
    Reason.UNKNOWN_ITEM: "item not in the catalog",
    Reason.DUPLICATE: "duplicate event",
    Reason.TOO_OLD: "before the window",
    Reason.TOO_NEW: "after the window",
    Reason.IMPRESSION: "impression",
    Reason.SEARCH: "search",
    Reason.NO_WEIGHT: "action has no weight",
    Reason.RARE_ITEM: "item has too few users",
    Reason.RARE_USER: "user has too few items",
}


def first_reason(conditions: dict[Reason, str | None], otherwise: str = "NULL") -> str:
    """SQL for the first reason whose condition holds."""
    cases = " ".join(f"WHEN {test} THEN {int(reason)}" for reason, test in conditions.items() if test)
    return f"CAST(CASE {cases} ELSE {otherwise} END AS TINYINT)" if cases else f"CAST({otherwise} AS TINYINT)"
