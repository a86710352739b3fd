"""An evaluation as tables of text, for the terminal and the report."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tastemaker.evaluation.results import Estimate, Evaluation, Group

WIDTH = 100
_GAP = 3


class Table(NamedTuple):
    title: str
    columns: list[str]
    rows: list[list[str]]
    """The first cell names the row."""

    def within(self, width: int) -> Iterator["Table"]:
        """The same cells in as many tables as it takes to fit, each with the first column."""
        widths = _widths([self.columns, *self.rows])
        parts = [[0]]
        for at in range(1, len(widths)):
            if len(parts[-1]) > 1 and sum(widths[i] + _GAP for i in parts[-1]) + widths[at] > width:
                parts.append([0])
            parts[-1].append(at)
        for part in parts:
            columns, *rows = ([row[at] for at in part] for row in (self.columns, *self.rows))
            yield Table(self.title if part is parts[0] else "", columns, rows)


def headline(evaluation: Evaluation) -> str:
    text = (
        f"Tested on {evaluation.tested_on}.\nUsers: {evaluation.users:,}. Likes: {evaluation.pairs:,}. "
        f"Lists of {evaluation.k}. ± spans the {100 * evaluation.confidence:g}% interval."
    )
    chosen = evaluation.settings.get("auto")
    return f"{text} auto chose {chosen['name']}." if chosen else text


def tables(evaluation: Evaluation) -> list[Table]:
    k, models, versus = evaluation.k, evaluation.models, f"vs {evaluation.baseline}"
    found = [
        Table(
            "Accuracy",
            ["model", f"NDCG@{k}", versus, "verdict", f"recall@{k}"],
            [[label, *_compared(m["ndcg"]), cell(m["recall"])] for label, m in models.items()],
        ),
        Table(
            "Other measures of accuracy",
            ["model", "precision", "MAP", "MRR", "hit rate"],
            [
                [label, *(cell(m[key]) for key in ("precision", "map", "mrr", "hit"))]
                for label, m in models.items()
            ],
        ),
        Table(
            "Variety (a bias of 1 is as popular as what the users chose)",
            ["model", "coverage", "novelty in bits", "popularity bias"],
            [
                [label, f"{m['coverage'].value:.1%}", cell(m["novelty"], 2), cell(m["popularity_bias"], 2)]
                for label, m in models.items()
            ],
        ),
        _by_group(f"NDCG@{k} by kind of like and of user (users in brackets)", evaluation.groups),
    ]
    if len(evaluation.actions) > 1:
        found.append(_by_group(f"NDCG@{k} by action", evaluation.actions))
    if evaluation.windows:
        starts = {f"from {name.partition(' to ')[0]}": group for name, group in evaluation.windows.items()}
        found.append(_by_group(f"NDCG@{k} by window", starts))
    if clicks := evaluation.click_order:
        title = f"Clicks above skips, for {clicks.users:,} users with both (0.5 is chance)"
        rows = [[label, *_compared(m["auc"])] for label, m in clicks.models.items()]
        found.append(Table(title, ["model", "AUC", versus, "verdict"], rows))
    return found


def cell(estimate: Estimate, digits: int = 4) -> str:
    return f"{estimate.value:.{digits}f}{_margin(estimate.value, estimate.interval, digits)}"


def as_text(evaluation: Evaluation) -> str:
    blocks = [headline(evaluation)]
    for table in (part for whole in tables(evaluation) for part in whole.within(WIDTH)):
        widths = _widths([table.columns, *table.rows])
        lines = [
            (" " * _GAP).join(map(str.ljust, row, widths)).rstrip() for row in (table.columns, *table.rows)
        ]
        blocks.append("\n".join([table.title, *lines]).lstrip("\n"))
    return "\n\n".join([*blocks, "\n".join(evaluation.notes)])


def _compared(estimate: Estimate) -> list[str]:
    if (difference := estimate.difference) is None:
        return [cell(estimate), "", "baseline"]
    margin = _margin(difference, estimate.difference_interval, 4)
    return [cell(estimate), f"{difference:+.4f}{margin}", estimate.verdict]


def _margin(value: float, interval: tuple[float, float] | None, digits: int) -> str:
    return f" ±{max(interval[1] - value, value - interval[0]):.{digits}f}" if interval else ""


def _by_group(title: str, groups: dict[str, Group]) -> Table:
    labels = next(iter(groups.values())).models
    rows = [[label, *(cell(group.models[label]["ndcg"]) for group in groups.values())] for label in labels]
    return Table(title, ["model", *(f"{name} ({group.users:,})" for name, group in groups.items())], rows)


def _widths(rows: Sequence[Sequence[str]]) -> list[int]:
    return [max(map(len, column)) for column in zip(*rows, strict=True)]
