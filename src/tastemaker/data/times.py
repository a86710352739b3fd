"""SQL that reads a column as epoch seconds."""

import re
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from duckdb.sqltypes import VARCHAR

from tastemaker.data.columns import usual
from tastemaker.data.table import Field, Table
from tastemaker.data.values import INTEGERS, NUMBERS, as_text
from tastemaker.data.workspace import literal, literals
from tastemaker.errors import UserError

CLOCKS = (" %H:%M:%S", " %H:%M", "", " %I:%M:%S %p", " %I:%M %p", " %H:%M:%S.%f", " %H:%M:%S %z")
DAY_FIRST = ("%d/%m/%y", "%d/%m/%Y", "%d-%m-%y", "%d-%m-%Y")
MONTH_FIRST = ("%m/%d/%y", "%m/%d/%Y", "%m-%d-%y", "%m-%d-%Y")
UNAMBIGUOUS = (
    *("%d.%m.%y", "%d.%m.%Y", "%Y.%m.%d", "%Y/%m/%d", "%Y-%m-%d", "%Y年%m月%d日"),
    *("%d-%b-%y", "%d-%b-%Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d/%b/%Y"),
    *("%a %d %b %Y", "%A %B %d %Y"),
)
COMPACT = {r"(19|20)\d\d[01]\d[0-3]\d": "%Y%m%d", r"(19|20)\d\d[01]\d[0-3]\d{7}": "%Y%m%d%H%M%S"}
OFFSET = r":\d\d(\.\d+)? ?(Z|UTC|GMT|[-+]\d\d(:?\d\d)?)$"
SPREADSHEET_DAYS = r"[3-6]\d{4}([.,]\d+)?"  # 1982 to 2091, counted from 1899-12-30


def zone_of(name: str, section: str = "source") -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise UserError(f"{section}.timezone: '{name}' is not a zone. Write one like Europe/Paris.") from None


def find_time(table: Table) -> Field | None:
    """The time column. One that holds only the clock is joined to the date beside it."""
    field = table.find("time")
    if not field or field.type.id not in ("varchar", "time"):
        return field
    date = usual(["date", "day", "日期"], list(table.fields))
    if not date or not _mostly(r"\d\d?:\d\d[\d:.]*( [AP]M)?", table.sample(field)):
        return field
    both = f"concat_ws(' ', {as_text(table, table.fields[date])}, {as_text(table, field)})"
    return Field(f"{date} and {field.name}", both, VARCHAR)


def as_time(table: Table, field: Field) -> str:
    """Null where blank or unreadable."""
    if field.type.id == "timestamp with time zone":
        return _seconds(field.sql)
    if field.type.id.startswith(("timestamp", "date")):
        return _local(table, f"CAST({field.sql} AS TIMESTAMP)")
    text = as_text(table, field)
    if table.location.date_format:
        return _formatted(table, text, [table.location.date_format])
    cells = table.sample(field)
    for pattern, spelling in COMPACT.items():
        if _mostly(pattern, cells):
            return _formatted(table, text, [spelling])
    if _mostly(SPREADSHEET_DAYS, cells):
        days = f"TRY_CAST(replace({text}, ',', '.') AS DOUBLE) - 25569"
        return _local(table, f"try(make_timestamp(CAST(round(({days}) * 86400) AS BIGINT) * 1000000))")
    if field.type.id in INTEGERS:
        return _epoch(f"TRY_CAST({field.sql} AS BIGINT)")
    number = field.sql if field.type.id in NUMBERS else f"TRY_CAST(CAST({field.sql} AS VARCHAR) AS DOUBLE)"
    epoch = _epoch(f"TRY_CAST(floor({number}) AS BIGINT)")
    if field.type.id in NUMBERS:
        return epoch
    if _mostly(r"\d+(\.\d*)?", cells):
        quick = f"CASE WHEN strlen({field.sql}) = 10 THEN TRY_CAST({field.sql} AS BIGINT) END"
        return f"coalesce({quick}, {epoch}, {_iso(table, text)})"
    if _mostly(r"\d{4}-\d\d-\d\d([T ][\d:.]+ ?(Z|UTC|[-+][\d:]+)?)?", cells):
        is_usual = f"strlen({field.sql}) = 19 AND prefix({field.sql}, '20')"
        quick = f"CASE WHEN {is_usual} THEN {_local(table, f'TRY_CAST({field.sql} AS TIMESTAMP)')} END"
        return f"coalesce({quick}, {_iso(table, text)}, {_spelt_out(table, text, UNAMBIGUOUS)}, {epoch})"
    order = _day_month_order(table, field, cells)
    return f"coalesce({_spelt_out(table, text, order + UNAMBIGUOUS, cells)}, {_iso(table, text)}, {epoch})"


