import gzip
import io
import subprocess
import sys
import tomllib
from importlib.resources import files

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sqlalchemy
from scipy import sparse

from tastemaker.errors import UserError
from tests.data.reading import by_pair, read, saved

CLEAN = "user_id,item_id,time,n\n1,a,2026-01-31 10:00:00,1.5\n2,b,2026-01-31 10:00:00,1200\n"
TOTALS, MOMENT = {(1, "a"): 1.5, (2, "b"): 1200}, 1_769_853_600
TIMES = ["31.01.2026 10:00", "1/31/26 10:00 AM", "31/01/2026 10:00", "2026/1/31 10:00", "2026年1月31日 10:00"]
TIMES += [
    "2026-01-31T18:00:00+08:00",
    "2026-01-31T10:00:00.5Z",
    "1769853600",
    "1769853600000",
    "20260131100000",
]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\n", 1),
        CLEAN.replace(",", ";").replace("1.5", "1,5").replace("1200", "1.200,00"),
        CLEAN.replace(",", "\t").replace("1200", "1,200"),
        CLEAN.replace(",", " , "),
        "Export of events,,,\n\n" + CLEAN + ",,,\n\nNA,c,NULL,1\n",
        CLEAN.replace("user_id,item_id,time", "用户ID,商品ID,时间"),
        CLEAN.replace("\n1,", "\n1.0,").replace("\n2,", "\n2.0,"),
        CLEAN.replace("time", "date,time").replace(" 10", ",10"),
        CLEAN + CLEAN.partition("\n")[0],
        *(CLEAN.replace("2026-01-31 10:00:00", time) for time in TIMES),
    ],
)
def test_a_file_as_people_save_it(tmp_path, text):
    data = read(saved(tmp_path, text), score="n")
    assert (by_pair(data), data.as_of) == (TOTALS, MOMENT)


@pytest.mark.parametrize(
    ("text", "encoding", "key", "value"),
    [
        (CLEAN.replace("2026-01-31 10:00:00", "03/04/2026"), "utf-8", "date_format", "%d/%m/%Y"),
        (CLEAN.replace("2026-01-31 10:00:00", "26-01-31"), "utf-8", "date_format", "%y-%m-%d"),
        (CLEAN.replace("1.5", '"1,500"'), "utf-8", "decimal", ","),
        (CLEAN.replace("user_id", "用户"), "gbk", "encoding", "gbk"),
        (CLEAN + ",x,,\n" * 20_000 + ",é,,\n", "cp1252", "encoding", "cp1252"),
    ],
    ids=["dates", "short years", "numbers", "gbk", "late accent"],
)
def test_an_ambiguous_file_names_the_setting(tmp_path, text, encoding, key, value):
    path = saved(tmp_path, text, encoding=encoding)
    with pytest.raises(UserError, match=f"source.{key}={value}"):
        read(path, score="n")
    assert by_pair(read(path, {key: value}, score="n")) == TOTALS


def test_every_format_gives_the_same(tmp_path, monkeypatch):
    table = pd.read_csv(io.StringIO(CLEAN), parse_dates=["time"])
    table.to_excel(tmp_path / "e.xlsx", index=False, startrow=2)
    table.to_parquet(tmp_path / "000000_0")
    table.to_json(tmp_path / "e.jsonl.gz", orient="records", lines=True, date_format="iso")
    table.to_json(tmp_path / "e.json", orient="records", date_format="iso")
    (tmp_path / "e.csv.gz").write_bytes(gzip.compress(CLEAN.encode("utf-16")))
    with pa.output_stream(tmp_path / "e.csv.zst", "zstd") as file:
        file.write(CLEAN.encode())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    results = [read(path, score="n") for path in [*tmp_path.iterdir(), "-"]]
    results += [read(frame=frame, score="n") for frame in (table, pl.from_pandas(table), pa.table(table))]
    assert [(by_pair(data), data.as_of) for data in results] == [(TOTALS, MOMENT)] * 10


