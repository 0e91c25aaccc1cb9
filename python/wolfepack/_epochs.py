"""scikit-learn's rules for when a stochastic solver slows down or stops, between two epochs."""

from dataclasses import dataclass
from math import inf

_LEAST_ADAPTIVE_RATE = 1e-6


@dataclass
class Plateau:
    """Follows a score of which more is better, and says when it has stopped rising."""

    tolerance: float
    patience: float
    # Whether a plateau first lowers the rate, as learning_rate="adaptive" does.
    adapts: bool
    rate: float
    best: float = -inf
    waited: int = 0

    def ends_at(self, score: float) -> bool:
        self.waited = self.waited + 1 if score < self.best + self.tolerance else 0
        self.best = max(self.best, score)
        if self.waited <= self.patience:
            return False
        if not self.adapts or self.rate <= _LEAST_ADAPTIVE_RATE:
            return True
        self.rate /= 5
        self.waited = 0
        return False
