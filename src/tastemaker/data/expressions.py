"""The SQL that users write in [scoring], parsed so that its columns can be found and typed."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import duckdb

from tastemaker.data.workspace import literal
from tastemaker.errors import UserError


def field_name(column: str) -> str:
    """What a source's column is called beside the canonical ones, with which it must not collide."""
    return f"field_{column.lower()}"


@dataclass(frozen=True)
class Expression:
    setting: str
    sql: str
    """With each column renamed by `field_name`."""
    columns: tuple[str, ...] = ()


def parse_expression(connection: duckdb.DuckDBPyConnection, setting: str, given: str | float) -> Expression:
    if not isinstance(given, str):
        return Expression(setting, f"({int(given)})" if given == int(given) else f"({given:.17e})")
    [(serialized,)] = connection.execute(
        f"SELECT json_serialize_sql({literal('SELECT ' + given)})"
    ).fetchall()
    tree = json.loads(serialized)
    advice = 'Write one SQL expression; a column name with spaces goes in "double quotes".'
    if tree["error"]:
        raise UserError(f"{setting}: {tree['error_message'].splitlines()[0]}\n{advice}")
    node = tree["statements"][0]["node"]
    selected = node.get("select_list", [])
    if (
        len(tree["statements"]) > 1
        or len(selected) != 1
        or selected[0]["alias"]
        or node["from_table"]["type"] != "EMPTY"
    ):
        raise UserError(f"{setting}: '{given}' is not an expression. {advice}")
    columns = {}
    for reference in _column_references(selected):
        column = ".".join(reference["column_names"])
        columns[column.lower()] = column
        reference["column_names"] = [field_name(column)]
    [(sql,)] = connection.execute(f"SELECT json_deserialize_sql({literal(json.dumps(tree))})").fetchall()
    return Expression(setting, f"({sql.removeprefix('SELECT ')})", tuple(columns.values()))


def _column_references(node: Any) -> Iterator[dict[str, Any]]:
    if isinstance(node, dict) and node.get("class") == "COLUMN_REF":
        yield node
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _column_references(child)
