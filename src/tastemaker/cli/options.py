"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

_COLUMNS = "Columns (found by their names if usual; numbers from 1 in a file with no header)"

Folder = Annotated[Path, Argument(metavar="DIR", help="The model folder.")]
Config = Annotated[
    Path | None, Option("--config", help="Settings. Default: ./tastemaker.toml, if it exists.")
]
Overrides = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Override a setting, such as model.factors=64."),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON, alone, on standard output.")]
Count = Annotated[int, Option("-n", min=1, help="The length of a list.")]
Threads = Annotated[int | None, Option("--threads", min=1, help="Default: every CPU that is allowed.")]
Memory = Annotated[str | None, Option("--memory", help="Working memory, such as 4GB. More spills to disk.")]

SourcePath = Annotated[
    str | None, Argument(metavar="[SOURCE]", help="A file, glob, folder, s3:// address, database URL, or -.")
]
Items = Annotated[str | None, Option("--items", metavar="CATALOG", help="Titles, categories and the like.")]
ModelName = Annotated[
    str | None,
    Option(
        "--model",
        help="auto, als, user-knn, item-knn, popular, ease, rp3beta, svd, content, repeat or blend.",
    ),
]
UserColumn = Annotated[str | None, Option("--user", metavar="COL", help="Who.", rich_help_panel=_COLUMNS)]
ItemColumn = Annotated[
    str | None, Option("--item", metavar="COL", help="With what.", rich_help_panel=_COLUMNS)
]
TimeColumn = Annotated[str | None, Option("--time", metavar="COL", help="When.", rich_help_panel=_COLUMNS)]
ActionColumn = Annotated[
    str | None, Option("--action", metavar="COL", help="Did what: view, buy...", rich_help_panel=_COLUMNS)
]
Score = Annotated[
    str | None,
    Option("--score", metavar="EXPR", help="A column or SQL expression.", rich_help_panel=_COLUMNS),
]


def source_flags(
    source: str | None,
    items: str | None,
    user: str | None,
    item: str | None,
    time: str | None,
    action: str | None,
    score: str | None,
) -> dict[str, Any]:
    """The settings that the flags for reading events stand for."""
    columns = {"user": user, "item": item, "time": time, "action": action}
    return {
        "source.path": source,
        "catalog.path": items,
        "scoring.score": score,
        **{
            f"source.{key}": int(name) if name and name.isdecimal() else name for key, name in columns.items()
        },
    }
