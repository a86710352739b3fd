"""A query for the rows of some local files, in each format. Text is read as text: no type is guessed."""

import glob
import json
import shutil
from collections import defaultdict
from io import TextIOWrapper
from pathlib import Path

import pyarrow as pa
from duckdb.sqltypes import DuckDBPyType

from tastemaker.data.delimited import MAX_LINE_BYTES, Layout, find_layout
from tastemaker.data.interactions import BadRow
from tastemaker.data.reasons import Reason
from tastemaker.data.settings import Format, Location
from tastemaker.data.values import BLANKS
from tastemaker.data.workspace import Workspace, literal, literals, quoted
from tastemaker.errors import UserError, needs_extra

EXTENSIONS: dict[str, Format] = {
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), "xlsx"),
}
COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}
HEAD_BYTES = 1 << 16
SMALL_FILE_BYTES = 1 << 24
JSON_SAMPLE = 100_000


def format_of(path: str) -> Format | None:
    name = path.lower().removesuffix(".gz").removesuffix(".zst")
    return EXTENSIONS.get(Path(name).suffix)


class Reader:
    def __init__(self, space: Workspace, location: Location, section: str) -> None:
        self.space, self.location, self.section = space, location, section
        self.formats: set[Format] = set()
        self._given = location
        self._names: dict[str, str] = {}
        self._texts: dict[str, tuple[str, str, bytes]] = {}
        self._layouts: dict[bytes, Layout] = {}
        self._rejects = space.new_name("rejects")

    def query(self, kind: Format | None, names: dict[str, str]) -> str:
        """`names` has what to call each path in messages."""
        self._names |= names
        paths = list(names)
        kind = kind or self._format_by_content(paths[0])
        self.formats.add(kind)
        if kind == "parquet":
            return f"FROM read_parquet({_listed(paths)}, union_by_name = true, hive_types_autocast = false)"
        if kind == "xlsx":
            paths = [self._sheet_as_csv(path) for path in paths]
        groups = defaultdict(list)
        for path in paths:
            text, compression, head = self._as_utf8(path)
            if head.strip():
                groups[compression, None if kind == "json" else self._layout(path, head, kind)].append(text)
        if not groups:
            raise UserError(f"{self._names[paths[0]]} is empty.")
        return " UNION ALL BY NAME ".join(
            self._csv(texts, compression, layout) if layout else self._json(texts, compression)
            for (compression, layout), texts in groups.items()
        )

    def broken_lines(self) -> tuple[int, list[BadRow]]:
        if not self.space.rows(f"FROM duckdb_tables() WHERE table_name = '{self._rejects}'"):
            return 0, []
        # For a quote that runs on for megabytes, DuckDB keeps the text of the line before.
        spans_lines = (
            "'\n' IN trim(csv_line, '\r\n') OR byte_position > line_byte_position + strlen(csv_line)"
        )
        # Every scan reports its errors anew.
        lines = f"""
            SELECT file_path, line, min(CAST(error_type AS VARCHAR)) AS error, min(csv_line) AS row,
                bool_or(error_type = 'UNQUOTED VALUE' AND ({spans_lines})) AS runs_on
            FROM {self._rejects} JOIN {self._rejects}_scans USING (scan_id, file_id)
            WHERE trim(csv_line, ' \t\r\n\x1a') <> '' GROUP BY ALL"""
        found = self.space.rows(
            f"SELECT *, count(*) OVER () FROM ({lines}) "
            "ORDER BY runs_on OR error LIKE 'INVALID%' OR error LIKE 'LINE SIZE%' DESC, file_path, line "
            "LIMIT 100"
        )
        sample = []
        for path, line, error, row, runs_on, _ in found:
            name = self._names.get(path, path)
            if error.startswith("INVALID"):
                raise self._wrong_encoding(f"{name}, line {line},")
            if runs_on:
                raise UserError(
                    f"{name}, line {line}, opens a quote that is not closed, and would swallow the rows "
                    "after it. Close or remove the quote."
                )
            if error.startswith("LINE SIZE"):
                raise _too_long(f"{name}, line {line},")
            sample.append(
                BadRow(name, f"{Reason.BROKEN_LINE.words} ({error.lower()})", row.strip()[:1000], line)
            )
        return (found[0][-1] if found else 0), sample

    def _format_by_content(self, path: str) -> Format:
        """For standard input, and for Hive's files, which have no extension."""
        with Path(path).open("rb") as file:
            start = file.read(4)
        if start in (b"PAR1", b"PK\x03\x04"):
            return "parquet" if start == b"PAR1" else "xlsx"
        return "json" if self._as_utf8(path)[2].lstrip().startswith((b"{", b"[{")) else "csv"

    def _as_utf8(self, path: str) -> tuple[str, str, bytes]:
        """A path that DuckDB can read, its compression, and how its text starts."""
        if path in self._texts:
            return self._texts[path]
        with Path(path).open("rb") as file:
            start = file.read(4)
        compression = next((name for magic, name in COMPRESSIONS.items() if start.startswith(magic)), None)
        with pa.input_stream(path, compression) as stream:
            head = stream.read(HEAD_BYTES)
        is_ours = Path(path).suffix == ".sheet"
        encoding = "utf-8" if is_ours else self._given.encoding or json.detect_encoding(head)
        text = path
        # DuckDB takes one kind of line end a file. Copying makes them all alike, and a small file is cheap.
        is_small = Path(path).stat().st_size < SMALL_FILE_BYTES
        odd_ends = b"\r" in head and (is_small or head.count(b"\r\n") != head.count(b"\n"))
        if encoding != "utf-8" or odd_ends:
            text = str(self.space.new_file().joinpath(*(p for p in Path(path).parts if "=" in p), "utf8"))
            Path(text).parent.mkdir(parents=True)
            with (
                TextIOWrapper(pa.input_stream(path, compression), encoding) as source,
                Path(text).open("w", encoding="utf-8") as target,
            ):
                try:
                    shutil.copyfileobj(source, target)
                except UnicodeError:
                    raise self._wrong_encoding(self._names[path]) from None
            with Path(text).open("rb") as file:
                compression, head = None, file.read(HEAD_BYTES)
            self._names[text] = self._names[path]
        if len(head) == HEAD_BYTES:
            head = head[: max(head.rfind(b"\n"), head.rfind(b"\r"), 0) or HEAD_BYTES]
        self._texts[path] = text, compression or "none", head
        return self._texts[path]

    def _wrong_encoding(self, place: str) -> UserError:
        return UserError(
            f"{place} is not {self._given.encoding or 'UTF-8'} text. Name its encoding, such as "
            f"--set {self.section}.encoding=gbk (Chinese) or --set {self.section}.encoding=cp1252 (Western)."
        )

    def _layout(self, path: str, head: bytes, kind: Format) -> Layout:
        try:
            text = head.decode()
        except UnicodeDecodeError as error:
            if error.end < len(head):
                line = head.count(b"\n", 0, error.start) + 1
                raise self._wrong_encoding(f"{self._names[path]}, line {line},") from None
            text = head[: error.start].decode()
        first_line = head.splitlines()[0]
        known = self._layouts.get(first_line)
        if known is None or known.skip != 1:
            location = self._given.model_copy(update={"separator": ","}) if kind == "xlsx" else self._given
            known = self._layouts[first_line] = find_layout(self.space, text, location)
        self.location = self.location.model_copy(update={"separator": known.separator})
        return known

    def _csv(self, paths: list[str], compression: str, layout: Layout) -> str:
        for path in paths if compression == "none" else ():
            self._refuse_huge_lines(path)
        columns = ", ".join(f"{literal(name)}: 'VARCHAR'" for name in layout.columns)
        return (
            f"FROM read_csv({_listed(paths)}, auto_detect = false, header = false, skip = {layout.skip}, "
            f"columns = {{{columns}}}, delim = {literal(layout.separator)}, quote = '\"', "
            f"escape = {literal(layout.escape)}, nullstr = [{literals(BLANKS)}], "
            f"compression = '{compression}', "
            f"max_line_size = {MAX_LINE_BYTES}, hive_types_autocast = false, store_rejects = true, "
            f"rejects_table = '{self._rejects}', rejects_scan = '{self._rejects}_scans')"
        )

    def _refuse_huge_lines(self, path: str) -> None:
        """DuckDB reports a long line, but skips in silence one that is longer than its whole buffer."""
        for offset in range(0, Path(path).stat().st_size, 4 * MAX_LINE_BYTES)[1:]:
            with Path(path).open("rb") as file:
                file.seek(offset)
                if len(file.readline(MAX_LINE_BYTES + 1)) > MAX_LINE_BYTES:
                    raise _too_long(f"{self._names[path]}, in the line around byte {offset:,},")

    def _json(self, paths: list[str], compression: str) -> str:
        heads = {text: head for text, _, head in self._texts.values()}
        is_array = any(heads[path].lstrip().startswith(b"[") for path in paths)
        shape = "format = 'array'" if is_array else "format = 'newline_delimited', ignore_errors = true"
        options = f"{_listed(paths)}, compression = '{compression}', records = true, {shape}"
        found = self.space.connection.sql(
            f"FROM read_json({options}, sample_size = {JSON_SAMPLE}, hive_partitioning = false, "
            "field_appearance_threshold = 0, map_inference_threshold = -1)"
        )
        columns = (
            f"{literal(n)}: {literal(_all_text(t))}" for n, t in zip(found.columns, found.types, strict=True)
        )
        return f"FROM read_json({options}, hive_types_autocast = false, columns = {{{', '.join(columns)}}})"

    def _sheet_as_csv(self, path: str) -> str:
        from tastemaker.data.workbooks import write_sheet

        with needs_extra("excel"):
            copy = self.space.new_file(".sheet")
            write_sheet(path, self._names[path], self._given, self.section, copy)
        self._names[str(copy)] = self._names[path]
        return str(copy)


def _too_long(place: str) -> UserError:
    return UserError(f"{place} is over the limit of {MAX_LINE_BYTES:,} bytes a line.")


def _listed(paths: list[str]) -> str:
    return f"[{literals(glob.escape(path) for path in paths)}]"


def _all_text(kind: object) -> str:
    """The same nesting with text at every leaf, since a sample cannot vouch for later rows."""
    if not isinstance(kind, DuckDBPyType) or kind.id != "struct":
        return "VARCHAR"
    return f"STRUCT({', '.join(f'{quoted(name)} {_all_text(child)}' for name, child in kind.children)})"
