"""Phases: the periods in which an experiment's arms and shares stood still.

They are listed in the model folder, so that the server, `publish` and the report agree on them.
"""

import hashlib
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from tastemaker.disk import locked, replace_file
from tastemaker.errors import UserError
from tastemaker.experiments.assignment import Assignment
from tastemaker.experiments.settings import Experiment

FORMAT = 1
_FILE = "phases.json"


@dataclass(frozen=True)
class Phase:
    number: int
    """From 1 within one experiment."""
    fingerprint: str
    assignment: Assignment
    started: float
    """Epoch seconds."""
    ended: float | None = None
    published: bool = False
    """Whether lists went out by a route that logs no exposures."""

    @property
    def label(self) -> str:
        """What goes in the phase column of an exposure."""
        return f"{self.assignment.experiment}/{self.number}"


def fingerprint(experiment: Experiment, inherited: dict[str, Any] | None = None) -> str:
    """A digest of what users are given. Neither a retrain nor the way of judging is part of it."""
    arms = {name: experiment.arms[name].model_dump(mode="json") for name in experiment.shares}
    text = json.dumps([experiment.name, arms, inherited or {}], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def enter_phase(
    folder: Path,
    experiment: Experiment,
    *,
    inherited: dict[str, Any] | None = None,
    publishing: bool = False,
    now: float | None = None,
) -> Phase:
    """The running phase, or a new one if anything has changed. Call it just before lists go out.

    `inherited` is the main settings that the arms build on, as JSON data.
    """
    current = fingerprint(experiment, inherited)
    with _editing(folder) as phases:
        if not phases or phases[-1].ended is not None or phases[-1].fingerprint != current:
            now = time.time() if now is None else now
            _end_last(phases, now)
            earlier = [phase.assignment for phase in phases if phase.assignment.experiment == experiment.name]
            assignment = Assignment.deal(experiment.name, experiment.shares, earlier[-1] if earlier else None)
            phases.append(Phase(len(earlier) + 1, current, assignment, now))
        if publishing:
            phases[-1] = replace(phases[-1], published=True)
        return phases[-1]


def end_phase(folder: Path, now: float | None = None) -> None:
    """Call it when lists go out with no experiment, so that later events stay out of the last report."""
    if read_phases(folder):
        with _editing(folder) as phases:
            _end_last(phases, time.time() if now is None else now)


def read_phases(folder: Path) -> list[Phase]:
    """The phases of every experiment run from this folder, oldest first."""
    path = folder / _FILE
    if not path.exists():
        return []
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] <= FORMAT:
            return [_parse(**phase) for phase in stored["phases"]]
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} is damaged. Restore it, or delete it and rename the experiment.") from error
    raise UserError(f"{path} was written by a newer Tastemaker. Upgrade to read it.")


def _parse(assignment: dict[str, Any], **fields: Any) -> Phase:
    ranges = [(end, arm) for end, arm in assignment["ranges"]]
    return Phase(assignment=Assignment(assignment["experiment"], ranges), **fields)


def _end_last(phases: list[Phase], now: float) -> None:
    if phases and phases[-1].ended is None:
        phases[-1] = replace(phases[-1], ended=now)


@contextmanager
def _editing(folder: Path) -> Iterator[list[Phase]]:
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder / f".{_FILE}.lock"):
        before = read_phases(folder)
        phases = list(before)
        yield phases
        if phases != before:
            stored = {"format": FORMAT, "phases": [asdict(phase) for phase in phases]}
            replace_file(folder / _FILE, json.dumps(stored).encode())
