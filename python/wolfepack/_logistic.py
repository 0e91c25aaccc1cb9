"""Logistic regression, with scikit-learn's objective."""

import copy
import inspect
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import scipy.sparse
from sklearn import get_config
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter, MethodMapping, process_routing
from sklearn.utils.validation import check_is_fitted

from . import _core
from ._arguments import check_unmasked
from ._estimator import Array, Classifier, Rows, best_classes, log, weights_of
from ._linear_model import BIAS, WEIGHT, LinearModel
from ._messages import report, warn
from ._options import check_choice, check_known
from ._progress import progress_options

_SOLVERS = ("lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga")


@dataclass(kw_only=True, eq=False, repr=False)
class _Logistic(Classifier, LinearModel):
    penalty: str | None = "deprecated"
    class_weight: dict[Any, float] | str | None = None
    # "liblinear" penalises the intercept. Otherwise these only choose scikit-learn's path.
    solver: str = "lbfgs"
    dual: bool = False
    intercept_scaling: float = 1
    n_jobs: int | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self.solver != "liblinear"
        return tags

    def _keyword_of(self, key: str) -> str | None:
        return "1 / C" if key in ("model.l2", "model.l1") else super()._keyword_of(key)

    def _ratio(self, l1_ratio: float | None) -> float:
        """A `penalty` that is named decides, as it does in scikit-learn."""
        return float({"l2": 0, "l1": 1}.get(str(self.penalty), l1_ratio or 0))

    def _penalties(self, C: float, l1_ratio: float | None, rows: Rows) -> tuple[float, float]:
        """Our l2 and l1."""
        ratio = self._ratio(l1_ratio)
        strength = 0 if self.penalty is None else 1 / (C * rows.total_weight)
        return float((1 - ratio) * strength), float(ratio * strength)

    def _as_fitted(self, rows: Rows) -> Rows:
        """With the classes' weights, and a column for an intercept that is penalised."""
        check_choice("solver", self.solver, _SOLVERS)
        is_liblinear = self.solver == "liblinear"
        if is_liblinear and self._resumed_job().get("model", {}).get("intercept"):
            # Release 0.2 took "liblinear" as any other solver.
            warn("despite solver='liblinear', the run goes on as it began, with a free intercept")
            is_liblinear = False
        self._penalises_intercept = is_liblinear and bool(self.fit_intercept)
        if is_liblinear and len(self.classes_) > 2:
            raise ValueError(
                "Only binary classification is supported. The 'liblinear' solver does not support "
                "multiclass classification; use another solver, or OneVsRestClassifier"
            )
        rows = self._with_class_weights(rows)
        if not self._penalises_intercept:
            return rows
        if self.out is not None:
            raise ValueError(
                "solver='liblinear' penalises the intercept, which a model in out cannot hold; "
                "every other solver takes the same penalties, and leaves the intercept free"
            )
        column = np.full((len(rows.labels), 1), self.intercept_scaling, rows.X.dtype)
        if scipy.sparse.issparse(rows.X):
            return rows._replace(X=scipy.sparse.hstack([rows.X, column], format="csr"))
        return rows._replace(X=np.hstack([rows.X, column]))

    def _with_class_weights(self, rows: Rows) -> Rows:
        if self.class_weight is None:
            return rows
        by_class = compute_class_weight(
            self.class_weight,
            classes=self.classes_,
            y=self.classes_[rows.labels],
            sample_weight=rows.weights,
        )[rows.labels]
        if rows.weights is not None:
            by_class = np.where(rows.weights > 0, by_class, 0) * rows.weights
        return rows._replace(weights=by_class)

    def _model(self) -> dict[str, Any]:
        has_bias = bool(self.fit_intercept) and not self._penalises_intercept
        return {"loss": "cross_entropy", "intercept": has_bias}

    def _coefficients(self, weights: Array, biases: Array, l1: float) -> tuple[Array, Array]:
        """scikit-learn's form of what the library found."""
        if self._penalises_intercept:
            return weights[:, :-1], weights[:, -1] * weights.dtype.type(self.intercept_scaling)
        if len(weights) == 1:
            return weights, biases
        # Adding one vector to every class changes no probability. Unless an L1 penalty decides,
        # scikit-learn's sum to 0.
        return weights if l1 else weights - weights.mean(axis=0), biases - biases.mean()

    def _fit_at(self, C: float, l1_ratio: float | None, rows: Rows, tol: float) -> int:
        l2, l1 = self._penalties(C, l1_ratio, rows)
        keys = self._keys(self._model() | {"l2": l2, "l1": l1}, tol)
        # scikit-learn has no warm start for liblinear either.
        start = {} if self.solver == "liblinear" else self._warm_start()
        weights, biases, iterations = self._fit_weights(rows, keys, start)
        self.coef_, self.intercept_ = self._coefficients(weights, biases, l1)
        return iterations

    def sparsify(self) -> Self:
        """Stores `coef_` as a sparse matrix."""
        check_is_fitted(self)
        self.coef_ = scipy.sparse.csr_matrix(self.coef_)
        return self

    def densify(self) -> Self:
        """Stores `coef_` as an array again."""
        check_is_fitted(self)
        self.coef_ = self.coef_.toarray() if scipy.sparse.issparse(self.coef_) else self.coef_
        return self

    def decision_function(self, X: Any) -> Array:
        logits = self._outputs(X)
        return logits[:, 0] if logits.shape[1] == 1 else logits


