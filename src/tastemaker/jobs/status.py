"""Whether a model folder is fit to serve. Reads no arrays, so it is cheap enough for cron."""

import time
from datetime import UTC, datetime
from typing import Any

from tastemaker.errors import UserError
from tastemaker.jobs.shared_state import state_in_use
from tastemaker.settings import Settings
from tastemaker.store.folder import ModelFolder
from tastemaker.store.manifest import Manifest

_HOUR = 3600


def read_status(settings: Settings) -> dict[str, Any]:
    folder, limits = ModelFolder(settings.store.path), settings.store
    path = folder.path_of()
    manifest = Manifest.read(path)
    model_age = (time.time() - manifest.created.timestamp()) / _HOUR
    event_age = None if manifest.as_of is None else (time.time() - manifest.as_of) / _HOUR
    problems = []
    if model_age > limits.max_model_age_hours:
        problems.append(
            f"The model is {model_age:,.1f} hours old, and the limit is {limits.max_model_age_hours:g}. "
            "Is `tastemaker train` still running, and are its models accepted?"
        )
    if event_age is not None and event_age > limits.max_event_age_hours:
        problems.append(
            f"The model's newest event is {event_age:,.1f} hours old, and the limit is "
            f"{limits.max_event_age_hours:g}. Are events still reaching the source?"
        )
    try:
        manifest.require_whole(path)
        with state_in_use(settings) as state:
            if state:
                state.check()
    except UserError as error:
        problems.append(str(error))
    return {
        "ok": not problems,
        "problems": problems,
        "model": manifest.models["model"]["name"],
        "model_version": path.name,
        "versions": folder.versions(),
        "trained": manifest.created.isoformat(timespec="seconds"),
        "model_age_hours": model_age,
        "newest_event": manifest.as_of and datetime.fromtimestamp(manifest.as_of, UTC).isoformat(),
        "event_age_hours": event_age,
        "users": manifest.users,
        "items": manifest.items,
    }