def test_nested_json_positions_and_time_zones(tmp_path):
    line = '{"user": {"id": 1}, "props": {"sku": "a", "n": 2}}\n'
    data = read(saved(tmp_path, line + "{broken\n" + line, "e.jsonl"), score="props.n")
    assert (by_pair(data), data.rows.dropped) == ({(1, "a"): 4}, {"malformed line": 1})
    for separator in (" ", "::"):
        path = saved(tmp_path, "1 a 3\n2 b 4\n".replace(" ", separator))
        source = {"user": "1", "item": 2, "separator": separator.strip() or None}
        assert by_pair(read(path, source, score="column3")) == {(1, "a"): 3, (2, "b"): 4}
    assert read(saved(tmp_path, CLEAN), {"timezone": "Asia/Shanghai"}).as_of == MOMENT - 8 * 3600


def test_ids_come_back_as_given(tmp_path):
    users = [7, 2**32 + 7, 2**53 + 1]
    data = read(saved(tmp_path, "user,item\n" + "".join(f"{u},007\n{u},7\n" for u in users) + ",7\n"))
    assert (data.users.ids.to_pylist(), data.items.ids.to_pylist()) == (users, ["007", "7"])
    assert read(saved(tmp_path, "user,item\n" + "1,1\n" * 1_000_000 + "x,1\n")).users.ids.to_pylist() == [
        "1",
        "x",
    ]
    data = read(frame=pd.DataFrame({"user": [42.0, None, 2.0**53], "item": [7, "a", 7]}))
    assert (by_pair(data), data.rows.kept) == ({(42, 7): 1}, 1)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,1,soon\n" * 9, "max_bad_share"),
        ("x" * 3000 + ",1,\n", "limit is 2,048"),
        ("x" * 3_000_000 + ",1,\n", "limit of 2,000,000"),
    ],
    ids=["bad rows", "long id", "long line"],
)
def test_limits_are_refused(tmp_path, rows, message):
    with pytest.raises(UserError, match=message):
        read(saved(tmp_path, "user,item,time\n1,1,2026-01-01\n" + rows))


def test_a_hive_folder_is_read_only_for_the_window(tmp_path):
    saved(tmp_path, "not Parquet", "day=2025-11-01/part.parquet")
    saved(tmp_path, "", "_SUCCESS")
    for day, item in (("2026-01-27", 1), ("2026-01-31", 2), ("2099-01-01", 3)):
        (tmp_path / f"day={day}").mkdir()
        pq.write_table(pa.table({"user": [1], "item": [item]}), tmp_path / f"day={day}/part.parquet")
    assert set(by_pair(read(tmp_path, window_days=7, hide_seen=False))) == {(1, 1), (1, 2)}


def test_s3(minio_url):
    store, bucket = pa.fs.FileSystem.from_uri(minio_url)
    with store.open_output_stream(f"{bucket}/log/day=2026-01-31/a.csv") as file:
        file.write(CLEAN.encode())
    for path in ("log", "log/*/a.csv", "log/day=2026-01-31/a.csv"):
        assert by_pair(read(f"{minio_url}/{path}", score="n")) == TOTALS


def test_catalog_columns_are_understood(tmp_path):
    items = 'id,Name,genres,price,stock,brand\na,Mug,x|y,"$1,200.50",0,Acme\nb,Tea,,2,5,\n'
    catalog = read(saved(tmp_path, CLEAN), catalog={"path": saved(tmp_path, items, "items.csv")}).catalog
    assert catalog.to_pydict() == {
        **{"title": ["Mug", "Tea"], "categories": [["x", "y"], None], "price": [1200.5, 2]},
        **{"available": [False, True], "brand": ["Acme", None]},
    }
    data = read(saved(tmp_path, "user,item,title\n1,a,damaged\n1,a,mug\n2,a,mug\n2,a,\n"))
    assert data.catalog["title"].to_pylist() == ["mug"]


