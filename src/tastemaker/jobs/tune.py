"""A new search for the best model, whatever was chosen before."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import tomli_w

from tastemaker.errors import UserError
from tastemaker.jobs.nightly import run_training
from tastemaker.jobs.train import events_of
from tastemaker.models.likes import Training
from tastemaker.resources import limited_to
from tastemaker.settings import Settings
from tastemaker.tuning.auto import Auto, choose

_HEADING = "# Chosen by `tastemaker tune`"


def search_anew(settings: Settings, save: bool) -> dict[str, Any]:
    """The choice, as it is kept with a model. `save` also trains the winner into the model folder."""
    if save:
        return dict(run_training(settings, reuse_choice=False)["choice"])
    auto = Auto.of(settings.model)
    with limited_to(settings.resources), events_of(settings) as events:
        choice = choose(events, Training.of(events.interactions()), auto, settings.rules.hide_seen)
    return {**asdict(choice), "reused": False}


def require_replaceable(path: Path) -> None:
    if path.is_file() and path.stat().st_size and not path.read_bytes().startswith(_HEADING.encode()):
        raise UserError(f"{path} exists and was not written by tune. Name another file with --to.")


def write_choice(choice: dict[str, Any], path: Path) -> None:
    path.write_text(f"{_HEADING}: {choice['reason']}.\n{tomli_w.dumps({'model': choice['model']})}")