@dataclass(kw_only=True, eq=False, repr=False)
class LogisticRegression(_Logistic):
    """Minimises C x the weighted loss + (1 - l1_ratio) / 2 |W|^2 + l1_ratio |W|_1.

    It takes scikit-learn's arguments, though `tol` is relative: it is the stage's
    `gradient_tolerance`. The fit uses no random numbers. The others are the options of `train`.
    """

    penalty: str | None = field(default="deprecated", kw_only=False)
    C: float = 1.0
    l1_ratio: float | None = 0.0

    def _fit(self, rows: Rows) -> None:
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError('penalty="elasticnet" needs l1_ratio')
        if self.penalty is None and (self.C not in (1, np.inf) or self.l1_ratio):
            warn("penalty=None overrules C and l1_ratio")
        elif self.l1_ratio and self._ratio(self.l1_ratio) != self.l1_ratio:
            warn(f"penalty={self.penalty!r} overrules l1_ratio={self.l1_ratio}")
        iterations = self._fit_at(self.C, self.l1_ratio, self._as_fitted(rows), self.tol)
        self.n_iter_ = np.array([iterations], np.int32)


class _Fold(NamedTuple):
    train: Rows
    held: Rows
    for_scorer: dict[str, Any]


def _at(places: Any, value: Any, rows: int) -> Any:
    """A scorer's argument, for some of the rows if it has a value for each."""
    return np.asarray(value)[places] if np.shape(value)[:1] == (rows,) else value