def test_ready_matrices(tmp_path):
    sparse.save_npz(tmp_path / "m.npz", sparse.csr_array(np.diag([1.5, 1200])))
    ids = {"user_ids": saved(tmp_path, "1\n2\n", "u.txt"), "item_ids": saved(tmp_path, "a\nb\n", "i.txt")}
    assert by_pair(read(tmp_path / "m.npz", ids)) == TOTALS
    assert by_pair(read(saved(tmp_path, "1.5,0\n0,1200\n"), ids | {"format": "matrix"})) == TOTALS
    assert by_pair(read(saved(tmp_path, "user_id,a,b\n1,1.5,0\n2,,1200\n"), {"format": "matrix"})) == TOTALS


@pytest.fixture(params=["sqlite", "mariadb", "postgres"])
def database(request, tmp_path):
    url = (
        f"sqlite:///{tmp_path}/shop.db"
        if request.param == "sqlite"
        else request.getfixturevalue(f"{request.param}_url")
    )
    engine = sqlalchemy.create_engine(
        url.replace("mysql:", "mysql+pymysql:").replace("postgresql:", "postgresql+psycopg:")
    )
    rows = [(1, 1, "view")] * 3 + [(1, 1, "buy"), (1, 2, "search"), (9, 1, "buy"), (1, 9, "buy")]
    actions = pd.DataFrame(rows + [(2, 2, "view")] * 2500, columns=["user_id", "product_id", "action"])
    actions["created_at"] = pd.to_datetime(["2026-01-31 10:00"] * 7 + ["2025-01-01 10:00"] * 2500)
    actions.to_sql("user_actions", engine, index=False)
    pd.DataFrame({"id": [1, 2]}).to_sql("users", engine, index=False)
    pd.DataFrame({"id": [1, 2], "title": ["Mug", "茶"]}).to_sql("products", engine, index=False)
    engine.dispose()
    return url


def test_the_shop_preset_reads_a_database(database):
    preset = tomllib.loads(files("tastemaker").joinpath("presets", "shop.toml").read_text())
    del preset["source"]["path"]
    data = read(database, preset["source"], preset["catalog"], **preset["scoring"])
    assert by_pair(data) == {(1, 1): 53, (2, 2): 2500}
    assert data.catalog["title"].to_pylist() == ["Mug", "茶"]
    assert data.rows.dropped == {
        "user not among the known users": 1,
        "item not in the catalog": 1,
        "search": 1,
    }
    recent = read(database, {"query": "SELECT * FROM user_actions;"}, window_days=7, hide_seen=False)
    assert (recent.rows.read, recent.as_of) == (7, MOMENT)
    with pytest.raises(UserError, match="missing"):
        read(database, {"table": "missing"})


def test_a_database_error_hides_the_password(mariadb_url, monkeypatch, capfd):
    monkeypatch.setenv("DB_PASSWORD", "s3cr@t/word")
    with pytest.raises(UserError, match="denied") as error:
        read(mariadb_url.replace("root@", "root:${DB_PASSWORD}@"), {"table": "events"})
    assert "s3cr" not in str(error.value) + "".join(capfd.readouterr())


def test_real_data_loads(real_data):
    retail = {"user": "CustomerID", "item": "StockCode", "time": "InvoiceDate"}
    data = read(real_data / "online-retail/online_retail.csv.gz", retail, score="Quantity")
    assert (data.rows.read, data.rows.dropped) == (541_909, {"no user": 135_080})
    assert read(real_data / "movielens-small/ratings.csv").rows.kept == 100_836
    assert read(real_data / "kuairand/impressions.parquet").rows.kept == 228_329
    assert read(real_data / "retailrocket").rows.kept == 78_371 + 9_028 + 5_088


def test_reading_a_file_leaves_pandas_unimported(tmp_path):
    script = "import sys; from tests.data.reading import read; read(sys.argv[1]); "
    script += "assert 'pandas' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, saved(tmp_path, CLEAN)], check=True)
