"""From raw event logs to personal top-N lists. Start with `train` and `load`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tastemaker.api import *  # noqa: F403


def __getattr__(name: str) -> Any:
    # The public names load on first use, so that the CLI pays only for what a command needs.
    if (
        name == "__all__"
        or name[:1].isupper()
        or name in ("train", "load", "evaluate", "top_n", "nearest_neighbors")
    ):
        return getattr(import_module("tastemaker.api"), name)
    raise AttributeError(f"module 'tastemaker' has no attribute '{name}'")


def __dir__() -> list[str]:
    return list(__getattr__("__all__"))
