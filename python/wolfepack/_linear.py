"""Logistic regression, with scikit-learn's objective."""

from typing import Any

import numpy as np
from sklearn.utils.class_weight import compute_class_weight

from ._estimator import Array, Classifier
from ._options import PathLike


class LogisticRegression(Classifier):
    """Minimises C x the weighted loss + (1 - l1_ratio) / 2 |W|^2 + l1_ratio |W|_1.

    The arguments up to `verbose` are scikit-learn's, though `tol` is relative: it is the stage's
    `gradient_tolerance`. The fit uses no random numbers. The others are the options of `train`.
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        class_weight: dict[Any, float] | str | None = None,
        solver: str = "lbfgs",
        max_iter: int = 10_000,
        tol: float = 1e-6,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        device: str = "auto",
        evaluators: int | None = None,
        out: PathLike | None = None,
        resume: bool = False,
        overwrite: bool = False,
        listen: str | None = None,
        wait_for: int = 0,
        tls: PathLike | None = None,
        insecure: bool = False,
    ) -> None:
        self._keep_arguments(locals())

    C: float
    l1_ratio: float
    fit_intercept: bool
    class_weight: dict[Any, float] | str | None
    solver: str
    tol: float
    warm_start: bool
    coef_: Array
    intercept_: Array

    def _fit(self, X: Any, labels: Array, weights: Array | None) -> None:
        if not (self.C > 0 and 0 <= self.l1_ratio <= 1):
            raise ValueError(
                f"C must be above 0 and l1_ratio from 0 to 1, not {self.C} and {self.l1_ratio}"
            )
        if self.solver != "lbfgs":
            raise ValueError(
                f"solver must be 'lbfgs', which here takes an L1 penalty too, not {self.solver!r}"
            )
        if self.class_weight is not None:
            by_class = compute_class_weight(
                self.class_weight,
                classes=self.classes_,
                y=self.classes_[labels],
                sample_weight=weights,
            )
            weights = (
                by_class[labels]
                if weights is None
                else np.where(weights > 0, by_class[labels], 0) * weights
            )
        strength = 1 / (self.C * (len(labels) if weights is None else weights.sum()))
        keys = {
            "model": {
                "loss": "cross_entropy",
                "l2": (1 - self.l1_ratio) * strength,
                "l1": self.l1_ratio * strength,
                "intercept": bool(self.fit_intercept),
            },
            "stage": [{"max_iterations": self.max_iter, "gradient_tolerance": self.tol}],
        }
        start = {}
        if self.warm_start and hasattr(self, "coef_"):
            start = {
                "layers.0.weight": self.coef_,
                "layers.0.bias": self.intercept_ * self.fit_intercept,
            }
        found, run = self._train((X, labels, weights), keys, start)
        self.coef_, self.intercept_ = found["layers.0.weight"], found["layers.0.bias"]
        self.n_iter_ = np.array([run["iterations"]], np.int32)

    def _in_precision(self, weights: dict[str, Array], dtype: Any) -> dict[str, Array]:
        """Keeps float64 if the fit needed it, or if the intercept cancels large products."""
        narrow = super()._in_precision(weights, dtype)
        exact = np.array_equal(narrow["layers.0.weight"], weights["layers.0.weight"])
        return narrow if exact and np.abs(weights["layers.0.bias"]).max() < 1e3 else weights

    def _logits(self, X: Any) -> Array:
        return np.asarray(self._new_rows(X) @ self.coef_.T + self.intercept_)

    def decision_function(self, X: Any) -> Array:
        logits = self._logits(X)
        return logits[:, 0] if logits.shape[1] == 1 else logits
