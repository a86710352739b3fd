"""A simulated shop to try things on."""

from pathlib import Path

from tastemaker.data.simulate.catalogs import products
from tastemaker.data.simulate.logs import shop_events
from tastemaker.data.simulate.world import World
from tastemaker.errors import UserError
from tastemaker.settings import Settings, compose_settings

_SETTINGS = """\
# A simulated shop, written by `tastemaker demo`.
[source]
path = "events.csv"

[catalog]
path = "products.csv"

[scoring]
weights = { view = 1, buy = 50 }
hide_seen = ["buy"]

[model]
name = "als"
"""


def simulate_shop(folder: Path) -> Settings:
    """Write events, products and settings into a folder that is new, empty or an earlier demo."""
    from pyarrow import csv

    config = claim(folder, _SETTINGS)
    world = World(users=5_000, items=1_200)
    paths = {"source.path": folder / "events.csv", "catalog.path": folder / "products.csv"}
    csv.write_csv(shop_events(world, 200_000).read_all(), paths["source.path"])
    csv.write_csv(products(world), paths["catalog.path"])
    return compose_settings(config, {**paths, "store.path": folder / "model"})


def claim(folder: Path, settings: str) -> Path:
    """Write a demo's settings, unless the folder holds anything but an earlier run of the same demo."""
    config = folder / "tastemaker.toml"
    if any(folder.glob("*")) and not (config.is_file() and config.read_bytes() == settings.encode()):
        raise UserError(f"{folder} holds other files. Name a new folder: tastemaker demo DIR")
    folder.mkdir(parents=True, exist_ok=True)
    config.write_text(settings)
    return config
