"""How a CSV file is laid out: its separator, and where its header and its rows begin."""

import csv
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from io import StringIO
from itertools import islice

import duckdb

from tastemaker.data.columns import is_position, is_usual, plain
from tastemaker.data.settings import Location
from tastemaker.data.workspace import Workspace, literal

MAX_LINE_BYTES = 2_000_000
ROWS_EXAMINED = 200


@dataclass(frozen=True)
class Layout:
    separator: str
    escape: str
    skip: int
    """Lines before the first row, the header among them."""
    columns: tuple[str, ...]


def find_layout(space: Workspace, head: str, location: Location) -> Layout:
    separator, escape = _sniff(space, head)
    separator = location.separator or separator
    # The csv module takes one character, and a separator such as "::" has more.
    lines = StringIO(head.replace(separator, "\x1f").replace("\0", ""), newline=None)
    rows = list(
        islice(
            csv.reader(lines, delimiter="\x1f", escapechar=None if escape == '"' else escape), ROWS_EXAMINED
        )
    )
    rows = [[cell.strip() for cell in row] for row in rows]
    settings = [getattr(location, role, None) for role in ("user", "item")]
    first = _first_row(rows, [plain(str(name)) for name in settings if name and not is_position(name)])
    has_header = location.header
    if has_header is None:
        has_header = not any(map(is_position, settings)) or _looks_like_header(rows[first:])
    names = _column_names(rows[first] if has_header else [""] * len(rows[first]))
    return Layout(separator, escape, first + has_header, names)


def _sniff(space: Workspace, head: str) -> tuple[str, str]:
    sample = space.new_file(".csv")
    lines = [line for line in head.splitlines() if line.strip()][:ROWS_EXAMINED]
    sample.write_text("\n".join(lines) + "\n", encoding="utf-8")
    with suppress(duckdb.InvalidInputException):
        [(separator, escape, width)] = space.rows(
            f"SELECT Delimiter, Escape, len(Columns) FROM sniff_csv({literal(sample)}, "
            "quote = '\"', all_varchar = true, ignore_errors = true, comment = '')"
        )
        if width > 1:
            return separator, "\\" if escape == "\\" else '"'
    with suppress(csv.Error):  # DuckDB tries neither spaces nor Hive's control character.
        return csv.Sniffer().sniff("\n".join(line[:500] for line in lines[-20:]), ",;\t|\x01 ").delimiter, '"'
    return ",", '"'


def _first_row(rows: list[list[str]], wanted: list[str]) -> int:
    """Pass over a title or notes: the table starts at its header, or else at its first well-filled row."""
    filled = [sum(map(bool, row)) for row in rows]
    usual_fill = Counter(count for count in filled if count).most_common(1)[0][0] if any(filled) else 0
    for at, row in enumerate(rows[:30]):
        if sum(is_usual(cell) or plain(cell) in wanted for cell in row) >= 2:
            return at
    return next(
        at for at, count in enumerate(filled) if count >= min(usual_fill, 2) and count * 2 > usual_fill - 1
    )


def _looks_like_header(rows: list[list[str]]) -> bool:
    if sum(map(is_usual, rows[0])) >= 2:
        return True
    has_digits = [any(re.search(r"\d", cell) for cell in row) for row in rows[:20] if any(row)]
    return len(has_digits) > 1 and not has_digits[0] and all(has_digits[1:])


def _column_names(cells: list[str]) -> tuple[str, ...]:
    """A column with no name, or with one that is taken, goes by its position."""
    names: dict[str, str] = {}
    for position, cell in enumerate(cells, 1):
        name = cell.strip('" ').replace("\x1f", " ")
        name = name if name and name.lower() not in names else f"column{position}"
        names[name.lower()] = name
    return tuple(names.values())