def _mostly(pattern: str, cells: list[str]) -> bool:
    return sum(bool(re.fullmatch(pattern, cell)) for cell in cells) * 2 > len(cells)


def _seconds(moment: str) -> str:
    return f"epoch_us({moment}) // 1000000"


def _epoch(number: str) -> str:
    """Seconds, milli-, micro- and nanoseconds since 1973 do not overlap, so each row tells its own unit."""
    return (
        f"CASE WHEN {number} < {10**11} THEN {number} WHEN {number} < {10**14} THEN {number} // {10**3} "
        f"WHEN {number} < {10**17} THEN {number} // {10**6} ELSE {number} // {10**9} END"
    )


def _local(table: Table, moment: str) -> str:
    zone = table.location.timezone
    if zone == "UTC":
        return _seconds(moment)
    return _seconds(f"timezone({literal(zone_of(zone, table.section).key)}, {moment})")


def _iso(table: Table, text: str) -> str:
    # A cast to TIMESTAMP ignores an offset, and reads 03/04/26 as the year 3.
    naive = f"TRY_CAST({text} AS TIMESTAMP)"
    offset = f"TRY_CAST(regexp_replace({text}, ' ([-+][0-9:]+)$', '\\1') AS TIMESTAMPTZ)"
    return (
        f"CASE WHEN NOT ({text} LIKE '19__-%' OR {text} LIKE '2___-%') THEN NULL "
        f"WHEN suffix({text}, 'Z') THEN {_seconds(naive)} "
        f"WHEN strlen({text}) > 19 AND regexp_matches({text}, '{OFFSET}') THEN {_seconds(offset)} "
        f"ELSE {_local(table, naive)} END"
    )


def _formatted(table: Table, text: str, spellings: list[str]) -> str:
    zoned = [spelling for spelling in spellings if "%z" in spelling.lower()]
    naive = [spelling for spelling in spellings if spelling not in zoned]
    readings = [_local(table, f"try_strptime({text}, [{literals(naive)}])")] if naive else []
    readings += [_seconds(f"try_strptime({text}, [{literals(zoned)}])")] if zoned else []
    return f"coalesce({', '.join(readings)})"


def _spelt_out(table: Table, text: str, dates: tuple[str, ...], cells: list[str] | None = None) -> str:
    spellings = [date + clock for date in dates for clock in CLOCKS]
    if cells:  # Each failed attempt costs time on every row, so the first row's spelling goes first.
        day = _first_fit(table, cells[0].replace(",", ""), spellings).partition(" ")[0]
        spellings.sort(key=lambda spelling: not spelling.lower().startswith(day.lower()))
    return _formatted(table, f"replace({text}, ',', '')", spellings)


def _first_fit(table: Table, cell: str, spellings: list[str]) -> str:
    tries = ", ".join(f"try_strptime({literal(cell)}, {literal(one)}) IS NOT NULL" for one in spellings)
    [fits] = table.space.rows(f"SELECT {tries}")
    return spellings[fits.index(True)] if True in fits else ""


def _day_month_order(table: Table, field: Field, cells: list[str]) -> tuple[str, ...]:
    """Whether 03/04 is in March or April, going by every date in the column."""
    pattern = r"^(\d\d?)[-/](\d\d?)[-/]\d\d"
    example = next((cell for cell in cells if re.match(pattern, cell)), None)
    if example is None:
        return ()
    if re.match(r"\d\d-\d\d-\d\d\b", example):
        raise UserError(
            f"In column '{field.name}' of {table.name}, '{example}' could start with the year or the day. "
            f"Say which, such as: --set '{table.section}.date_format=%y-%m-%d'."
        )
    first, second = (
        f"TRY_CAST(regexp_extract({as_text(table, field)}, '{pattern}', {n}) AS INT)" for n in (1, 2)
    )
    [(days_first, months_first)] = table.space.rows(
        f"SELECT count_if(a > 12 AND b <= 12), count_if(b > 12 AND a <= 12) "
        f"FROM (SELECT {first} AS a, {second} AS b FROM ({table.rows()}))"
    )
    if days_first > 20 * months_first:
        return DAY_FIRST
    if months_first > 20 * days_first:
        return MONTH_FIRST
    spelling = _first_fit(table, example, [d + clock for d in DAY_FIRST for clock in CLOCKS]) or "%d/%m/%Y"
    swapped = f"%m{spelling[2]}%d{spelling[5:]}"
    raise UserError(
        f"In column '{field.name}' of {table.name}, '{example}' could have the day or the month first. "
        f"Say which: --set '{table.section}.date_format={spelling}' "
        f"or '{table.section}.date_format={swapped}'."
    )
