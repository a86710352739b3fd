"""The server's state, as the other jobs use it."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from tastemaker.eventlog.log import open_log
from tastemaker.settings import Settings
from tastemaker.state.shared import State, open_state
from tastemaker.store.folder import ModelFolder
from tastemaker.store.manifest import Manifest


def state_of(settings: Settings) -> State:
    return open_state(settings.state, settings.store.path, open_log(settings.eventlog, settings.store.path))


@contextmanager
def state_in_use(settings: Settings) -> Iterator[State | None]:
    """None for a folder that has never been served, so that nothing is created in it."""
    if settings.state.url is None and not (settings.store.path / "state.sqlite").exists():
        yield None
        return
    with closing(state_of(settings)) as state:
        yield state


def stored_versions(settings: Settings) -> list[Path]:
    """Every version that is served, or could be after a rollback."""
    root, arms = settings.store.path, settings.experiment.arms.values() if settings.experiment else ()
    folders = [root, *sorted(root.glob("arms/*")), *(arm.folder for arm in arms if arm.folder)]
    return [folder / "versions" / name for folder in folders for name in ModelFolder(folder).versions()]


def reach_of(notes: dict[str, object]) -> int:
    """The last arrival that a model learned from. One that was saved from Python has seen none."""
    reach = notes.get("reach")
    return reach if isinstance(reach, int) else 0


def oldest_reach(settings: Settings) -> int:
    """No model that could be served needs the state's events up to here."""
    arms = settings.store.path / "arms"
    running = settings.experiment.shares if settings.experiment else {}
    servable = (
        path
        for path in stored_versions(settings)
        if path.parents[2:3] != (arms,) or path.parts[-3] in running
    )
    return min((reach_of(Manifest.read(path).notes) for path in servable), default=0)
