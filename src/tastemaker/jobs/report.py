"""All that `tastemaker report` does, for a trained model or straight from events."""

from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from tastemaker.data.events import Events
from tastemaker.data.settings import Scoring
from tastemaker.errors import UserError
from tastemaker.evaluation.results import Evaluation
from tastemaker.jobs.evaluate import contenders, evaluate_events
from tastemaker.jobs.summary import summarise
from tastemaker.jobs.train import events_of, recommender_for
from tastemaker.models.registry import describe
from tastemaker.progress import stage
from tastemaker.recommender.recommender import Recommender
from tastemaker.report.facts import Volume, events_by_day
from tastemaker.report.run import run_page
from tastemaker.resources import limited_to
from tastemaker.settings import Settings

_HOW_TO_COMPARE = "To test this model on held-out events too, run the report with --events SOURCE."
_CHOSEN_IN_HINDSIGHT = (
    "Its settings were chosen with the test's events in view, which flatters it. "
    "`tastemaker evaluate` chooses without them."
)


class Report(NamedTuple):
    html: str
    notes: list[str]
    """What was or was not tested, as the page also says."""


def report_on_events(settings: Settings, evaluation: Evaluation | None = None) -> Report:
    """Train on everything for the sample lists, and on a split for the comparison."""
    contenders(settings)  # A misspelt model fails before anything is read.
    with limited_to(settings.resources), events_of(settings) as events:
        with stage("Reading events"):
            events = events.cached()
        recommender = recommender_for(events, settings, settings.model)
        evaluation, notes = (evaluation, []) if evaluation else _compared(events, settings)
        return _page(recommender, _name_of(events), evaluation, events_by_day(events), notes)


def report_on_folder(folder: Path, settings: Settings, evaluation: Evaluation | None = None) -> Report:
    """If the settings name a source, the folder's recipe is tested on it."""
    recommender, subject = Recommender.load(folder), folder.resolve().name
    with limited_to(settings.resources):
        if evaluation or not any(source.path for source in settings.source):
            return _page(recommender, subject, evaluation, None, [] if evaluation else [_HOW_TO_COMPARE])
        settings = _as_trained(settings, recommender)
        try:
            with events_of(settings) as events:
                events = events.cached()
                evaluation, notes = _compared(events, settings)
                volume = events_by_day(events)
                notes = notes or [f"For the test, the model was trained again on {_name_of(events)}."]
                if evaluation and recommender.snapshot.notes.get("choice", {}).get("trials"):
                    notes.append(_CHOSEN_IN_HINDSIGHT)
        except UserError as error:
            volume, notes = None, [f"The events could not be read again, so nothing was tested. {error}"]
        return _page(recommender, subject, evaluation, volume, notes)


def read_evaluation(path: Path) -> Evaluation:
    try:
        return TypeAdapter(Evaluation).validate_json(path.read_bytes())
    except ValidationError:
        raise UserError(f"{path} is not what this version of `tastemaker evaluate --json` writes.") from None


def _as_trained(settings: Settings, recommender: Recommender) -> Settings:
    model = describe(recommender.model)
    others = [one for one in settings.evaluation.models if one != model["name"]]
    return settings.model_copy(
        update={
            "scoring": Scoring.parse(recommender.snapshot.notes["scoring"], "scoring"),
            "rules": recommender.rules,
            "evaluation": settings.evaluation.model_copy(update={"models": [model, *others]}),
        }
    )


def _compared(events: Events, settings: Settings) -> tuple[Evaluation | None, list[str]]:
    """A log that is too small to split still gets the rest of its report."""
    try:
        return evaluate_events(events, settings), []
    except UserError as error:
        return None, [f"Nothing could be tested. {error}"]


def _name_of(events: Events) -> str:
    return Path(events.feeds[0].table.name).name


def _page(
    recommender: Recommender,
    subject: str,
    evaluation: Evaluation | None,
    volume: Volume | None,
    notes: list[str],
) -> Report:
    with stage("Drawing the report"):
        return Report(
            run_page(recommender, summarise(recommender), subject, evaluation, volume, notes), notes
        )
