"""From the results of one or more splits to an Evaluation."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, Self

from tastemaker.data.interactions import RowCounts
from tastemaker.evaluation.intervals import Sample
from tastemaker.evaluation.judging import Judge
from tastemaker.evaluation.results import BASELINE, CAUTION, Estimate, Evaluation, Group
from tastemaker.evaluation.settings import EvaluationSettings

FEW_USERS = 100


@dataclass(frozen=True)
class Round:
    """What is kept of one split."""

    description: str
    overall: Sample
    coverage: dict[str, float]
    groups: dict[str, Sample]
    actions: dict[str, Sample]
    click_order: Sample | None
    counts: dict[str, int]
    rows: RowCounts
    settings: dict[str, dict[str, Any]]

    @classmethod
    def of(cls, judge: Judge, description: str, settings: dict[str, dict[str, Any]]) -> Self:
        coverage = {label: judge.coverage(label) for label in judge.lists}
        samples = judge.groups(), judge.actions(), judge.click_order()
        return cls(
            description, judge.overall(), coverage, *samples, judge.counts(), judge.held.data.rows, settings
        )


def sum_up(rounds: Sequence[Round], settings: EvaluationSettings, notes: Sequence[str] = ()) -> Evaluation:
    def summary(samples: Sequence[Sample]) -> Group:
        return Sample.pooled(samples).summary(settings.confidence)

    def by_name(parts: Sequence[dict[str, Sample]]) -> dict[str, Group]:
        names = dict.fromkeys(name for part in parts for name in part)
        return {name: summary([part[name] for part in parts if name in part]) for name in names}

    overall = summary([one.overall for one in rounds])
    coverage = {label: fmean(one.coverage[label] for one in rounds) for label in overall.models}
    for label, metrics in overall.models.items():
        difference = None if label == BASELINE else coverage[label] - coverage[BASELINE]
        metrics["coverage"] = Estimate(coverage[label], difference=difference)
    counts: Counter[str] = Counter()
    for one in rounds:
        counts.update(one.counts)
    clicks = [one.click_order for one in rounds if one.click_order]
    several = len(rounds) > 1
    evaluation = Evaluation(
        k=settings.k,
        confidence=settings.confidence,
        tested_on=f"{len(rounds)} rolling windows" if several else rounds[0].description,
        users=overall.users,
        pairs=overall.pairs,
        models=overall.models,
        groups=by_name([one.groups for one in rounds]),
        actions=by_name([one.actions for one in rounds]),
        windows=by_name([{one.description: one.overall} for one in rounds]) if several else {},
        click_order=summary(clicks) if clicks else None,
        settings=rounds[-1].settings,
        counts=dict(counts),
    )
    return replace(evaluation, notes=[*_notes(evaluation), *notes, CAUTION])


def _notes(evaluation: Evaluation) -> list[str]:
    counts, new = evaluation.counts, evaluation.groups.get("new users")
    sentences = {
        "Judged on a sample of {sampled_users:,} of the {test_users:,} test users (evaluation.max_users).": (
            counts["sampled_users"] < counts["test_users"]
        ),
        "{hidden_pairs:,} more likes are of items that the user's lists never show: disliked, returned, or "
        "hidden as seen by scoring.hide_seen.": counts["hidden_pairs"],
        "{users_with_only_hidden_pairs:,} more users liked only such items.": (
            counts["users_with_only_hidden_pairs"]
        ),
        "{users_without_likes:,} more users were in the test but liked nothing.": counts[
            "users_without_likes"
        ],
        "{unknown_item_pairs:,} of the likes are of items that training never saw, and still count.": (
            counts["unknown_item_pairs"]
        ),
        "{users_without_list:,} users got no list, and count as misses.": counts["users_without_list"],
        "Most test users are new and get the popular list from every model. Compare on known users, or try "
        "--split leave-last-out.": new and 2 * new.users > evaluation.users,
        "With so few test users, the intervals are rough.": evaluation.users < FEW_USERS,
    }
    return [sentence.format(**counts) for sentence, applies in sentences.items() if applies]
