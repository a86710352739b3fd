"""The models that go out to users: the main one, or one for each arm of an experiment."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from tastemaker.errors import UserError
from tastemaker.experiments.phases import Phase, end_phase, enter_phase
from tastemaker.experiments.settings import Arm
from tastemaker.publish.urls import without_password
from tastemaker.recommender.recommender import Recommender
from tastemaker.settings import Settings
from tastemaker.store.folder import ModelFolder

_ARM_TABLES = ("source", "catalog", "scoring", "model", "rules")


def running_arms(settings: Settings) -> dict[str, Arm]:
    experiment = settings.experiment
    return {name: experiment.arms[name] for name in experiment.shares} if experiment else {}


def trained_arms(settings: Settings) -> dict[str, Settings]:
    """The full settings of each arm that `train` must make a model for."""
    arms = {}
    for name, arm in running_arms(settings).items():
        if not arm.settings:
            continue
        key = f"experiment.arms.{name}.settings"
        own = Settings.parse(arm.settings, key)
        if others := own.model_fields_set.difference(_ARM_TABLES):
            raise UserError(f"{key}: an arm can replace {', '.join(_ARM_TABLES)}, but not {min(others)}.")
        store = settings.store.model_copy(update={"path": settings.store.path / "arms" / name})
        tables = {table: getattr(own, table) for table in own.model_fields_set}
        arms[name] = settings.model_copy(update={**tables, "store": store})
    return arms


def arm_folders(settings: Settings) -> dict[str, Path]:
    """Where each arm that does not use the main model has its own."""
    folders = {name: arm.folder for name, arm in running_arms(settings).items() if arm.folder}
    folders |= {name: own.store.path for name, own in trained_arms(settings).items()}
    for name, folder in folders.items():
        if ModelFolder(folder).current() is None:
            raise UserError(f"The arm '{name}' has no model in {folder} yet. Run `tastemaker train` first.")
    return folders


@dataclass(frozen=True)
class Lineup:
    settings: Settings
    main: Recommender
    arms: dict[str, Recommender]
    """Empty if no experiment is running."""

    @classmethod
    def load(cls, settings: Settings) -> Self:
        """The current versions."""
        main = with_rules(Recommender.load(settings.store.path), settings)
        arms, trained = dict.fromkeys(running_arms(settings), main), trained_arms(settings)
        for name, folder in arm_folders(settings).items():
            model = Recommender.load(folder)
            arms[name] = with_rules(model, trained[name]) if name in trained else model
        return cls(settings, main, arms)

    def go_out(self, *, publishing: bool = False) -> Phase | None:
        """Call it just before users see these lists. Returns the experiment's phase."""
        folder, experiment = self.settings.store.path, self.settings.experiment
        if experiment is None:
            end_phase(folder)
            return None
        recipes = {name: _recipe(model) for name, model in self.arms.items()}
        # A new password changes nothing for users, and not even its digest should be stored.
        arms = {
            name: arm.model_copy(update={"settings": _without_passwords(arm.settings)})
            for name, arm in experiment.arms.items()
        }
        experiment = experiment.model_copy(update={"arms": arms})
        return enter_phase(folder, experiment, inherited=recipes, publishing=publishing)


def _without_passwords(setting: Any) -> Any:
    if isinstance(setting, dict):
        return {key: _without_passwords(value) for key, value in setting.items()}
    if isinstance(setting, list):
        return list(map(_without_passwords, setting))
    return without_password(setting) if isinstance(setting, str) else setting


def with_rules(recommender: Recommender, settings: Settings) -> Recommender:
    """A [rules] table in the settings replaces the one that the model was trained with."""
    return recommender.changed(rules=settings.rules) if "rules" in settings.model_fields_set else recommender


def _recipe(recommender: Recommender) -> list[Any]:
    """What a model was asked to be, which a retrain leaves as it is."""
    notes = recommender.snapshot.notes
    return [notes.get("model_table"), notes["scoring"], recommender.rules.model_dump(mode="json")]
