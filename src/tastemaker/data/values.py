"""SQL that reads a column as ids, numbers or truth values, however they are spelt."""

import re

from tastemaker.data.table import Field, Table
from tastemaker.data.workspace import literal, literals
from tastemaker.errors import UserError

INTEGERS = {"tinyint", "smallint", "integer", "bigint", "utinyint", "usmallint", "uinteger"}
NUMBERS = INTEGERS | {"ubigint", "hugeint", "uhugeint", "float", "double", "decimal"}
BLANKS = ("", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "Null", "NaN", "nan", "None", r"\N")
YES = ("true", "t", "yes", "y", "on", "in stock", "in_stock", "instock", "available", "active", "是", "有货")
NO = (
    *("false", "f", "no", "n", "off", "out of stock", "out_of_stock", "outofstock", "sold out"),
    *("unavailable", "inactive", "discontinued", "否", "无货"),
)

SPACES = " \t\r\u00a0\u3000"
ORNAMENTS = "[ \u00a0\u202f'’$€£¥￥]"
WIDE = ("０１２３４５６７８９．−", "0123456789.-")
SPELLINGS = {
    ".": r"[-+]?([1-9]\d{0,2}(,\d{2,3})*,\d{3}|\d*)(\.\d*)?([eE][-+]?\d+)?",
    ",": r"[-+]?([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d*)?([eE][-+]?\d+)?",
}


def as_text(table: Table, field: Field) -> str:
    """Null where blank. A whole number that a data frame or workbook made a float loses its ".0"."""
    cell = field.sql
    if field.type.id in ("float", "double", "decimal"):
        whole = f"CAST(TRY_CAST({cell} AS HUGEINT) AS VARCHAR)"
        return (
            f"CASE WHEN {cell} = trunc({cell}) THEN {whole} ELSE nullif(CAST({cell} AS VARCHAR), 'nan') END"
        )
    if field.type.id == "blob":
        return f"coalesce(try(decode({cell})), lower(hex({cell})))"
    if field.type.id != "varchar":
        return f"CAST({cell} AS VARCHAR)"
    if not table.hand_written:
        return f"nullif({cell}, '')"
    # Trimming copies every cell, so it is kept for those that need it.
    padded = f"{cell} < '!' OR {cell} >= '\u00a0' OR suffix({cell}, ' ') OR suffix({cell}, '\u00a0')"
    trimmed = f"trim({cell}, {literal(SPACES)})"
    unless_blank = f"CASE WHEN {trimmed} NOT IN ({literals(BLANKS)}) THEN {trimmed} END"
    return f"CASE WHEN {padded} THEN {unless_blank} ELSE {cell} END"


def as_written(table: Table, field: Field) -> str:
    """Text is cleaned, and any other type stays as it is."""
    return as_text(table, field) if field.type.id == "varchar" else field.sql


def as_id(table: Table, field: Field, *, integer: bool) -> str:
    if field.type.id in ("list", "array", "map"):
        raise UserError(f"Column '{field.name}' of {table.name} holds lists. Give one id a row.")
    if integer:
        return f"CAST({field.sql} AS BIGINT)"
    text = as_text(table, field)
    if table.hand_written and field.type.id == "varchar":
        cells = table.sample(field)
        if cells and all(re.fullmatch(r"\d{1,15}\.0", cell) for cell in cells):  # Saved from a float column.
            return f"regexp_replace({text}, '\\.0$', '')"
    return text


def lost_digits(field: Field) -> str | None:
    """A condition for ids too large for the float that holds them: two users may have become one."""
    bits = {"float": 24, "double": 53}.get(field.type.id)
    return f"(abs({field.sql}) >= {2**bits} AND NOT isnan({field.sql}))" if bits else None


def as_number(table: Table, field: Field) -> str | None:
    """Null where blank or unreadable. None if the column does not hold numbers."""
    if field.type.id in INTEGERS or field.type.id == "boolean":
        return f"CAST({field.sql} AS BIGINT)"
    if field.type.id in NUMBERS:
        return f"nullif(CAST({field.sql} AS DOUBLE), CAST('nan' AS DOUBLE))"
    if field.type.id != "varchar":
        return None
    cells = [
        re.sub(ORNAMENTS, "", cell).translate(str.maketrans(*WIDE))
        for cell in table.sample(field)
        if cell not in BLANKS
    ]
    if cells and all(cell.lower() in ("true", "false") for cell in cells):
        return f"CAST(TRY_CAST({as_text(table, field)} AS BOOLEAN) AS BIGINT)"
    fits = {mark: sum(bool(re.fullmatch(form, cell)) for cell in cells) for mark, form in SPELLINGS.items()}
    if max(fits.values()) * 2 < len(cells):
        return None
    mark = table.location.decimal or _decimal_mark(table, field, cells, fits)
    bare = f"translate(regexp_replace({field.sql}, {literal(ORNAMENTS)}, '', 'g'), {literals(WIDE)})"
    digits = f"replace({bare}, ',', '')" if mark == "." else f"replace(replace({bare}, '.', ''), ',', '.')"
    spelt = f"CASE WHEN regexp_full_match({bare}, '{SPELLINGS[mark]}') THEN TRY_CAST({digits} AS DOUBLE) END"
    return f"coalesce(TRY_CAST({field.sql} AS DOUBLE), {spelt})" if mark == "." else spelt


def is_unreadable(field: Field, number: str) -> str:
    """A condition for text that is not blank, and yet gives no `number`."""
    return f"({number} IS NULL AND trim({field.sql}) NOT IN ({literals(BLANKS)}))"


def _decimal_mark(table: Table, field: Field, cells: list[str], fits: dict[str, int]) -> str:
    if fits["."] != fits[","]:
        return max(fits, key=fits.__getitem__)
    # 1.234 is an ordinary decimal, except among semicolons, which go with decimal commas.
    doubtful = ",." if table.location.separator == ";" else ","
    for cell in cells:
        if any(mark in cell for mark in doubtful) and all(re.fullmatch(s, cell) for s in SPELLINGS.values()):
            raise UserError(
                f"In column '{field.name}' of {table.name}, {cell} could be a decimal or thousands. "
                f"Name the decimal mark: --set {table.section}.decimal=, or --set {table.section}.decimal=."
            )
    return "."


def as_truth(table: Table, field: Field) -> str:
    """A yes or no, or whether a count is above zero. Null where blank or unreadable."""
    word = f"lower({as_text(table, field)})"
    return (
        f"CASE WHEN {word} IN ({literals(YES)}) THEN true "
        f"WHEN {word} IN ({literals(NO)}) THEN false "
        f"ELSE TRY_CAST(replace({word}, ',', '') AS DOUBLE) > 0 END"
    )
