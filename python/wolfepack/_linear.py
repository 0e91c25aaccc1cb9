"""Linear regressions and generalised linear models, with scikit-learn's objectives."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn.base import MultiOutputMixin
from sklearn.metrics import d2_tweedie_score
from sklearn.utils.extmath import safe_sparse_dot

from ._arguments import check_unmasked
from ._estimator import Array, Estimator, Regressor, Rows, log
from ._options import check_choice
from ._shortest import shortest

WEIGHT, BIAS = "layers.0.weight", "layers.0.bias"


def _is_unpenalised(model: dict[str, Any], run: dict[str, Any]) -> bool:
    """Whether the penalty is 0, or is lost in the rounding of the loss that the run began with."""
    if model["l1"] or not model["l2"]:
        return not model["l1"]
    penalty = model["l2"] * np.square(run["weights"][WEIGHT], dtype=float).sum()
    return bool(run["records"] and 0 < penalty < 1e-10 * abs(run["records"][0]["objective"]))


@dataclass(kw_only=True, eq=False, repr=False)
class LinearModel(Estimator):
    fit_intercept: bool = True
    standard_errors: bool | None = None

    def _keys(self, model: dict[str, Any], tol: float) -> dict[str, Any]:
        if self.standard_errors and self.out is None:
            raise ValueError("standard_errors needs out, since only the saved model shows them")
        errors = None if self.standard_errors is None else bool(self.standard_errors)
        # An unpenalised model that is saved is left to the library, which gives them where cheap.
        if errors is None and (self.out is None or model.get("l2") or model.get("l1")):
            errors = False
        return {
            "model": {"intercept": bool(self.fit_intercept), "l1": 0.0} | model,
            "model.standard_errors": errors,
            "stage": [{"max_iterations": self.max_iter or 0, "gradient_tolerance": min(tol, 1)}],
        }

    def _warm_start(self, outputs: slice = slice(None)) -> dict[str, Array]:
        if not self.warm_start or not hasattr(self, "coef_"):
            return {}
        self.coef_: Any
        self.intercept_: Any
        coef = self.coef_.toarray() if scipy.sparse.issparse(self.coef_) else self.coef_
        weights = np.atleast_2d(coef)
        biases = np.resize(getattr(self, "intercept_", 0.0), len(weights)) * self.fit_intercept
        return {WEIGHT: weights[outputs], BIAS: biases[outputs]}

    def _fit_weights(
        self, rows: Rows, keys: dict[str, Any], start: dict[str, Array]
    ) -> tuple[Array, Array, int]:
        """Returns a row of weights and a bias for each output, and the iterations."""
        run = self._train(rows, keys, start)
        found, model = run["weights"], keys["model"]
        # A run that a limit cut short is left as it is, to be resumed.
        if (run["success"] or run["stop_reason"] == "stalled") and _is_unpenalised(model, run):
            X = rows.X if rows.weights is None or rows.weights.all() else rows.X[rows.weights > 0]
            if shorter := shortest(X, found[WEIGHT], found[BIAS], model["intercept"]):
                found = {WEIGHT: shorter[0].astype(found[WEIGHT].dtype), BIAS: shorter[1]}
                found = self._in_precision(found, rows.X.dtype)
                if self.out is not None:
                    # The saved model must predict new rows as this one does.
                    alone = {"resume": False, "overwrite": True, "listen": None, "wait_for": 0}
                    self._run(rows, keys, start=found, on_note=log, **alone)
        return found[WEIGHT], found[BIAS], run["iterations"]

    def _in_precision(self, weights: dict[str, Array], dtype: Any) -> dict[str, Array]:
        """Keeps float64 if the fit needed it, or if the intercept cancels large products."""
        narrow = super()._in_precision(weights, dtype)
        exact = np.array_equal(narrow[WEIGHT], weights[WEIGHT])
        return narrow if exact and np.abs(weights[BIAS]).max() < 1e3 else weights

    def _outputs(self, X: Any) -> Array:
        products = safe_sparse_dot(self._new_rows(X), self.coef_.T, dense_output=True)
        return np.asarray(products + self.intercept_)


def _differ_in_units(targets: Array) -> bool:
    """One run stops by the sum of their losses, in which a target of small values is lost."""
    if targets.shape[1] == 1:
        return False
    spreads = targets.std(axis=0)
    return bool(spreads.max() > 30 * spreads.min())


@dataclass(eq=False, repr=False)
class _Regression(LinearModel, Regressor):
    alpha: Any = 1.0

    def _model(self, alpha: float, rows: Rows) -> dict[str, Any]:
        raise NotImplementedError

    def _fit(self, rows: Rows) -> None:
        alphas = np.ravel(self.alpha).astype(float)
        targets = rows.labels.reshape(len(rows.labels), -1)
        if len(alphas) not in (1, targets.shape[1]):
            raise ValueError(f"alpha must be one number, or one for each target, not {self.alpha}")
        if len(alphas) > 1:
            self._refuse_a_whole_run("an alpha for each target makes several")
        elif self.out is None and self.listen is None and _differ_in_units(targets):
            alphas = alphas.repeat(targets.shape[1])
        fits = []
        for n, alpha in enumerate(alphas):
            outputs = slice(None) if len(alphas) == 1 else slice(n, n + 1)
            part = rows if len(alphas) == 1 else rows._replace(labels=targets[:, n])
            keys = self._keys(self._model(alpha, part), self.tol)
            fits.append(self._fit_weights(part, keys, self._warm_start(outputs)))
        weights, biases = (np.concatenate([fit[n] for fit in fits]) for n in (0, 1))
        self.coef_ = weights[0] if len(weights) == 1 else weights
        self.intercept_ = biases if rows.labels.ndim > 1 and self.fit_intercept else biases[0]
        # scikit-learn counts the look that finds a start good enough.
        self._keep_iterations(np.resize([max(1, fit[2]) for fit in fits], len(weights)))

    def _keep_iterations(self, by_target: Array) -> None:
        self.n_iter_: Any = by_target.tolist() if len(by_target) > 1 else int(by_target[0])

    def predict(self, X: Any) -> Array:
        return self._outputs(X)


@dataclass(kw_only=True, eq=False, repr=False)
class _LeastSquares(MultiOutputMixin, _Regression):
    copy_X: bool = True
    positive: bool = False

    def _fit(self, rows: Rows) -> None:
        if self.positive:
            raise ValueError("positive=True is not supported; wolfepack.minimize takes bounds")
        super()._fit(rows)


@dataclass(kw_only=True, eq=False, repr=False)
class Ridge(_LeastSquares):
    """Minimises the weighted sum of squared errors + alpha |w|^2."""

    solver: str = "auto"

    def _model(self, alpha: float, rows: Rows) -> dict[str, Any]:
        solvers = ("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs")
        check_choice("solver", self.solver, solvers)
        return {"loss": "squared", "l2": alpha / rows.total_weight}

    def _keep_iterations(self, by_target: Array) -> None:
        self.n_iter_ = by_target


@dataclass(kw_only=True, eq=False, repr=False)
class Lasso(_LeastSquares):
    """Minimises half the weighted mean of squared errors + alpha |w|_1."""

    precompute: Any = False
    selection: str = "cyclic"

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """The input is checked either way."""
        return super().fit(X, y, sample_weight)

    def _model(self, alpha: Any, rows: Rows) -> dict[str, Any]:
        return {"loss": "squared", "l1": alpha, "l2": 0.0}

    def _fit(self, rows: Rows) -> None:
        super()._fit(rows)
        gaps = self._dual_gaps(rows)
        self.dual_gap_ = gaps[0] if len(gaps) == 1 else gaps

    def _dual_gaps(self, rows: Rows) -> Array:
        """For each target, scikit-learn's bound on how far the objective is above its least."""
        X, w = rows.X, np.atleast_2d(self.coef_).T
        y = rows.labels.reshape(X.shape[0], -1)
        shares = (np.ones(len(y)) if rows.weights is None else rows.weights) / rows.total_weight
        errors = y - X @ w
        if self.fit_intercept:
            y, errors = y - shares @ y, errors - shares @ errors
        pull = X.T @ (shares[:, None] * errors).astype(X.dtype)
        squares, overlap = shares @ errors**2, shares @ (errors * y)
        penalties = self._model(np.ravel(self.alpha).astype(float), rows)
        l1, l2 = (np.resize(penalties[name], y.shape[1]) for name in ("l1", "l2"))
        ridge, pulls = l2 * (w**2).sum(axis=0), (pull**2).sum(axis=0)
        with np.errstate(divide="ignore", invalid="ignore"):
            # The errors, shrunk until no column pulls harder than l1, are a point of the dual.
            shrunk = np.minimum(1, l1 / abs(pull - l2 * w).max(axis=0))
            with_l1 = (1 + shrunk**2) / 2 * (squares + ridge) + l1 * abs(w).sum(axis=0)
            with_l2 = squares + ridge / 2 - overlap + pulls / (2 * l2)
        # With no penalty there is no dual, and scikit-learn gives the gradient's square.
        return np.select([l1 > 0, l2 > 0], [with_l1 - shrunk * overlap, with_l2], len(y) * pulls)

    @property
    def sparse_coef_(self) -> Any:
        return scipy.sparse.csr_matrix(self.coef_)


