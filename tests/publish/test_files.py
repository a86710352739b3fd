import csv
import json

import duckdb
import pyarrow.parquet as pq
import pytest

from tastemaker.errors import UserError
from tastemaker.publish import files
from tastemaker.publish.files import write_lists
from tests.publish.lists import INTEGERS, TEXTS, failing, stream

COLUMNS = ["user_id", "item_id", "rank", "score", "source"]


def read(path):
    if path.suffix == ".parquet":
        return pq.read_table(path).to_pylist()
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file) if path.suffix == ".csv" else map(json.loads, file))


@pytest.mark.parametrize("suffix", [".parquet", ".csv", ".jsonl"])
@pytest.mark.parametrize("lists", [INTEGERS, TEXTS, {}])
def test_ids_come_back_as_given(tmp_path, monkeypatch, suffix, lists):
    monkeypatch.setattr(files, "TEXT_ROWS", 2)
    monkeypatch.setattr(files, "ROW_GROUP", 2)
    path = tmp_path / f"lists{suffix}"
    form = (lambda one: one) if suffix == ".parquet" else str
    expected = [(form(u), form(i), rank) for u, items in lists.items() for rank, i in enumerate(items, 1)]

    assert write_lists(stream(lists, per_batch=3), path) == len(expected)

    rows = read(path)
    assert [(row["user_id"], row["item_id"], int(row["rank"])) for row in rows] == expected
    for row in rows:
        assert list(row) == COLUMNS
        assert (float(row["score"]), row["source"]) == (pytest.approx(1 / int(row["rank"])), "als")


def test_csv_ids_do_not_run_as_formulas(tmp_path):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1", "'=1+1"]
    ordinary = ["-5", "-1.5", "+4915112345", "a=b", "'tis", "a-b", "007"]
    write_lists(stream({"=user": formulas + ordinary}), tmp_path / "lists.csv")

    rows = read(tmp_path / "lists.csv")
    assert [row["item_id"] for row in rows] == ["'" + one for one in formulas] + ordinary
    assert rows[0]["user_id"] == "'=user"


@pytest.mark.parametrize("lists", [INTEGERS, TEXTS, {}])
def test_compact_parquet_has_one_row_a_user(tmp_path, lists):
    path = tmp_path / "lists.parquet"
    write_lists(stream(lists, per_batch=3), path, compact=True)

    assert dict(duckdb.read_parquet(str(path)).select("user_id, item_ids").fetchall()) == lists
    assert pq.read_schema(path).names == ["user_id", "item_ids", "scores", "sources"]


@pytest.mark.parametrize("suffix", [".parquet", ".csv", ".jsonl"])
def test_a_failed_run_leaves_the_old_file_and_no_litter(tmp_path, suffix):
    path = tmp_path / f"lists{suffix}"
    write_lists(stream(INTEGERS), path)
    before = path.read_bytes()

    with pytest.raises(RuntimeError, match="model broke"):
        write_lists(failing(stream(TEXTS, per_batch=1)), path)

    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


def test_a_private_file_stays_private(tmp_path):
    path = tmp_path / "lists.csv"
    path.touch(mode=0o600)
    write_lists(stream(INTEGERS), path)
    assert path.stat().st_mode & 0o777 == 0o600


def test_mistakes_are_named(tmp_path):
    with pytest.raises(UserError, match=r"\.parquet, \.csv or \.jsonl"):
        write_lists(stream(INTEGERS), tmp_path / "lists.xls")
    with pytest.raises(UserError, match="compact layout"):
        write_lists(stream(INTEGERS), tmp_path / "lists.csv", compact=True)
    (tmp_path / "folder.csv").mkdir()
    with pytest.raises(UserError, match=r"Cannot write .*folder\.csv"):
        write_lists(stream(INTEGERS), tmp_path / "folder.csv")
