"""Networks of dense layers, with scikit-learn's objectives."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
import scipy.sparse
from scipy.special import expit
from sklearn.base import MultiOutputMixin, RegressorMixin, is_classifier
from sklearn.metrics import r2_score
from sklearn.model_selection import train_test_split
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import is_multilabel
from sklearn.utils.validation import validate_data

from ._epochs import Plateau
from ._estimator import INPUT_CHECKS, Array, Classifier, Estimator, Rows, best_classes, weights_of
from ._messages import warn
from ._options import check_choice

# For scikit-learn's name of each activation: wolfepack's name, and the function.
_ACTIVATIONS: dict[str, tuple[str, Callable[[Array], Array]]] = {
    "identity": ("none", lambda x: x),
    "logistic": ("sigmoid", expit),
    "tanh": ("tanh", np.tanh),
    "relu": ("relu", lambda x: np.maximum(x, 0)),
}
# Equal to "lbfgs" but another object, which tells a solver that was not named from one that was.
_UNNAMED_SOLVER = "".join(["lb", "fgs"])
_USUAL_PATIENCE = 10


@dataclass(eq=False, repr=False)
class _Network(Estimator):
    hidden_layer_sizes: Sequence[int] | int = (100,)
    activation: str = "relu"
    _: KW_ONLY
    solver: str = _UNNAMED_SOLVER
    alpha: float = 1e-4
    max_iter: int = 200
    tol: float = 1e-4
    max_fun: int | None = None
    batch_size: int | str = "auto"
    learning_rate: str = "constant"
    learning_rate_init: float = 1e-3
    power_t: float = 0.5
    momentum: float = 0.9
    nesterovs_momentum: bool = False
    shuffle: bool = True
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    early_stopping: bool = False
    validation_fraction: float = 0.1
    n_iter_no_change: int | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A copy leaves out the solver's running averages, which are the library's memory."""
        return {
            name: value for name, value in super().__getstate__().items() if name != "_last_epoch"
        }

    def _loss(self) -> str:
        raise NotImplementedError

    def _score_of(self, outputs: Array, rows: Rows) -> float:
        raise NotImplementedError

    def _stage(self, solver: str, epochs: int, rate: float) -> dict[str, Any]:
        check_choice("solver", solver, ("lbfgs", "adam", "sgd"))
        check_choice("learning_rate", self.learning_rate, ("constant", "invscaling", "adaptive"))
        if solver == "lbfgs":
            return {
                "max_iterations": epochs,
                "max_evaluations": self.max_fun or 0,
                "gradient_tolerance": self.tol,
                "objective_tolerance": self.tol,
                "patience": self._patience() if self.early_stopping else 0,
            }
        stage = {
            "optimizer": solver,
            "max_epochs": epochs,
            "learning_rate": rate,
            "batch_size": 200 if self.batch_size == "auto" else self.batch_size,
        }
        if solver == "sgd":
            return stage | {"momentum": self.momentum}
        return stage | {"beta1": self.beta_1, "beta2": self.beta_2, "epsilon": self.epsilon}

    def _patience(self) -> int:
        return self.n_iter_no_change or _USUAL_PATIENCE

    def _seed(self) -> int:
        # A resume must find the seed that the run began with.
        state = 0 if self.random_state is None and self.resume else self.random_state
        return int(
            state if isinstance(state, Integral) else check_random_state(state).randint(2**31)
        )

    def _keys(self, rows: Rows, stage: dict[str, Any], seed: int) -> dict[str, Any]:
        check_choice("activation", self.activation, tuple(_ACTIVATIONS))
        layers = [
            {"units": units, "activation": _ACTIVATIONS[self.activation][0]}
            for units in np.ravel(self.hidden_layer_sizes)
        ]
        model = {"loss": self._loss(), "l2": self.alpha / rows.total_weight, "layers": layers}
        held = self.validation_fraction if stage.get("patience") else None
        return {"seed": seed, "model": model, "stage": [stage], "data.validation_fraction": held}

    def _weights(self) -> dict[str, Array]:
        named: dict[str, Array] = {}
        for n, (coef, intercept) in enumerate(zip(self.coefs_, self.intercepts_, strict=True)):
            named |= {f"layers.{n}.weight": coef.T, f"layers.{n}.bias": intercept}
        return named

    def _set_weights(self, named: dict[str, Array]) -> None:
        self.coefs_: list[Array] = [named[f"layers.{n}.weight"].T for n in range(len(named) // 2)]
        self.intercepts_: list[Array] = [named[f"layers.{n}.bias"] for n in range(len(named) // 2)]
        self.n_layers_, self.n_outputs_ = len(self.coefs_) + 1, len(self.intercepts_[-1])

    def _begin(self, *, keeps_weights: bool) -> None:
        if not keeps_weights or not hasattr(self, "coefs_"):
            self.coefs_, self.intercepts_ = [], []
        goes_on = bool(self.coefs_)
        self.loss_curve_: list[float] = list(getattr(self, "loss_curve_", [])) if goes_on else []
        self.t_: int = getattr(self, "t_", 0) if goes_on else 0
        self.n_iter_ = 0
        self.validation_scores_: list[float] | None = None
        self.best_validation_score_: float | None = None

    def _record(self, rows: Rows, run: dict[str, Any]) -> None:
        """scikit-learn reports the squared loss's mean over the targets, but descends its sum."""
        targets = self.n_outputs_ if self._loss() == "squared" else 1
        squares = sum(np.square(w, dtype=float).sum() for w in self.coefs_)
        penalty = self.alpha / 2 / rows.total_weight * squares
        records = [record for record in run["records"] if record["iteration"] > 0]
        losses = [(each["objective"] - penalty) / targets + penalty for each in (*records, run)]
        self.loss_curve_ += losses[:-1]
        self.loss_, self.best_loss_ = losses[-1], min(self.loss_curve_, default=losses[-1])
        self.n_iter_ += run["iterations"]
        self.t_ += run["iterations"] * len(rows.labels)

    def _fit(self, rows: Rows) -> None:
        self._begin(keeps_weights=self.warm_start)
        is_scheduled = self.solver == "sgd" and self.learning_rate != "constant"
        if self.solver != "lbfgs" and (
            self.early_stopping or self.n_iter_no_change or is_scheduled
        ):
            return self._fit_by_epochs(rows)
        stage = self._stage(self.solver, self.max_iter, self.learning_rate_init)
        run = self._train(rows, self._keys(rows, stage, self._seed()), self._weights())
        self._set_weights(run["weights"])
        self._record(rows, run)
        parameters = sum(values.size for values in run["weights"].values())
        # The first few iterations find only the broad pattern.
        may_fit_noise = parameters > len(rows.labels) and run["iterations"] >= 10
        if self.early_stopping:
            self.validation_scores_ = [-each["validation_loss"] for each in run["records"][1:]]
            self.best_validation_score_ = max(self.validation_scores_, default=None)
        elif self.solver is _UNNAMED_SOLVER and may_fit_noise:
            warn(
                f"the network has {parameters:,} parameters for {len(rows.labels):,} rows, and the "
                'default solver, "lbfgs", fits their noise far more closely than scikit-learn\'s '
                'default does; pass solver="adam" or early_stopping=True, or name solver="lbfgs"'
            )

    def _take_epoch(self, rows: Rows, solver: str, rate: float, seed: int) -> None:
        if self.out is not None or self.listen is not None:
            raise ValueError(
                "out and listen are for one whole run, so they go neither with partial_fit nor "
                "with early_stopping, n_iter_no_change or learning_rate under adam or sgd"
            )
        if solver == "sgd" and self.learning_rate == "invscaling":
            rate /= (self.t_ + 1) ** self.power_t
        keys = self._keys(rows, self._stage(solver, 1, rate), seed + len(self.loss_curve_))
        # The solver goes on from its own state, unless the caller has changed what that was for.
        form, start = (rows.X.dtype, scipy.sparse.issparse(rows.X)), self._weights()
        last_form, last_weights, continuation = vars(self).get("_last_epoch", (None, start, None))
        is_same = last_form == form and last_weights.keys() == start.keys()
        if not (is_same and all(np.array_equal(start[name], last_weights[name]) for name in start)):
            continuation = None
        run = self._run(rows, keys, start=start, continuation=continuation, progress=False)
        found = weights_of(run)
        self._set_weights(self._in_precision(found, rows.X.dtype))
        self._last_epoch = (form, self._in_precision(found, rows.X.dtype), run["continuation"])
        self._record(rows, run)
        if self.verbose:
            print(f"iteration {len(self.loss_curve_)}  objective {self.loss_:.6g}", file=sys.stderr)

    def _fit_by_epochs(self, rows: Rows) -> None:
        seed, held, scores = self._seed(), None, []
        if self.early_stopping:
            classes = (
                rows.labels
                if is_classifier(self) and len(self.classes_) == 2 and rows.labels.ndim == 1
                else None
            )
            places = np.arange(len(rows.labels))
            parts = train_test_split(
                places, test_size=self.validation_fraction, random_state=seed, stratify=classes
            )
            rows, held = map(rows.part, parts)
        adapts = self.solver == "sgd" and self.learning_rate == "adaptive"
        plateau = Plateau(self.tol, self._patience(), adapts, self.learning_rate_init)
        ending = {"stop_reason": "max_epochs", "success": False, "message": "it has run its epochs"}
        for _ in range(self.max_iter):
            self._take_epoch(rows, self.solver, plateau.rate, seed)
            scores.append(
                -self.loss_curve_[-1]
                if held is None
                else self._score_of(self._forward(held.X), held)
            )
            if held is None or not scores[-1] <= plateau.best:
                kept = self._weights()
            if plateau.ends_at(scores[-1]):
                ending = {
                    "stop_reason": "objective_tolerance" if held is None else "early_stopping",
                    "success": True,
                }
                break
        self._set_weights(kept)
        if held is not None:
            self.validation_scores_, self.best_validation_score_ = scores, plateau.best
        self._conclude(ending)

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, **checks: Any) -> Self:
        with self._undone_on_failure():
            rows = self._checked_rows(
                X, y, sample_weight, reset=not hasattr(self, "coefs_"), **checks
            )
            self._begin(keeps_weights=True)
            solver = "adam" if self.solver == "lbfgs" else self.solver
            self._take_epoch(rows, solver, self.learning_rate_init, self._seed())
        return self

    def _forward(self, X: Any) -> Array:
        values = X @ self.coefs_[0] + self.intercepts_[0]
        for coef, intercept in zip(self.coefs_[1:], self.intercepts_[1:], strict=True):
            values = _ACTIVATIONS[self.activation][1](values) @ coef + intercept
        return np.asarray(values)

    def _logits(self, X: Any) -> Array:
        return self._forward(self._new_rows(X))


class MLPClassifier(_Network, Classifier):
    """As scikit-learn's. docs/python.md lists the differences."""

    _is_multilabel = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """One epoch over these rows. The first call must name all the classes."""
        known = getattr(self, "classes_", None)
        if classes is None and known is None:
            raise ValueError("classes must be passed on the first call to partial_fit")
        if (
            classes is not None
            and known is not None
            and not np.array_equal(np.unique(classes), known)
        ):
            raise ValueError(f"classes={classes!r} is not the same as on the last call: {known!r}")
        return self._partial_fit(
            X, y, sample_weight, classes=np.unique(classes) if known is None else known
        )

    def _training_data(self, X: Any, y: Any, **checks: Any) -> tuple[Any, Array]:
        classes = checks.pop("classes", None)
        self._is_multilabel = is_multilabel(y)
        if not self._is_multilabel and classes is None:
            return super()._training_data(X, y, **checks)
        X, y = validate_data(self, X, y, multi_output=self._is_multilabel, **INPUT_CHECKS, **checks)
        if self._is_multilabel:
            self.classes_ = np.arange(y.shape[1])
            return X, ((y.toarray() if scipy.sparse.issparse(y) else y) > 0).astype(np.uint8)
        if len(unknown := np.setdiff1d(y, classes)):
            raise ValueError(f"y has {unknown[0]!r}, which is not among the classes {classes!r}")
        self._set_classes(classes)
        return X, np.searchsorted(classes, y)

    def _loss(self) -> str:
        return "multilabel" if self._is_multilabel else "cross_entropy"

    def _score_of(self, outputs: Array, rows: Rows) -> float:
        if self._is_multilabel:
            return float(
                np.average(((outputs > 0) == rows.labels).all(axis=1), weights=rows.weights)
            )
        return float(np.average(best_classes(outputs) == rows.labels, weights=rows.weights))

    def predict(self, X: Any) -> Array:
        return (self._logits(X) > 0).astype(int) if self._is_multilabel else super().predict(X)

    def predict_proba(self, X: Any) -> Array:
        if not self._is_multilabel:
            return super().predict_proba(X)
        shares = expit(self._logits(X))
        # Rounding must not make a label certain, or its log loss could be infinite.
        limits = np.finfo(shares.dtype)
        return np.asarray(shares.clip(limits.tiny, 1 - limits.eps))


@dataclass(kw_only=True, eq=False, repr=False)
class MLPRegressor(MultiOutputMixin, RegressorMixin, _Network):
    """As scikit-learn's. docs/python.md lists the differences."""

    loss: str = "squared_error"

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """One epoch over these rows."""
        return self._partial_fit(X, y, sample_weight)

    def _loss(self) -> str:
        check_choice("loss", self.loss, ("squared_error", "poisson"))
        return self.loss.removesuffix("_error")

    def _values(self, outputs: Array) -> Array:
        values = np.exp(outputs) if self.loss == "poisson" else outputs
        return values[:, 0] if values.shape[1] == 1 else values

    def _score_of(self, outputs: Array, rows: Rows) -> float:
        return float(r2_score(rows.labels, self._values(outputs), sample_weight=rows.weights))

    def predict(self, X: Any) -> Array:
        return self._values(self._logits(X))