@dataclass(kw_only=True, eq=False, repr=False)
class ElasticNet(Lasso):
    """As Lasso, with the penalty alpha (l1_ratio |w|_1 + (1 - l1_ratio) / 2 |w|^2)."""

    l1_ratio: float = 0.5

    def _model(self, alpha: float, rows: Rows) -> dict[str, Any]:
        if self.l1_ratio is None:
            raise ValueError("l1_ratio must be a number from 0 to 1, not None")
        return {"loss": "squared", "l1": alpha * self.l1_ratio, "l2": alpha * (1 - self.l1_ratio)}


@dataclass(kw_only=True, eq=False, repr=False)
class _Generalised(_Regression):
    solver: str = "lbfgs"

    def _family(self) -> tuple[float, bool]:
        """The power of the mean that the variance follows, and whether the link is the log."""
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self._family()[1]
        return tags

    def _model(self, alpha: float, rows: Rows) -> dict[str, Any]:
        check_choice("solver", self.solver, ("lbfgs", "newton-cholesky"))
        power, is_log = self._family()
        if not is_log and power != 0:
            raise ValueError(f"a power of {power} needs the log link, not link='identity'")
        loss = {1.0: "poisson", 2.0: "gamma"}.get(power, "tweedie") if is_log else "squared"
        return {"loss": loss, "l2": alpha} | ({"tweedie_power": power} if loss == "tweedie" else {})

    def predict(self, X: Any) -> Array:
        return np.exp(self._outputs(X)) if self._family()[1] else self._outputs(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the deviance that it explains."""
        check_unmasked(y=y, sample_weight=sample_weight)
        return float(
            d2_tweedie_score(
                y, self.predict(X), sample_weight=sample_weight, power=self._family()[0]
            )
        )


class PoissonRegressor(_Generalised):
    """Minimises half the weighted mean Poisson deviance + alpha / 2 |w|^2, on a log link."""

    def _family(self) -> tuple[float, bool]:
        return 1, True


class GammaRegressor(_Generalised):
    """Minimises half the weighted mean gamma deviance + alpha / 2 |w|^2, on a log link."""

    def _family(self) -> tuple[float, bool]:
        return 2, True


@dataclass(kw_only=True, eq=False, repr=False)
class TweedieRegressor(_Generalised):
    """Minimises half the weighted mean Tweedie deviance + alpha / 2 |w|^2."""

    power: float = 0.0
    link: str = "auto"

    def _family(self) -> tuple[float, bool]:
        return self.power, self.link == "log" or (self.link == "auto" and self.power > 0)


def __getattr__(name: str) -> Any:
    """Pickles of release 0.1 look for LogisticRegression here."""
    if name != "LogisticRegression":
        raise AttributeError(name)
    return import_module("._logistic", __package__).LogisticRegression