@dataclass(kw_only=True, eq=False, repr=False)
class LogisticRegressionCV(_Logistic):
    """Picks C and l1_ratio by cross-validation, with each fold's fits along one warm path."""

    # For the folds, of which only the scores count. The last fit has the usual one, or a tighter.
    tol: float = 1e-4
    Cs: Any = 10
    l1_ratios: Any = None
    cv: Any = None
    scoring: Any = None
    refit: bool = True
    use_legacy_attributes: bool = True
    # Under metadata routing, the weights of a score are for the scorer to ask for.
    __metadata_request__score: ClassVar = {"sample_weight": UNUSED}

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """`groups` goes to the splitter. Other `params` need scikit-learn's metadata routing."""
        with self._fitting():
            rows = self._checked_rows(X, y, sample_weight)
            self._check_choices()
            for_splitter, for_scorer = self._routed("fit", rows.weights, params)
            labels = self.classes_[rows.labels]
            splitter = check_cv(self.cv, labels, classifier=True)
            self._choose(rows, splitter.split(rows.X, labels, **for_splitter), for_scorer)
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> float:
        """By `scoring`."""
        check_unmasked(y=y, sample_weight=sample_weight)
        for_scorer = self._routed("score", sample_weight, params)[1]
        return float(get_scorer(self._scoring)(self, X, y, **for_scorer))

    def get_metadata_routing(self) -> Any:
        scores = MethodMapping().add(caller="fit", callee="score")
        return (
            MetadataRouter(owner=type(self).__name__)
            .add_self_request(self)
            .add(splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
            .add(
                scorer=get_scorer(self._scoring),
                method_mapping=scores.add(caller="score", callee="score"),
            )
        )

    def _routed(self, method: str, weights: Any, params: dict[str, Any]) -> tuple[Any, Any]:
        """The keywords for the splitter, and those for the scorer."""
        check_unmasked(**params)
        weighted = {} if weights is None else {"sample_weight": weights}
        if not get_config()["enable_metadata_routing"]:
            check_known(params, frozenset(["groups"] if method == "fit" else []))
            return params, weighted
        routed = process_routing(self, method, **weighted, **params)
        return routed.splitter.split if method == "fit" else {}, routed.scorer.score

    @property
    def _scoring(self) -> Any:
        return "accuracy" if self.scoring in (None, "warn") else self.scoring

    @property
    def _has_ratios(self) -> bool:
        return not isinstance(self.l1_ratios, str | None)

    def _check_choices(self) -> None:
        if self.penalty is None:
            raise ValueError("penalty=None leaves no C to choose; use LogisticRegression")
        if self.penalty == "elasticnet" and not self._has_ratios:
            raise ValueError('penalty="elasticnet" needs l1_ratios')
        if self._has_ratios and any(each and self._ratio(each) != each for each in self.l1_ratios):
            warn(f"penalty={self.penalty!r} overrules l1_ratios={self.l1_ratios}")
        if isinstance(self.class_weight, dict) and self.class_weight.keys() - set(self.classes_):
            raise ValueError(f"class_weight has keys that are not in {self.classes_.tolist()}")
        if not self.refit:
            self._refuse_a_whole_run("refit=False takes the mean of the folds' runs")

    def _fold_scorer(self) -> Any:
        """A fold may lack a class, so a metric that takes the list of classes is given it."""
        scorer = get_scorer(self._scoring)
        # scikit-learn has no public way to reach a scorer's metric.
        metric = getattr(scorer, "_score_func", None)
        takes = inspect.signature(metric).parameters.keys() if metric else set()
        if "labels" not in takes:
            return scorer
        named = {"labels": self.classes_}
        if "pos_label" in takes and len(self.classes_) == 2:
            named["pos_label"] = self.classes_[1]
        scorer = copy.copy(scorer)
        scorer._kwargs = named | scorer._kwargs
        return scorer

    def _choose(self, given: Rows, splits: Any, for_scorer: dict[str, Any]) -> None:
        self.Cs_ = (
            np.logspace(-4, 4, self.Cs)
            if isinstance(self.Cs, Integral)
            else np.array(self.Cs, float)
        )
        self.l1_ratios_ = np.array(self.l1_ratios if self._has_ratios else [None])
        rows = self._as_fitted(given)
        results = []
        for train, held in splits:
            keywords = {key: _at(held, each, len(rows.labels)) for key, each in for_scorer.items()}
            fold = _Fold(rows.part(train), given.part(held), keywords)
            results.append([self._score_path(fold, ratio) for ratio in self.l1_ratios_])
        if not results:
            raise ValueError("cv gave no folds")
        # Each goes by fold, then l1_ratio, then C.
        paths, scores, iterations = (
            np.array([[path[n] for path in fold] for fold in results]) for n in range(3)
        )
        # Of equal scores the first C wins, and then the first l1_ratio.
        by_fold = scores.swapaxes(1, 2).reshape(len(scores), -1)
        by_fold = by_fold[~np.isnan(by_fold).any(axis=1)]
        if len(by_fold) < (1 if self.refit else len(scores)):
            raise ValueError(f"the score {self.scoring!r} is not defined on these folds")
        best = [by_fold.sum(axis=0).argmax()] if self.refit else by_fold.argmax(axis=1)
        of_c, of_ratio = np.divmod(best, len(self.l1_ratios_))
        C = float(self.Cs_[of_c].mean())
        ratio = float(self.l1_ratios_[of_ratio].mean()) if self._has_ratios else None
        if self.refit:
            self._fit_at(C, ratio, rows, min(self.tol, _Logistic.tol))
        else:
            mean = paths[np.arange(len(paths)), of_ratio, of_c].mean(axis=0)
            self.coef_, self.intercept_ = mean[:, :-1], mean[:, -1]
        if not (self.refit and self.use_legacy_attributes):
            ratio = self._ratio(ratio)
        self._keep_results(
            C, ratio, paths if self.fit_intercept else paths[..., :-1], scores, iterations
        )

    def _score_path(
        self, fold: _Fold, l1_ratio: float | None
    ) -> tuple[Array, list[float], list[int]]:
        """For each C: the weights with the biases as a last column, the score and iterations."""
        train = fold.train
        keys = self._keys(self._model(), self.tol) | {"model.standard_errors": False}
        penalties = [self._penalties(C, l1_ratio, train) for C in self.Cs_]
        # A last fit warns of whatever is wrong with the data.
        with progress_options(bool(self.verbose), on_note=log if self.refit else report) as shown:
            runs = _core.train_path(
                self._keys_for(train, keys),
                self._data_of(train),
                penalties,
                self._host_options() | shown,
            )
        path = np.array(
            [
                np.column_stack(self._coefficients(found[WEIGHT], found[BIAS], l1))
                for found, (_, l1) in zip(map(weights_of, runs), penalties, strict=True)
            ]
        )
        self._conclude(next((run for run in runs if not run["success"]), runs[-1]))
        return (
            path,
            [self._score_at(C, weights, fold) for C, weights in zip(self.Cs_, path, strict=True)],
            [run["iterations"] for run in runs],
        )

    def _score_at(self, C: float, weights: Array, fold: _Fold) -> float:
        held = fold.held
        if self._scoring == "accuracy":
            # A scorer's checks of its input would take longer than the fit did.
            guesses = best_classes(held.X @ weights[:, :-1].T + weights[:, -1])
            return float(
                np.average(guesses == held.labels, weights=fold.for_scorer.get("sample_weight"))
            )
        model = LogisticRegression(C=C, solver=self.solver)
        model.classes_ = self.classes_
        model.coef_, model.intercept_ = weights[:, :-1], weights[:, -1]
        labels = self.classes_[held.labels]
        return float(self._fold_scorer()(model, held.X, labels, **fold.for_scorer))

    def _keep_results(
        self, C: float, l1_ratio: float | None, paths: Array, scores: Array, iterations: Array
    ) -> None:
        self.C_: Any = C
        self.l1_ratio_: Any = l1_ratio
        self.coefs_paths_: Any = paths
        self.scores_: Any = scores
        self.n_iter_ = iterations
        if not self.use_legacy_attributes:
            return

        def by_c(values: Array) -> Array:
            return values.swapaxes(1, 2) if self._has_ratios else values[:, 0]

        classes = self.classes_[-len(self.coef_) :]
        self.C_, self.l1_ratio_ = np.full(len(classes), C), np.full(len(classes), l1_ratio)
        self.coefs_paths_ = {name: by_c(paths[:, :, :, k]) for k, name in enumerate(classes)}
        self.scores_ = dict.fromkeys(classes, by_c(scores))
        self.n_iter_ = by_c(iterations)[None]
