"""All that `tastemaker evaluate` does: split, train each model, and judge its lists."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from tastemaker.data.events import Events, open_events
from tastemaker.data.interactions import RowCounts
from tastemaker.data.reasons import Reason
from tastemaker.data.settings import Scoring, Source
from tastemaker.errors import UserError
from tastemaker.evaluation import splits
from tastemaker.evaluation.judging import Judge
from tastemaker.evaluation.lists import lists_in_file
from tastemaker.evaluation.results import BASELINE, CLICK_RATE, Evaluation
from tastemaker.evaluation.settings import EvaluationSettings
from tastemaker.evaluation.splits import Split
from tastemaker.evaluation.summing_up import Round, sum_up
from tastemaker.evaluation.targets import HeldOut
from tastemaker.jobs.train import Frames, events_of, recommender_for
from tastemaker.models.popular import Popular
from tastemaker.models.registry import build_model, describe
from tastemaker.progress import stage
from tastemaker.resources import limited_to
from tastemaker.settings import Settings

ModelTable = dict[str, Any]

AUTO = "auto"
LISTS = "your lists"


def run_evaluation(settings: Settings, frames: Frames | None = None, test_frame: Any = None) -> Evaluation:
    with limited_to(settings.resources), events_of(settings, frames) as events:
        contenders(settings)  # A misspelt model fails before anything is read.
        with stage("Reading events"):
            events = events.cached()
        return evaluate_events(events, settings, frames, test_frame)


def evaluate_events(
    events: Events, settings: Settings, frames: Frames | None = None, test_frame: Any = None
) -> Evaluation:
    """`events` must be cached."""
    chosen = settings.evaluation
    if chosen.test is None and test_frame is None:
        parts = _splits(events, chosen)
        rounds, test_rows = [_judge(split, settings) for split in parts], _count_rows(parts[-1].test)
    else:
        with _test_events(settings, frames or Frames(), test_frame) as test:
            test_rows = test.interactions().rows
            rounds = [_judge(Split(events, test, test.feeds[0].table.name), settings)]
    return sum_up(rounds, chosen, [*_dropped("training", rounds[-1].rows), *_dropped("test", test_rows)])


def contenders(settings: Settings) -> dict[str, ModelTable]:
    """The models to compare, by label. One that is only named takes [model]'s keys if they are its own."""
    given = settings.evaluation.models or ([] if settings.evaluation.lists else [settings.model])
    labelled: dict[str, ModelTable] = {}
    for entry in given:
        if isinstance(entry, str):
            entry = settings.model if entry == settings.model.get("name") else {"name": entry}
        name = entry.get("name", AUTO)
        is_baseline = name != AUTO and describe(build_model(entry)) == describe(Popular())
        if not is_baseline and entry not in labelled.values():
            taken = {BASELINE, *labelled}
            labels = (name, *(f"{name} #{number}" for number in range(2, len(given) + 2)))
            labelled[next(label for label in labels if label not in taken)] = entry
    return labelled


def _judge(split: Split, settings: Settings) -> Round:
    chosen, data = settings.evaluation, split.train.interactions()
    with stage("Reading the test"):
        held = HeldOut.of(split.test, data, chosen.max_users, chosen.seed)
        judge = Judge(held, chosen.k, settings.rules.hide_seen)
        _require_likes(judge, split)
    if chosen.lists:
        judge.lists[LISTS] = lists_in_file(chosen.lists, held, chosen.k)
    tables = contenders(settings)
    if len(judge.repeats.data) or _may_repeat(settings):
        tables.setdefault("repeat", {"name": "repeat"})
    trained = {}
    for label, table in (tables | {BASELINE: {"name": BASELINE}}).items():
        recommender = recommender_for(split.train, settings, table, data=data)
        judge.add(label, recommender)
        trained[label] = describe(recommender.model)
    if judge.clicks:
        judge.aucs[CLICK_RATE] = judge.clicks.auc_of_click_rates(split.train)
    with stage("Measuring"):
        return Round.of(judge, split.description, trained)


def _may_repeat(settings: Settings) -> bool:
    """With several windows every one needs the same models, even one that happens to have no repeats."""
    hide_seen = settings.scoring.hide_seen if settings.rules.hide_seen is None else settings.rules.hide_seen
    return settings.evaluation.windows > 1 and hide_seen is not True


def _splits(events: Events, chosen: EvaluationSettings) -> Sequence[Split]:
    if chosen.split == "random":
        return [splits.random_split(events, chosen.test_share, chosen.seed)]
    if chosen.split == "leave-last-out":
        return [splits.leave_last_out(events, chosen.seed)]
    if chosen.split == "time" or chosen.test_days or chosen.windows > 1:
        return splits.rolling_splits(events, chosen.windows, chosen.test_days, chosen.test_share)
    return [splits.default_split(events, chosen.seed, chosen.test_share)]


@contextmanager
def _test_events(settings: Settings, frames: Frames, frame: Any) -> Iterator[Events]:
    """Read like the first source and scored alike, but free of the window and the minimum counts."""
    sources = settings.source or [Source()]
    moved = {"path": settings.evaluation.test, "format": None}
    if "://" in (sources[0].path or ""):  # These name parts of the source's database.
        moved |= dict.fromkeys(("table", "query", "known_users"))
    alike = [source.model_copy(update=moved) for source in sources if source.path == sources[0].path]
    scoring = Scoring(**settings.scoring.model_dump(include={"score", "weights", "filter"}))
    catalog = settings.catalog
    if catalog.path is None and (catalog.table or catalog.query):
        catalog = catalog.model_copy(update={"path": sources[0].path})
    with open_events(alike, scoring, catalog, frame=frame, catalog_frame=frames.catalog) as test:
        yield test.cached()


def _require_likes(judge: Judge, split: Split) -> None:
    if len(judge.likes.data):
        return
    if len(judge.held.likes.data):
        raise UserError(
            f"Every like in the test ({split.description}) repeats an item that lists hide. "
            "If repeats are wanted: --set scoring.hide_seen=false"
        )
    raise UserError(f"Nobody liked anything in the test ({split.description}). Hold out more of the events.")


def _count_rows(test: Events) -> RowCounts:
    counts = test.space.rows(
        f"SELECT dropped, count(*) FROM {test.stored} WHERE {test.condition} GROUP BY 1 ORDER BY 1"
    )
    return RowCounts(
        sum(rows for _, rows in counts), {Reason(why).words: rows for why, rows in counts if why}
    )


def _dropped(part: str, rows: RowCounts) -> list[str]:
    reasons = "; ".join(f"{reason}: {count:,}" for reason, count in rows.dropped.items())
    return [f"Kept {rows.kept:,} of {rows.read:,} {part} rows ({reasons})."] if reasons else []
