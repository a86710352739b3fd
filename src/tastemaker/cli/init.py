"""tastemaker init"""

from importlib.resources import files
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from tastemaker.cli.console import say
from tastemaker.errors import UserError


def init(
    preset: Annotated[Literal["shop", "live"], Argument(help="A shop, or a live-streaming app.")],
    to: Annotated[Path, Option(metavar="FILE", help="Where to write it.")] = Path("tastemaker.toml"),
) -> None:
    """Write a commented settings file for one of the two reference jobs."""
    if to.exists():
        raise UserError(f"{to} already exists. Move it away, or choose another name with --to.")
    to.write_bytes(files("tastemaker").joinpath("presets", f"{preset}.toml").read_bytes())
    say(f"Wrote {to}. Point its [source] at your data, then run: tastemaker train")
