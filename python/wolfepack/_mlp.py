"""Networks of dense layers, with scikit-learn's objectives."""

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.base import RegressorMixin, is_classifier
from sklearn.utils import check_random_state

from ._estimator import Array, Classifier, Estimator
from ._options import PathLike

# For scikit-learn's name of each activation: wolfepack's name, and the function.
_ACTIVATIONS: dict[str, tuple[str, Callable[[Array], Array]]] = {
    "identity": ("none", lambda x: x),
    "logistic": ("sigmoid", expit),
    "tanh": ("tanh", np.tanh),
    "relu": ("relu", lambda x: np.maximum(x, 0)),
}


class _Network(Estimator):
    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | int = (100,),
        activation: str = "relu",
        *,
        solver: str = "lbfgs",
        alpha: float = 1e-4,
        batch_size: int | str = "auto",
        learning_rate_init: float = 1e-3,
        momentum: float = 0.9,
        max_iter: int = 200,
        tol: float = 1e-4,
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

    hidden_layer_sizes: Sequence[int] | int
    activation: str
    solver: str
    alpha: float
    batch_size: int | str
    learning_rate_init: float
    momentum: float
    tol: float
    random_state: Any
    resume: bool
    warm_start: bool
    coefs_: list[Array]
    intercepts_: list[Array]

    def _stage(self) -> dict[str, Any]:
        if self.solver == "lbfgs":
            return {
                "max_iterations": self.max_iter,
                "gradient_tolerance": self.tol,
                "objective_tolerance": self.tol,
            }
        if self.solver not in ("adam", "sgd"):
            raise ValueError(f"solver must be 'lbfgs', 'adam' or 'sgd', not {self.solver!r}")
        stage = {
            "optimizer": self.solver,
            "max_epochs": self.max_iter,
            "learning_rate": self.learning_rate_init,
            "batch_size": 200 if self.batch_size == "auto" else self.batch_size,
        }
        return stage | ({"momentum": self.momentum} if self.solver == "sgd" else {})

    def _fit(self, X: Any, labels: Array, weights: Array | None) -> None:
        if self.activation not in _ACTIVATIONS:
            raise ValueError(
                f"activation must be one of {', '.join(_ACTIVATIONS)}, not {self.activation!r}"
            )
        # scikit-learn takes the mean over the targets, where we take the sum.
        targets = labels.shape[1] if labels.ndim == 2 else 1
        layers = [
            {"units": units, "activation": _ACTIVATIONS[self.activation][0]}
            for units in np.ravel(self.hidden_layer_sizes)
        ]
        # A resume must find the seed that the run began with.
        state = 0 if self.random_state is None and self.resume else self.random_state
        keys = {
            "seed": state
            if isinstance(state, Integral)
            else check_random_state(state).randint(2**31),
            "model": {
                "loss": "cross_entropy" if is_classifier(self) else "squared",
                "l2": self.alpha * targets / (len(labels) if weights is None else weights.sum()),
                "layers": layers,
            },
            "stage": [self._stage()],
        }
        start: dict[str, Array] = {}
        if self.warm_start and hasattr(self, "coefs_"):
            for n, (coef, intercept) in enumerate(zip(self.coefs_, self.intercepts_, strict=True)):
                start |= {f"layers.{n}.weight": coef.T, f"layers.{n}.bias": intercept}
        found, run = self._train((X, labels, weights), keys, start)
        self.coefs_ = [found[f"layers.{n}.weight"].T for n in range(len(layers) + 1)]
        self.intercepts_ = [found[f"layers.{n}.bias"] for n in range(len(layers) + 1)]
        self.n_layers_, self.n_outputs_ = len(layers) + 2, len(self.intercepts_[-1])
        self.n_iter_, self.loss_ = run["iterations"], run["objective"] / targets

    def _logits(self, X: Any) -> Array:
        values = self._new_rows(X) @ self.coefs_[0] + self.intercepts_[0]
        for coef, intercept in zip(self.coefs_[1:], self.intercepts_[1:], strict=True):
            values = _ACTIVATIONS[self.activation][1](values) @ coef + intercept
        return np.asarray(values)


class MLPClassifier(_Network, Classifier):
    """As scikit-learn's, for one label per row. docs/python.md lists the differences."""


class MLPRegressor(RegressorMixin, _Network):
    """As scikit-learn's. docs/python.md lists the differences."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _training_data(self, X: Any, y: Any, **checks: Any) -> tuple[Any, Array]:
        X, y = super()._training_data(X, y, multi_output=True, y_numeric=True, **checks)
        return X, np.asarray(y, np.float64)

    def predict(self, X: Any) -> Array:
        values = self._logits(X)
        return values[:, 0] if values.shape[1] == 1 else values
