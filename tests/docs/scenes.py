"""What a page takes for granted beyond the sample files: a trained model, or a server."""

from pathlib import Path

from tests import collectors
from tests.docs.examples import ROOT, examples_of
from tests.publish.readers import SqlReader

TRAIN = "tastemaker train events.csv --items products.csv --model als"


def sources(reader, fixture):
    database = SqlReader(fixture("postgres_url"))
    database.run("CREATE TABLE order_lines AS SELECT 42 customer_id, 7 product_id, now() created_at")
    _stand_in(reader, fixture, "postgresql://shop:${DB_PASSWORD}@db/shop", database.url)


def evaluating(reader, fixture):
    reader.job = "tastemaker evaluate"


def publishing(reader, fixture):
    reader.type(TRAIN)
    reader.database = SqlReader(fixture("mariadb_url"))
    _stand_in(reader, fixture, "mysql://shop:${DB_PASSWORD}@localhost/shop", reader.database.url)
    reader.moved["redis://localhost:6379"] = fixture("redis_url").removesuffix("/0")


def serving(reader, fixture):
    reader.type(TRAIN)


def deploying(reader, fixture):
    Path("tastemaker.toml").write_text('source.path = "events.csv"\nmodel.name = "als"')
    for _ in range(3):
        reader.type("tastemaker train")
    reader.type("tastemaker serve")
    reader.moved["/srv/recs"] = str(Path.cwd())


def collecting(reader, fixture):
    Path("broken.log").write_text('{"user_id": 42}\n')
    reader.type("tastemaker ingest model --file broken.log --once")
    kafka = reader.enter_context(collectors.kafka())
    kafka.send([b'{"user_id": 42, "item_id": 7, "action": "view"}'])
    nginx = reader.enter_context(collectors.nginx(fixture("tmp_path_factory").mktemp("nginx")))
    reader.job = None  # The mock broker has no SASL, so those settings are only loaded.
    reader.moved |= {
        "kafka:9092": kafka.brokers,
        "kafka-1:9093,kafka-2:9093": kafka.brokers,
        "--topic events": f"--topic {kafka.topic} --once",
        "localhost:8080/e": nginx.url,
    }


def experiments(reader, fixture):
    """The page opens with a report, so its experiment must already be running."""
    Path("deploy").symlink_to(ROOT / "deploy")
    reader.type("tastemaker train events.csv --model item-knn --out models/item-knn")
    definition = next(text for language, text in examples_of("experiments.md") if language == "toml")
    Path("tastemaker.toml").write_text(definition)
    reader.type(f"{TRAIN} --set publish.to=lists.parquet")
    reader.job = "tastemaker experiment report model"


def _stand_in(reader, fixture, written, url):
    """The test's databases need no password, but the variable must be set."""
    fixture("monkeypatch").setenv("DB_PASSWORD", "")
    reader.moved[written] = url.replace("@", ":${DB_PASSWORD}@")


SCENES = {
    f"{scene.__name__}.md": scene
    for scene in (sources, evaluating, publishing, serving, deploying, collecting, experiments)
}
