"""The files that the manual's examples name, all cut from one simulated log that ends yesterday."""

from datetime import UTC, datetime, timedelta

import pandas as pd

from tastemaker.data.simulate.catalogs import products
from tastemaker.data.simulate.logs import live_events, shop_events
from tastemaker.data.simulate.world import World

WORLD = World(users=120, items=40, groups=4)


def simulate():
    """A shop's actions and a streaming app's together, so that both presets find theirs."""
    days = {"days": 20, "last_day": datetime.now(UTC).date() - timedelta(days=1)}
    shop = shop_events(WORLD, 800, **days).read_pandas().rename(columns={"product_id": "item_id"})
    live = live_events(WORLD, 1200, **days).read_pandas()
    live.loc[live["watch_seconds"] > 100, ["action", "tip"]] = "tip", 1  # Enough payers to plan a test on.
    return pd.concat([shop, live]).sort_values("timestamp")


def write_samples(folder):
    events, catalog = simulate(), products(WORLD).to_pandas()
    catalog["category"] = catalog["category"].replace("Coffee", "Tea")
    catalog.to_csv(folder / "products.csv", index=False)
    catalog.to_excel(folder / "products.xlsx", index=False)

    events.to_csv(folder / "events.csv", index=False)
    events[:1500].to_csv(folder / "train.csv", index=False)
    events[1500:].to_csv(folder / "test.csv", index=False)
    (folder / "logs").mkdir()
    events.to_json(folder / "logs/all.jsonl.gz", orient="records", lines=True, date_format="iso")

    pairs = events[["user_id", "item_id", "timestamp"]]
    pairs.to_csv(folder / "views.tsv", sep="\t", index=False)
    pairs.assign(is_click=events["action"].ne("impression").astype(int)).to_parquet(
        folder / "impressions.parquet", index=False
    )
    pairs[:1500].assign(score=1).to_csv(folder / "theirs.csv", index=False)
    (folder / "ratings.dat").write_text("".join(f"{user}::{item}::5\n" for user, item, _ in pairs.to_numpy()))

    in_march = events["timestamp"] - events["timestamp"].min() + pd.Timestamp("2026-03-01")
    group = events["user_id"].mod(10).eq(0).map({True: "new", False: "old"})
    events.assign(timestamp=in_march, group=group).to_csv(folder / "log.csv", index=False)
