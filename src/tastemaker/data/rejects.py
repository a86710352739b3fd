"""Account for every row, and stop a run whose rows are not fit to train on."""

from collections import Counter
from collections.abc import Sequence

from tastemaker.data.feed import Admission, Feed
from tastemaker.data.interactions import BadRow, RowCounts
from tastemaker.data.reasons import Reason
from tastemaker.data.recipe import Recipe
from tastemaker.errors import UserError

SAMPLE_SIZE = 100
ALWAYS_TOLERATED = 5
"""In a tiny file one slip is a large share."""
ADVICE = {
    Reason.BROKEN_LINE: "Check source.separator and source.format.",
    Reason.BAD_TIME: "Check --time, or set source.date_format, such as '%d/%m/%Y %H:%M'.",
    Reason.BAD_NUMBER: "Check source.decimal and the columns that the score names.",
    Reason.BAD_SCORE: "Look for a division by zero in the score.",
    Reason.LOST_DIGITS: "Save the ids as text or as integers.",
}


def account_for_rows(
    feeds: Sequence[Feed], admission: Admission, since: int | None, read: int, dropped: dict[Reason, int]
) -> tuple[RowCounts, list[BadRow]]:
    counts = Counter(dropped)
    sample: list[BadRow] = []
    for feed in feeds:
        broken, lines = feed.table.broken_lines()
        read += broken
        counts += Counter({Reason.BROKEN_LINE: broken})
        sample += lines
        if any(reason.is_unreadable for reason in dropped):
            sample += unreadable_rows(feed, admission, since)
    return judge_rows(feeds, read, counts, sample), sample[:SAMPLE_SIZE]


def judge_rows(feeds: Sequence[Feed], read: int, counts: Counter[Reason], sample: list[BadRow]) -> RowCounts:
    unreadable = Counter({reason: rows for reason, rows in counts.items() if reason.is_unreadable})
    share = min(feed.source.max_bad_share for feed in feeds)
    bad = unreadable.total()
    if bad > share * read and (bad > ALWAYS_TOLERATED or bad == read or share == 0):
        examples = "".join(f"\n  {_describe(row)}" for row in sample[:3])
        raise UserError(
            f"{bad:,} of {read:,} rows are unreadable, such as:{examples}\n"
            f"{ADVICE[unreadable.most_common()[0][0]]} To go on without them, raise source.max_bad_share."
        )
    return RowCounts(read, {reason.words: counts[reason] for reason in sorted(counts)})


def nothing_liked(rows: RowCounts, actions: list[str], recipe: Recipe) -> UserError:
    if not rows.read:
        return UserError("There are no events to learn from: the source has no rows.")
    if rows.kept:
        return UserError(
            f"None of the {rows.kept:,} rows kept gives a user and item a total above zero. "
            "Check scoring.score and scoring.weights."
        )
    reasons = "".join(f"\n  {reason}: {count:,}" for reason, count in rows.dropped.items())
    message = f"None of the {rows.read:,} rows read was kept.{reasons}"
    if Reason.NO_WEIGHT.words in rows.dropped:
        message += f"\nscoring.weights names {list(recipe.weights)}, and the events have {actions}."
    if Reason.UNKNOWN_ITEM.words in rows.dropped:
        message += "\nCheck that catalog.item holds the events' ids, or set catalog.only_listed=false."
    return UserError(message)


def unreadable_rows(feed: Feed, admission: Admission, since: int | None) -> list[BadRow]:
    rows = feed.query(admission, since, {"original": "to_json(source_row)"})
    found = feed.table.space.rows(
        f"SELECT dropped, left(original, 1000) FROM ({rows}) "
        f"WHERE dropped <= {Reason.LOST_DIGITS} LIMIT {SAMPLE_SIZE}"
    )
    return [BadRow(feed.table.name, Reason(reason).words, row) for reason, row in sorted(found)]


def _describe(row: BadRow) -> str:
    place = f"{row.source}, line {row.line}" if row.line else row.source
    return f"{place}: {row.reason}: {row.row[:200]!r}"
