"""Reports and plans from the two kinds of log: Tastemaker's own, and one from elsewhere."""

from datetime import date, timedelta
from pathlib import Path

from tastemaker.data.formats import Reader
from tastemaker.data.recipe import DAY
from tastemaker.data.settings import Source
from tastemaker.data.sources import open_table
from tastemaker.data.table import Table
from tastemaker.data.workspace import Workspace, literal, literals, open_workspace
from tastemaker.errors import UserError, did_you_mean
from tastemaker.eventlog.event import SCHEMA
from tastemaker.eventlog.log import EventLog
from tastemaker.experiments.events import ExperimentEvents
from tastemaker.experiments.phases import Phase, read_phases
from tastemaker.experiments.plan import Traffic
from tastemaker.experiments.report import build_report
from tastemaker.experiments.results import Report
from tastemaker.experiments.settings import Analysis, Experiment
from tastemaker.experiments.tally import EPOCH, Tally
from tastemaker.experiments.user_days import UserDays
from tastemaker.progress import stage


def report_phase(folder: Path, experiment: Experiment, log: EventLog, number: int | None = None) -> Report:
    """One phase of an experiment that was served or published from `folder`. Default: the latest."""
    first, phase = _find_phase(folder, experiment.name, number)
    started, first_day = int(phase.started), int(first.started) // DAY
    until = None if phase.ended is None else int(phase.ended)
    since = EPOCH + timedelta(first_day - experiment.cuped_days)
    last = date.max if until is None else EPOCH + timedelta(until // DAY)
    with stage("Reading events"), log.snapshot(since, last) as snapshot, open_workspace() as space:
        table = _own_table(space, log, snapshot.files)
        labels = {"kind": "action", "label": "arm", "phase": "phase"}
        events = ExperimentEvents(table, experiment, labels, until, snapshot.erased)
        arms = phase.assignment.arms
        exposure = f"kind = 'exposure' AND phase = {literal(phase.label)} AND label IN ({literals(arms)})"
        enrol = experiment.enrol
        if enrol is None:
            exposed = not phase.published and space.rows(
                f"SELECT 1 FROM ({events.rows}) WHERE {exposure} LIMIT 1"
            )
            enrol = "exposed" if exposed else "active"
        summed = UserDays(events)
        if enrol == "exposed":
            summed.enrol_by_exposure(f"CASE WHEN {exposure} THEN label END")
        else:
            summed.enrol_by_hash(phase.assignment, started)
        tally = Tally(summed, arms, experiment.cuped_days, first_day)
        return build_report(tally, experiment, experiment.control, phase.assignment.shares, phase.label)


def report_log(
    source: Source,
    arm: str,
    control: str,
    analysis: Analysis | None = None,
    *,
    shares: dict[str, float] | None = None,
    start: date | None = None,
    frame: object = None,
) -> Report:
    """An experiment that was run elsewhere. `arm` is a column; rows before `start` only serve CUPED."""
    analysis = analysis or Analysis()
    with stage("Reading events"), open_workspace() as space:
        events = ExperimentEvents(open_table(space, source, frame), analysis, {"label": arm})
        if start and not events.has_times:
            raise UserError(
                f"--start needs times, and none were found in {events.table.name}. Use --time COLUMN."
            )
        summed = UserDays(events)
        summed.enrol_by_column(
            f"CASE WHEN time >= {(start - EPOCH).days * DAY} THEN label END" if start else "label"
        )
        arms = _check_arms(summed.arms(), control, shares)
        return build_report(Tally(summed, arms, analysis.cuped_days), analysis, control, shares)


def measure_traffic(source: Source, analysis: Analysis, frame: object = None) -> Traffic:
    """The primary metric's level and spread in an ordinary log, and how fast users arrive."""
    with stage("Reading events"), open_workspace() as space:
        events = ExperimentEvents(open_table(space, source, frame), analysis, {})
        if not events.has_times:
            raise UserError(
                f"A plan needs times, and none were found in {events.table.name}. Use --time COLUMN."
            )
        summed = UserDays(events)
        summed.enrol_by_column("'all'")
        return Traffic.of_log(Tally(summed, ["all"], cuped_days=0), analysis.primary)


def _find_phase(folder: Path, name: str, number: int | None) -> tuple[Phase, Phase]:
    """The experiment's first phase, and the one asked for."""
    phases = [phase for phase in read_phases(folder) if phase.assignment.experiment == name]
    if not phases:
        raise UserError(f"The experiment '{name}' has not started in {folder}. Serve or publish it first.")
    if number is not None and not 1 <= number <= len(phases):
        raise UserError(f"The experiment '{name}' has phases 1 to {len(phases)}, and no phase {number}.")
    return phases[0], phases[(number or len(phases)) - 1]


def _own_table(space: Workspace, log: EventLog, files: list[Path]) -> Table:
    source = Source()
    if not files:
        return open_table(space, source, SCHEMA.empty_table())
    query = Reader(space, source, "source").query("parquet", {str(file): str(file) for file in files})
    return Table(space, str(log.folder), source, query)


def _check_arms(seen: list[str], control: str, shares: dict[str, float] | None) -> list[str]:
    if unplanned := [arm for arm in seen if shares and arm not in shares]:
        raise UserError(f"The log has an arm '{unplanned[0]}' with no planned share. Give each arm one.")
    arms = sorted(shares) if shares else seen
    if not arms:
        raise UserError("No row of the log has both a user and an arm. Check --arm, --user and --start.")
    if control not in arms:
        raise UserError(f"The control '{control}' is not an arm of this log. {did_you_mean(control, arms)}")
    return arms
