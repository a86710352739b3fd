"""tastemaker experiment report | plan"""

import os
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from tastemaker.cli.console import print_json, print_table, say
from tastemaker.cli.options import (
    ActionColumn,
    AsJson,
    Config,
    Overrides,
    TimeColumn,
    UserColumn,
    source_flags,
)
from tastemaker.errors import UserError

if TYPE_CHECKING:
    from tastemaker.data.settings import Source
    from tastemaker.experiments.results import Report
    from tastemaker.experiments.settings import Analysis, Experiment

app = Typer(help="Plan an A/B test, and read its result.", no_args_is_help=True)

Primary = Annotated[str | None, Option(help="The metric that decides. Default: ctr.")]
Metrics = Annotated[
    list[str] | None,
    Option("--metric", metavar="NAME=SQL", help="A sum per user, such as \"orders=action = 'buy'\"."),
]
Shares = Annotated[
    str | None, Option(metavar="ARM=SHARE,...", help="The planned split, such as old=90,new=10.")
]
Once = Annotated[bool, Option("--once", help="Narrower intervals, valid for a single look.")]


@app.command()
def report(
    log: Annotated[
        str | None,
        Argument(metavar="[DIR | LOG]", help="The model folder or, with --arm, a log from elsewhere."),
    ] = None,
    arm: Annotated[str | None, Option(metavar="COL", help="The column of LOG that names the arm.")] = None,
    control: Annotated[str | None, Option(metavar="NAME", help="The arm to compare with.")] = None,
    shares: Shares = None,
    start: Annotated[
        datetime | None, Option(formats=["%Y-%m-%d"], help="Earlier rows of LOG only narrow the intervals.")
    ] = None,
    phase: Annotated[int | None, Option(help="A phase in DIR, from 1. Default: the latest.")] = None,
    primary: Primary = None,
    metrics: Metrics = None,
    once: Once = False,
    user: UserColumn = None,
    time: TimeColumn = None,
    action: ActionColumn = None,
    config: Config = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Each arm's metrics, its lift over the control, and a verdict."""
    from tastemaker.eventlog.log import open_log
    from tastemaker.experiments.logs import report_log, report_phase
    from tastemaker.resources import limited_to
    from tastemaker.settings import load_settings

    settings = load_settings(config, overrides)
    experiment = settings.experiment
    analysis = _analysis(experiment, primary, metrics, once)
    folder = Path(log or settings.store.path)
    with limited_to(settings.resources):
        if arm and log:
            if phase is not None:
                raise UserError("--phase is for a model folder. For a LOG, use --start.")
            planned = _shares(shares) if shares else None
            if control is None and experiment:
                control, planned = experiment.control, planned or experiment.shares
            if control is None:
                raise UserError("Name the arm to compare with: --control NAME.")
            source = _source(log, user, time, action, overrides)
            found = report_log(source, arm, control, analysis, shares=planned, start=start and start.date())
        elif experiment is None or folder.is_file() or any([arm, control, shares, start, user, time, action]):
            raise UserError(
                "For a log from elsewhere, give LOG --arm COLUMN --control NAME. "
                "For your own experiment, give only the model folder, with [experiment] in the settings."
            )
        else:
            experiment = experiment.model_copy(update=dict(analysis))
            found = report_phase(folder, experiment, open_log(settings.eventlog, folder), phase)
    if as_json:
        print_json(asdict(found))
    else:
        _show(found)


@app.command()
def plan(
    log: Annotated[str | None, Argument(metavar="[LOG]", help="A week or two of ordinary events.")] = None,
    lift: Annotated[float, Option(help="The smallest lift worth finding. 0.05 is 5%.")] = 0.05,
    rate: Annotated[float | None, Option(help="With no LOG: the share of users who convert.")] = None,
    users_per_day: Annotated[int | None, Option(help="With no LOG: new users each day.")] = None,
    shares: Shares = None,
    control: Annotated[str | None, Option(metavar="NAME", help="Default: the first of --shares.")] = None,
    primary: Primary = None,
    metrics: Metrics = None,
    once: Once = False,
    user: UserColumn = None,
    time: TimeColumn = None,
    action: ActionColumn = None,
    config: Config = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """How many users and days it takes to find a lift."""
    from tastemaker.experiments.logs import measure_traffic
    from tastemaker.experiments.plan import Traffic, plan
    from tastemaker.resources import limited_to
    from tastemaker.settings import load_settings

    settings = load_settings(config, overrides)
    experiment = settings.experiment
    analysis = _analysis(experiment, primary, metrics, once)
    if log and rate is None and users_per_day is None:
        with limited_to(settings.resources):
            traffic = measure_traffic(_source(log, user, time, action, overrides), analysis)
    elif not log and rate is not None and users_per_day is not None:
        traffic = Traffic.of_rate(rate, users_per_day)
    else:
        raise UserError("Give either a LOG of ordinary events, or both --rate and --users-per-day.")
    if experiment and not shares:
        split, control = experiment.shares, control or experiment.control
    else:
        split = _shares(shares or "control=1,treatment=1")
    found = plan(traffic, lift, analysis, split, control or next(iter(split)))
    if as_json:
        print_json(asdict(found))
        return
    goal = f"{lift:+.1%} in {found.metric} (now {found.baseline:.4g})"
    say(f"For an 80% chance of finding {goal}, with {_split(split)}:")
    duration = f"{found.days} day(s)" if found.days else "more than a year"
    say(f"an estimated {found.users:,} users and {duration}.")
    if not found.days:
        say("Seek a larger lift, split the traffic evenly, or judge by a steadier metric.")


def _analysis(
    experiment: "Experiment | None", primary: str | None, metrics: list[str] | None, once: bool
) -> "Analysis":
    from tastemaker.experiments.settings import Analysis

    given: dict[str, Any] = (
        experiment.model_dump(include=set(Analysis.model_fields)) if experiment else {"metrics": {}}
    )
    for name, _, sql in (metric.partition("=") for metric in metrics or []):
        if not sql.strip():
            raise UserError(f"--metric takes NAME=SQL, such as revenue=price, not '{name}'.")
        given["metrics"][name.strip()] = {"numerator": sql}
    if primary:
        given["primary"] = primary
    if once:
        given["checked_daily"] = False
    return Analysis.parse(given, "experiment")


def _source(
    log: str, user: str | None, time: str | None, action: str | None, overrides: list[str] | None
) -> "Source":
    """The settings file is left out: its [source] describes the training data, not this log."""
    from tastemaker.settings import load_settings

    about_source = [override for override in overrides or [] if override.startswith("source.")]
    flags = source_flags(log, None, user, None, time, action, None)
    return load_settings(Path(os.devnull), about_source, flags).source[0]


def _shares(given: str) -> dict[str, float]:
    try:
        pairs = (part.rpartition("=") for part in given.split(","))
        weights = {arm.strip(): float(weight.rstrip("% ")) for arm, _, weight in pairs}
    except ValueError:
        weights = {}
    if len(weights) < 2 or not all(arm and 0 < weight < 1e15 for arm, weight in weights.items()):
        raise UserError(
            f"--shares takes a number above 0 for each arm, such as old=90,new=10, not '{given}'."
        )
    return {arm: weight / sum(weights.values()) for arm, weight in weights.items()}


def _split(shares: dict[str, float]) -> str:
    return ", ".join(f"{arm} {share * 100:.3g}%" for arm, share in shares.items())


def _show(found: "Report") -> None:
    from tastemaker.experiments.verdict import describe

    metrics = sorted(found.caps, key=found.primary.__ne__)
    if found.days:
        days = [
            (day.day, arm, day.active_users[arm], *(day.arms[arm][metric].value for metric in metrics))
            for day in found.days
            for arm in found.arms
        ]
        print_table(["day", "arm", "active users", *metrics], days, "By day")
        say("")
    lifts = []
    for metric in metrics:
        for arm, results in found.arms.items():
            figures = results[metric], results[metric].capped
            cells = (cell for one in figures for cell in (one.value, describe(one.lift, one.lift_interval)))
            lifts.append((metric, arm, found.users[arm], *cells))
    looks = "valid when checked daily" if found.checked_daily else "valid for one look"
    title = f"Lift over {found.control}, with {found.confidence * 100:g}% intervals {looks}"
    print_table(["metric", "arm", "users", "value", "lift", "capped", "capped lift"], lifts, title)
    say("\n".join(["", *_notes(found), ""]))
    verdict = found.verdict
    for text in dict.fromkeys([verdict.text, *(one.text for one in verdict.arms.values())]):
        say(text)
    if verdict.next_shares:
        say(f"Suggested split: {_split(verdict.next_shares)}.")


def _notes(found: "Report") -> list[str]:
    left_out = "".join(f"; left out, {reason}: {count:,}" for reason, count in found.rows_left_out.items())
    notes = [f"Phase: {found.phase}."] if found.phase else []
    notes += [f"Rows counted: {found.rows_counted:,}{left_out}."]
    if check := found.sample_ratio:
        notes.append(f"Sample ratio: {'as' if check.passed else 'NOT as'} planned (p = {check.p_value:.2g}).")
    else:
        notes.append("Sample ratio: not checked. Give the planned split with --shares.")
    if found.users_in_two_arms:
        notes.append(f"Users seen in two arms, and counted in their first: {found.users_in_two_arms:,}.")
    if removed := max((arm[found.primary].cuped_variance_removed for arm in found.arms.values()), key=abs):
        notes.append(
            f"Lifts allow for earlier behaviour (CUPED): {-removed:+.0%} variance in {found.primary}."
        )
    return notes
