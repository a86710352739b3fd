"""All that `tastemaker train` does: learn from the sources and the event log, check, save and publish."""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Protocol

from tastemaker.data.events import open_events
from tastemaker.data.interactions import BadRow
from tastemaker.data.settings import Source
from tastemaker.errors import UserError
from tastemaker.eventlog.log import EventLog, Snapshot, open_log
from tastemaker.jobs.arms import trained_arms
from tastemaker.jobs.checks import Comparison, compare, require_finite
from tastemaker.jobs.erase import BAD_ROWS, blank_histories
from tastemaker.jobs.logged_events import log_sources
from tastemaker.jobs.shared_state import oldest_reach, state_in_use
from tastemaker.jobs.summary import summarise
from tastemaker.jobs.train import recommender_for
from tastemaker.jobs.turns import turn_in
from tastemaker.progress import stage
from tastemaker.publish.publication import Tally
from tastemaker.recommender.recommender import Recommender
from tastemaker.resources import limited_to
from tastemaker.settings import Settings
from tastemaker.state.backend import StateUnavailable


class Cluster(Protocol):
    """Takes over the two heavy steps."""

    def learn(self, settings: Settings, sources: Sequence[Source], erased: Sequence[str]) -> Recommender: ...

    def publish(self, settings: Settings) -> list[Tally]: ...


def run_training(
    settings: Settings, *, force: bool = False, reuse_choice: bool = True, cluster: Cluster | None = None
) -> dict[str, Any]:
    """`force` makes the new model current even if it compares badly with the last."""
    folder, arms = settings.store.path, trained_arms(settings)
    log, warnings = open_log(settings.eventlog, folder), list[str]()
    with limited_to(settings.resources), turn_in(folder), state_in_use(settings) as state:
        if state:
            with _despite_the_state(warnings):
                state.flush()
        with log.snapshot() as snapshot:
            run = _Run(log, snapshot, force, reuse_choice, cluster, warnings)
            recommender, comparison = run.train(settings, "model")
            versions = {name: run.save_arm(name, own) for name, own in arms.items()}
            recommender.snapshot.notes["arms"] = versions
            # The main model goes last: a server takes its change as the sign that all are ready.
            recommender.save(folder, settings.store.keep)
        blank_histories(settings, set(log.erased()) - snapshot.erased)
        if state:
            with _despite_the_state(warnings):
                state.maintain(oldest_reach(settings))
        return {
            **summarise(recommender),
            "folder": str(folder),
            "bad_rows": _save_bad_rows(recommender.data.bad_rows, folder / BAD_ROWS),
            "list_change": comparison.list_change,
            "arms": versions,
            "warnings": list(dict.fromkeys(warnings)),
            "published": _publish(settings, recommender, cluster),
        }


@dataclass(frozen=True)
class _Run:
    log: EventLog
    snapshot: Snapshot
    force: bool
    reuse_choice: bool
    cluster: Cluster | None
    warnings: list[str]

    def train(self, settings: Settings, title: str) -> tuple[Recommender, Comparison]:
        current = _current(settings.store.path)
        recommender = self._learn(settings, current)
        require_finite(recommender)
        self.warnings.extend(recommender.model.caveats())
        if current is None:
            return recommender, Comparison()
        with stage("Comparing with the current model"):
            comparison = compare(current, recommender, settings.store)
        if comparison.objections and not self.force:
            raise UserError(
                f"The new {title} was refused, and {current.version} stays current: "
                f"{'; '.join(comparison.objections)}.\nIf that is as it should be, train with --force."
            )
        self.warnings.extend(f"The {title} is saved by force, though {why}." for why in comparison.objections)
        return recommender, comparison

    def save_arm(self, name: str, settings: Settings) -> str | None:
        recommender, _ = self.train(settings, f"model of arm '{name}'")
        recommender.save(settings.store.path, settings.store.keep)
        return recommender.version

    def _learn(self, settings: Settings, current: Recommender | None) -> Recommender:
        sources, files = list(settings.source), self.snapshot.files
        with ExitStack() as stack:
            # A source that is the log itself would count every event twice.
            others = [one for one in sources if Path(one.path or "").resolve() != self.log.folder.resolve()]
            if files and (settings.store.learn_from_log or others != sources):
                logged = log_sources(files, settings.scoring, self.warnings.append)
                sources = others + stack.enter_context(logged)
            erased = sorted(self.snapshot.erased)
            notes = current.snapshot.notes if current and self.reuse_choice else None
            if self.cluster:
                recommender = self.cluster.learn(settings, sources, erased)
            else:
                with open_events(sources, settings.scoring, settings.catalog, erased_users=erased) as events:
                    recommender = recommender_for(events, settings, settings.model, notes)
        recommender.snapshot.notes.update(reach=self.snapshot.reach, model_table=settings.model)
        return recommender


def _current(folder: Path) -> Recommender | None:
    """A damaged model must not stand in the way of its replacement."""
    with suppress(UserError):
        return Recommender.load(folder)
    return None


@contextmanager
def _despite_the_state(warnings: list[str]) -> Iterator[None]:
    try:
        yield
    except StateUnavailable as error:
        warnings.append(f"{error} Events that are only there will be learned by a later run.")


def _publish(settings: Settings, recommender: Recommender, cluster: Cluster | None) -> list[dict[str, Any]]:
    if not (settings.publish.to or cluster):
        return []
    from tastemaker.jobs.release import release

    try:
        return [asdict(tally) for tally in (cluster.publish if cluster else release)(settings)]
    except UserError as error:
        raise UserError(f"Version {recommender.version} was saved, but not published. {error}") from error


def _save_bad_rows(rows: Sequence[BadRow], path: Path) -> str | None:
    if not rows:
        path.unlink(missing_ok=True)
        return None
    path.write_text(
        "".join(json.dumps(asdict(row), ensure_ascii=False) + "\n" for row in rows), encoding="utf-8"
    )
    return str(path)
