"""Make an earlier version current again."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from tastemaker.errors import UserError
from tastemaker.jobs.turns import turn_in
from tastemaker.resources import limited_to
from tastemaker.settings import Settings
from tastemaker.store.folder import ModelFolder
from tastemaker.store.manifest import Manifest


def roll_back(settings: Settings, version: str | None = None) -> dict[str, Any]:
    """`version` is a name or its number; by default, the one before the current."""
    folder = ModelFolder(settings.store.path)
    with turn_in(folder.path), limited_to(settings.resources):
        current = folder.path_of().name
        target = folder.path_of(_chosen(folder, current, version))
        manifest = Manifest.read(target)
        manifest.require_whole(target)
        for name, own in manifest.notes.get("arms", {}).items():
            arm = ModelFolder(Path(folder.path, "arms", name))
            if own in arm.versions():
                arm.switch_to(own)
        folder.switch_to(target.name)
        published = []
        if settings.publish.to:
            from tastemaker.jobs.release import release

            published = [asdict(tally) for tally in release(settings)]
    return {"from": current, "model_version": target.name, "published": published}


def _chosen(folder: ModelFolder, current: str, version: str | None) -> str:
    versions = folder.versions()
    if version is not None:
        return next((name for name in versions if name.startswith(f"{version:0>6}-")), version)
    if versions[0] == current:
        raise UserError(f"{folder.path} keeps no version before {current}. store.keep says how many stay.")
    return versions[versions.index(current) - 1]
