"""Exact percentiles of values that are never gathered."""

from dataclasses import dataclass
from operator import add

import numpy as np
from pyspark import RDD

from tastemaker.arrays import Array, Floats

_HALF = 16


@dataclass(frozen=True)
class Positives:
    """Positive floats are ordered as their bits are, so two histograms of 16 bits each find any of them."""

    values: RDD[Floats]

    def extremes(self) -> tuple[float, float]:
        ends = self.values.map(lambda part: (part.min(where=part > 0, initial=np.inf), part.max())).collect()
        return float(min(low for low, _ in ends)), float(max(high for _, high in ends))

    def percentile(self, percent: float, floor: float) -> float:
        """Among the values above `floor`, interpolated as NumPy does."""
        bits = self.values.map(lambda part: part[part > floor].view(np.uint32))
        upto = np.cumsum(bits.map(lambda part: _histogram(part >> _HALF)).treeReduce(add))
        place = (upto[-1] - 1) * percent / 100
        ranks = [int(np.floor(place)), int(np.ceil(place))]
        highs = upto.searchsorted(ranks, "right").tolist()
        within = bits.map(lambda part: np.array([_histogram(part[part >> _HALF == high]) for high in highs]))
        found = [
            (high << _HALF) + np.cumsum(counts).searchsorted(rank - upto[high] + counts.sum(), "right")
            for rank, high, counts in zip(ranks, highs, within.treeReduce(add), strict=True)
        ]
        return float(np.float32(np.interp(place % 1, [0, 1], np.array(found, np.uint32).view(np.float32))))


def _histogram(bits: Array) -> Array:
    """Of the lower half."""
    return np.bincount(bits.astype(np.uint16), minlength=1 << _HALF)
