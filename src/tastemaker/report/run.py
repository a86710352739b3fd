"""The report on one trained model."""

from collections.abc import Sequence
from typing import Any

from tastemaker.evaluation.results import Estimate, Evaluation
from tastemaker.evaluation.tables import headline, tables
from tastemaker.recommender.recommender import Recommender
from tastemaker.report import charts, facts
from tastemaker.report.charts import Interval, Tone
from tastemaker.report.pages import render
from tastemaker.tuning.validation import DEPTH

_VERDICTS: dict[str, Tone] = {
    "better": "good",
    "worse": "bad",
    "within noise": "plain",
    "too few users": "muted",
    "baseline": "muted",
}


def run_page(
    recommender: Recommender,
    summary: dict[str, Any],
    subject: str,
    evaluation: Evaluation | None = None,
    volume: facts.Volume | None = None,
    notes: Sequence[str] = (),
) -> str:
    """`summary` is the training run's. Without the events' `volume`, the model's own pairs stand in."""
    data, tail = recommender.data, facts.long_tail(recommender.data)
    daily = volume or facts.pairs_by_day(data)
    width = charts.HALF if daily else charts.FULL
    losses = _losses(recommender)
    return render(
        "run.html",
        subject=subject,
        summary=summary,
        as_of=data.as_of,
        notes=notes,
        tail=tail,
        tail_chart=charts.line_chart({"": tail.points}, "Item, by rank", "Users", log=True, width=width),
        has_events=bool(volume),
        daily_chart=daily and charts.daily_chart(daily, "Events" if volume else "Pairs"),
        loss_chart=losses and charts.line_chart(losses, "Iteration", "Loss", width=charts.FULL),
        settings=_settings(summary["model"]),
        comparison=evaluation and _comparison(evaluation),
        choice=_choice(recommender.snapshot.notes.get("choice")),
        verdicts=_VERDICTS,
        users=facts.sample_users(recommender),
    )


def _losses(recommender: Recommender) -> dict[str, list[tuple[float, float]]]:
    """A blend has a curve for each member that iterates."""
    members = getattr(recommender.model, "parts", [recommender.model])
    return {
        f"{number}. {member.name}": list(enumerate(member.learned["losses"].tolist(), 1))
        for number, member in enumerate(members, 1)
        if "losses" in member.learned
    }


def _settings(model: dict[str, Any]) -> list[tuple[str, list[tuple[str, str]]]]:
    """The model's name and keys, then those of each member."""
    keys = {
        key: value for key, value in model.items() if key not in ("name", "members") and value is not None
    }
    own = model["name"], [(key, _setting(value)) for key, value in keys.items()]
    return [own, *(part for member in model.get("members", ()) for part in _settings(member))]


def _setting(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_setting, value))
    return f"{value:.4g}" if isinstance(value, float) else str(value).lower()


def _comparison(evaluation: Evaluation) -> dict[str, Any]:
    ndcg = {label: metrics["ndcg"] for label, metrics in evaluation.models.items()}
    levels = [Interval(label, one.value, one.interval, _tone(one)) for label, one in ndcg.items()]
    gains = [
        Interval(label, one.difference, one.difference_interval, _tone(one))
        for label, one in ndcg.items()
        if one.difference is not None
    ]
    metric = f"NDCG@{evaluation.k}"
    return {
        "evaluation": evaluation,
        "headline": headline(evaluation),
        "tables": tables(evaluation),
        "levels": charts.interval_chart(levels, metric, width=charts.HALF if gains else charts.FULL),
        "gains": gains
        and charts.interval_chart(gains, f"Difference in {metric}", reference=0, number_format="+.3f"),
    }


def _tone(estimate: Estimate) -> Tone:
    return _VERDICTS.get(estimate.verdict, "muted")


def _choice(choice: dict[str, Any] | None) -> dict[str, Any] | None:
    if choice is None:
        return None
    trials = [
        Interval(
            trial["model"]["name"],
            trial["score"],
            (trial["score"] - trial["margin"], trial["score"] + trial["margin"]),
            "good" if trial["model"] == choice["model"] else "muted",
        )
        for trial in choice["trials"]
    ]
    return choice | {"chart": trials and charts.interval_chart(trials, f"NDCG@{DEPTH}", width=charts.FULL)}
