"""A network's arguments as a job's keys, and a run's results as its attributes."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import pairwise
from math import inf, isclose
from typing import Any

import numpy as np
from scipy.special import expit

from ._estimator import Array, Estimator, Rows

# For scikit-learn's name of each activation: wolfepack's name, and the function.
_ACTIVATIONS: dict[str, tuple[str, Callable[[Array], Array]]] = {
    "identity": ("none", lambda x: x),
    "logistic": ("sigmoid", expit),
    "tanh": ("tanh", np.tanh),
    "relu": ("relu", lambda x: np.maximum(x, 0)),
}
# Equal to "adam" but another object, which tells a solver that was not named from one that was.
UNNAMED_SOLVER = "".join(["ad", "am"])
_USUAL_PATIENCE = 10
# The stochastic runs of releases 0.1 and 0.2 have none of these keys.
_NEWER_KEYS = ("precondition", "lazy", "shuffle", "nesterov", "plateau_epochs", "plateau_tolerance")


@dataclass(eq=False, repr=False)
class Network(Estimator):
    hidden_layer_sizes: Sequence[int] | int = (100,)
    activation: str = "relu"
    _: KW_ONLY
    solver: str = UNNAMED_SOLVER
    alpha: float = 1e-4
    max_iter: int = 200
    tol: float = 1e-4
    max_fun: int | None = 15_000
    batch_size: int | str = "auto"
    learning_rate: str = "constant"
    learning_rate_init: float = 1e-3
    power_t: float = 0.5
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    shuffle: bool = True
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    early_stopping: bool = False
    validation_fraction: float = 0.1
    n_iter_no_change: float | None = _USUAL_PATIENCE

    # Whether the weights are from release 0.1 or 0.2, and so go on by its rules.
    _is_released = False

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A pickle of 0.1 lacks these arguments, and keeps what that release did.
        earlier = {"max_fun": None, "nesterovs_momentum": False, "n_iter_no_change": None}
        super().__setstate__(earlier | {"_is_released": "coefs_" in state} | state)

    def _loss(self) -> str:
        raise NotImplementedError

    def _output(self, rows: Rows) -> tuple[int, str]:
        """The last layer's units, and scikit-learn's name for its activation."""
        raise NotImplementedError

    def _loss_constant(self, rows: Rows) -> float:
        """What scikit-learn's loss has and the library's leaves out."""
        return 0

    def _averaged_targets(self, rows: Rows) -> int:
        """scikit-learn reports the squared loss's mean over the targets, but descends its sum."""
        return self._output(rows)[0] if self._loss() == "squared" else 1

    def _patience(self) -> float:
        """None waits as usual where a score is watched anyway, and otherwise for ever."""
        if self.n_iter_no_change is not None:
            return self.n_iter_no_change
        return _USUAL_PATIENCE if self.early_stopping or self._is_scheduled() else inf

    def _is_scheduled(self) -> bool:
        return self.solver == "sgd" and self.learning_rate != "constant"

    def _batch_rows(self) -> int:
        return 200 if self.batch_size == "auto" else int(self.batch_size)

    def _full_batch_stage(self) -> dict[str, Any]:
        return {
            "optimizer": "lbfgs",
            "max_iterations": self.max_iter,
            "max_evaluations": self.max_fun or 0,
            "gradient_tolerance": min(self.tol, 1),
            "objective_tolerance": min(self.tol, 1),
            "patience": int(min(self._patience(), 2**53)) if self.early_stopping else 0,
        }

    def _stochastic_stage(self, solver: str, epochs: int, rate: float) -> dict[str, Any]:
        stage = {
            "optimizer": solver,
            "max_epochs": epochs,
            "learning_rate": rate,
            "batch_size": self._batch_rows(),
            "shuffle": bool(self.shuffle),
            # scikit-learn centres no input, and moves every weight at each step.
            "precondition": False,
            "lazy": False,
        }
        if solver == "sgd":
            nesterov = bool(self.nesterovs_momentum and self.momentum)
            return stage | {"momentum": self.momentum, "nesterov": nesterov}
        return stage | {"beta1": self.beta_1, "beta2": self.beta_2, "epsilon": self.epsilon}

    def _l2(self, rows: Rows, solver: str) -> float:
        """scikit-learn divides alpha by each batch's weight. This is the mean over an epoch."""
        if solver == "lbfgs" or self._is_released:
            return self.alpha / rows.total_weight
        count, size = len(rows.labels), self._batch_rows()
        whole, rest = divmod(count, size)
        per_row = (whole / size + (1 / rest if rest else 0)) / (whole + (rest > 0))
        return self.alpha * per_row * count / rows.total_weight

    def _keys(self, rows: Rows, stage: dict[str, Any], seed: int) -> dict[str, Any]:
        layers = [
            {"units": units, "activation": _ACTIVATIONS[self.activation][0]}
            for units in np.ravel(self.hidden_layer_sizes)
        ]
        model = {"loss": self._loss(), "l2": self._l2(rows, stage["optimizer"]), "l1": 0.0}
        held = self.validation_fraction if stage.get("patience") else None
        return {
            "seed": seed,
            "model": model | {"layers": layers, "standard_errors": False},
            "stage": [stage],
            "data.validation_fraction": held,
        }

    def _as_begun(self, keys: dict[str, Any], job: dict[str, Any], rows: Rows) -> dict[str, Any]:
        """The keys with which to resume `job`, which may be from release 0.1 or 0.2."""
        saved_l2, stage = job.get("model", {}).get("l2", inf), keys["stage"][0]
        if not job.get("stage", [{}])[0].get("precondition", True):
            return keys
        # They spread alpha over all the rows, and 0.1 multiplied it by the targets.
        l2 = self.alpha / rows.total_weight
        is_same = isclose(saved_l2, l2) or isclose(saved_l2, l2 * self._averaged_targets(rows))
        return keys | {
            "model": keys["model"] | {"l2": saved_l2 if is_same else l2},
            "stage": [{key: value for key, value in stage.items() if key not in _NEWER_KEYS}],
        }

    def _draw_weights(self, rows: Rows, random: np.random.RandomState) -> None:
        """Glorot's start, drawn in scikit-learn's order, so that a seed gives its weights."""
        sizes = [rows.X.shape[1], *np.ravel(self.hidden_layer_sizes), self._output(rows)[0]]
        for inputs, units in pairwise(sizes):
            bound = np.sqrt((2 if self.activation == "logistic" else 6) / (inputs + units))
            self.coefs_.append(random.uniform(-bound, bound, (inputs, units)).astype(rows.X.dtype))
            self.intercepts_.append(random.uniform(-bound, bound, units).astype(rows.X.dtype))

    def _weights(self) -> dict[str, Array]:
        named: dict[str, Array] = {}
        for n, (coef, intercept) in enumerate(zip(self.coefs_, self.intercepts_, strict=True)):
            named |= {f"layers.{n}.weight": coef.T, f"layers.{n}.bias": intercept}
        return named

    def _set_weights(self, named: dict[str, Array]) -> None:
        self.coefs_: list[Array] = [named[f"layers.{n}.weight"].T for n in range(len(named) // 2)]
        self.intercepts_: list[Array] = [named[f"layers.{n}.bias"] for n in range(len(named) // 2)]
        self.n_layers_, self.n_outputs_ = len(self.coefs_) + 1, len(self.intercepts_[-1])

    def _begin(self, rows: Rows, *, goes_on: bool) -> None:
        if not goes_on:
            self.coefs_, self.intercepts_, self._is_released = [], [], False
        elif len(self.intercepts_[-1]) != self._output(rows)[0]:
            raise ValueError(
                f"y has {self._output(rows)[0]} targets, but under warm_start or partial_fit it "
                f"must have {len(self.intercepts_[-1])}, as before"
            )
        earlier = vars(self) if goes_on else {}
        self.loss_curve_: list[float] = list(earlier.get("loss_curve_", []))
        self.t_: int = earlier.get("t_", 0)
        self.n_iter_ = 0
        scores = list(earlier.get("validation_scores_") or [])
        self.validation_scores_: list[float] | None = scores if self.early_stopping else None
        self.best_validation_score_: float | None = None
        self.out_activation_ = self._output(rows)[1]

    def _record(self, rows: Rows, run: dict[str, Any], solver: str) -> None:
        targets, constant = self._averaged_targets(rows), self._loss_constant(rows)
        squares = sum(np.square(w, dtype=float).sum() for w in self.coefs_) if targets > 1 else 0
        penalty = self._l2(rows, solver) / 2 * squares
        records = [record for record in run["records"] if record["iteration"] > 0]
        *curve, last = (
            (each["objective"] - penalty) / targets + penalty + constant for each in (*records, run)
        )
        self.loss_curve_ += curve
        self.loss_ = curve[-1] if curve and solver != "lbfgs" else last
        self.best_loss_ = None if self.early_stopping else min(self.loss_curve_, default=last)
        self.n_iter_ += run["iterations"]
        self.t_ += run["iterations"] * len(rows.labels)

    def _record_validation(self, scores: list[float]) -> None:
        self.validation_scores_ = (self.validation_scores_ or []) + scores
        self.best_validation_score_ = max(scores, default=None)

    def _forward(self, X: Any) -> Array:
        values = X @ self.coefs_[0] + self.intercepts_[0]
        for coef, intercept in zip(self.coefs_[1:], self.intercepts_[1:], strict=True):
            values = _ACTIVATIONS[self.activation][1](values) @ coef + intercept
        return np.asarray(values)

    def _outputs(self, X: Any) -> Array:
        return self._forward(self._new_rows(X))
