"""The scoring recipe's last step, frozen at training so that later events are scaled alike."""

from typing import Literal

import numpy as np

from tastemaker.arrays import Floats
from tastemaker.section import Section

# Min-max would make the weakest interaction equal to none at all.
WEAKEST = 1e-3


class Scaling(Section):
    method: Literal["none", "log", "minmax"] = "none"
    low: float = 0.0
    high: float = 1.0

    def apply(self, totals: Floats) -> Floats:
        """Scale positive totals. Each stays positive."""
        if self.method == "log":
            return np.log1p(totals)
        if self.method == "none":
            return totals
        if self.high <= self.low:
            return np.ones_like(totals)
        scaled = (totals - self.low) / (self.high - self.low)
        return np.clip(scaled, WEAKEST, 1, out=scaled).astype(np.float32, copy=False)
