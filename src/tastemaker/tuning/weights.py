"""A blend's weights, by forward selection: add whichever member helps most, again and again."""

from collections.abc import Sequence

import numpy as np

from tastemaker.arrays import Array
from tastemaker.models.blend import best_of, gather
from tastemaker.models.product import ProductModel
from tastemaker.tuning.validation import DEPTH, Validation

_ROUNDS = 8


def learn_weights(
    validation: Validation, fitted: Sequence[ProductModel], most: int
) -> tuple[list[float], Array]:
    """Weights that add up to 1, at most `most` of them above 0; and the blend's NDCG for each user."""
    found = gather(fitted, validation.likes, DEPTH, validation.hidden, None)
    counts, steps = np.zeros(len(fitted)), []
    for _ in range(_ROUNDS):
        open_to = np.flatnonzero(counts) if np.count_nonzero(counts) == most else np.arange(len(fitted))
        # A second helping of a lone member changes nothing, and would end the search where it began.
        open_to = open_to[counts[open_to] == 0] if counts.sum() == 1 and len(fitted) > 1 else open_to
        options = counts + np.eye(len(fitted))[open_to]
        judged = [validation.judge_lists(best_of(found, option, DEPTH).indices) for option in options]
        winner = int(np.argmax([ndcg.mean() for ndcg in judged]))
        counts = options[winner]
        steps.append((counts, judged[winner]))
    counts, ndcg = max(steps, key=lambda step: step[1].mean())
    return (counts / counts.sum()).round(3).tolist(), ndcg
