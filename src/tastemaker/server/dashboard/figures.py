"""The part of the dashboard that reads the event log. Run as a program: an Order in, and HTML out."""

import os
import sys
from datetime import UTC, date, datetime, timedelta
from typing import Any

from tastemaker.data.workspace import literals, open_workspace
from tastemaker.errors import UserError
from tastemaker.eventlog.log import EventLog
from tastemaker.experiments.logs import report_phase
from tastemaker.experiments.results import Report
from tastemaker.experiments.settings import BUILT_IN_METRICS, Experiment
from tastemaker.experiments.verdict import describe
from tastemaker.report import charts
from tastemaker.report.facts import Volume, daily_volume
from tastemaker.report.pages import render
from tastemaker.resources import limited_to
from tastemaker.server.dashboard.order import Order

_DAYS = 14
_NICENESS = 4  # Lists come first, yet a busy machine still gets its figures.
_TONES = {"better": "good", "worse": "bad", "withheld": "bad", "no difference": "muted", "too early": "muted"}


def draw(order: Order) -> str:
    log, now = EventLog(order.log), datetime.now(UTC)
    volume, experiment, problem = Volume(), None, None
    try:
        volume = _recent_volume(log, now.date() - timedelta(_DAYS - 1))
        if order.experiment:
            experiment = _experiment(report_phase(order.folder, order.experiment, log), order.experiment)
    except (UserError, OSError) as error:
        problem = str(error)
    return render(
        "figures.html",
        __package__,
        made=f"{now:%H:%M:%S} UTC",
        days=_DAYS,
        events=int(sum(sum(by_day.values()) for by_day in volume.values())),
        volume_chart=volume and charts.daily_chart(volume, "events", width=charts.FULL),
        experiment=experiment,
        problem=problem,
        tones=_TONES,
        built_in=BUILT_IN_METRICS,
    )


def _recent_volume(log: EventLog, first: date) -> Volume:
    with log.snapshot(first) as snapshot, open_workspace() as space:
        if not snapshot.files:
            return {}
        rows = f"read_parquet([{literals(snapshot.files)}], hive_partitioning = false)"
        return daily_volume(space, f'SELECT action, epoch_us("timestamp") // 1000000 AS time FROM {rows}')


def _experiment(report: Report, experiment: Experiment) -> dict[str, Any]:
    metrics = sorted(report.caps, key=report.primary.__ne__)
    outcomes = {arm: verdict.outcome for arm, verdict in report.verdict.arms.items()}
    rows = [
        [
            arm,
            "control" if arm == report.control else outcomes.get(arm, report.verdict.outcome),
            f"{experiment.shares.get(arm, 0) * 100:.3g}%",
            f"{report.users[arm]:,}",
            *(_number(results[metric].value) for metric in metrics),
            describe(results[report.primary].lift, results[report.primary].lift_interval),
        ]
        for arm, results in report.arms.items()
    ]
    lifts = {metric: _lifts(report, experiment, metric) for metric in metrics}
    return {
        "report": report,
        "columns": ["arm", "verdict", "share", "users", *metrics, f"{report.primary} lift"],
        "rows": rows,
        "charts": {
            metric: charts.interval_chart(
                intervals,
                f"lift over {report.control}",
                reference=0,
                number_format="+.0%",
                width=charts.THIRD,
            )
            for metric, intervals in lifts.items()
            if intervals and report.verdict.outcome != "withheld"
        },
    }


def _lifts(report: Report, experiment: Experiment, metric: str) -> list[charts.Interval]:
    """The figures that the verdict rests on. A lift without an interval would look certain, so has no row."""
    rises, falls = _tones(experiment.all_metrics[metric].lower_is_better)
    intervals = []
    for arm, results in report.arms.items():
        figure = results[metric].capped if experiment.judge_capped else results[metric]
        if figure.lift is not None and (bounds := figure.lift_interval):
            tone = rises if bounds[0] > 0 else falls if bounds[1] < 0 else "muted"
            intervals.append(charts.Interval(arm, figure.lift, bounds, tone))
    return intervals


def _tones(lower_is_better: bool) -> tuple[charts.Tone, charts.Tone]:
    return ("bad", "good") if lower_is_better else ("good", "bad")


def _number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}"


if __name__ == "__main__":
    os.nice(_NICENESS)
    _order = Order.model_validate_json(sys.stdin.buffer.read())
    with limited_to(_order.resources):
        sys.stdout.buffer.write(draw(_order).encode())
