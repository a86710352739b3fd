"""What a stored version says about itself. Reading it needs none of the numerical libraries."""

import json
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict

from tastemaker.errors import UserError

FORMAT_VERSION = 1


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    format_version: int = FORMAT_VERSION
    created: datetime
    as_of: int | None
    users: int
    items: int
    pairs: int
    rows_read: int
    rows_dropped: dict[str, int]
    scaling: dict[str, Any]
    models: dict[str, dict[str, Any]]
    """The [model] table of each stored model, by its role."""
    files: dict[str, int]
    """The size of every other file, so that a partial copy is noticed."""
    notes: dict[str, Any]

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / "manifest.json"
        try:
            stored = json.loads(path.read_bytes())
            if (found := stored["format_version"]) <= FORMAT_VERSION:
                return cls.model_validate(stored)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise damaged(path) from error
        raise UserError(
            f"{folder} has format {found}; this Tastemaker reads up to {FORMAT_VERSION}. Upgrade it."
        )

    def write(self, folder: Path) -> None:
        (folder / "manifest.json").write_text(self.model_dump_json(indent=2), encoding="utf-8")

    def require_whole(self, folder: Path) -> None:
        for name, size in self.files.items():
            if not (folder / name).is_file() or (folder / name).stat().st_size != size:
                raise damaged(folder / name)


def damaged(path: Path) -> UserError:
    return UserError(f"{path} is missing or damaged. Copy the model again, roll back, or train anew.")
