"""Networks of dense layers, with scikit-learn's objectives."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse
from scipy.special import expit, xlogy
from sklearn.base import MultiOutputMixin
from sklearn.metrics import r2_score
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import is_multilabel
from sklearn.utils.validation import validate_data

from ._epochs import SteppedNetwork
from ._estimator import INPUT_CHECKS, Array, Classifier, Regressor, Rows, best_classes


class MLPClassifier(SteppedNetwork, Classifier):
    """As scikit-learn's. docs/python.md lists the differences."""

    _is_multilabel = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @available_if(SteppedNetwork._takes_batches)  # type: ignore[misc]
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
        earlier = None if checks["reset"] else getattr(self, "classes_", None)
        was_multilabel = self._is_multilabel
        X, labels = self._labelled(X, y, classes, **checks)
        if earlier is not None and not (
            was_multilabel == self._is_multilabel and np.array_equal(earlier, self.classes_)
        ):
            raise ValueError(
                "under warm_start or partial_fit, y must have the same classes as before: "
                f"{earlier.tolist()}, not {self.classes_.tolist()}"
            )
        return X, labels

    def _labelled(self, X: Any, y: Any, classes: Any, **checks: Any) -> tuple[Any, Array]:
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

    def _output(self, rows: Rows) -> tuple[int, str]:
        is_softmax = len(self.classes_) > 2 and not self._is_multilabel
        units = len(self.classes_) if is_softmax or self._is_multilabel else 1
        return units, "softmax" if is_softmax else "logistic"

    def _strata(self, rows: Rows) -> Array | None:
        return rows.labels if self._output(rows)[0] == 1 else None

    def _score_of(self, outputs: Array, rows: Rows) -> float:
        if self._is_multilabel:
            return float(
                np.average(((outputs > 0) == rows.labels).all(axis=1), weights=rows.weights)
            )
        return float(np.average(best_classes(outputs) == rows.labels, weights=rows.weights))

    def predict(self, X: Any) -> Array:
        return (self._outputs(X) > 0).astype(int) if self._is_multilabel else super().predict(X)

    def predict_proba(self, X: Any) -> Array:
        if not self._is_multilabel:
            return super().predict_proba(X)
        shares = expit(self._outputs(X))
        # Rounding must not make a label certain, or its log loss could be infinite.
        limits = np.finfo(shares.dtype)
        return np.asarray(shares.clip(limits.tiny, 1 - limits.eps))


@dataclass(kw_only=True, eq=False, repr=False)
class MLPRegressor(MultiOutputMixin, SteppedNetwork, Regressor):
    """As scikit-learn's. docs/python.md lists the differences."""

    loss: str = "squared_error"

    @available_if(SteppedNetwork._takes_batches)  # type: ignore[misc]
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """One epoch over these rows."""
        return self._partial_fit(X, y, sample_weight)

    def _loss(self) -> str:
        return self.loss.removesuffix("_error")

    def _output(self, rows: Rows) -> tuple[int, str]:
        return rows.labels[0].size, "exp" if self.loss == "poisson" else "identity"

    def _loss_constant(self, rows: Rows) -> float:
        if self.loss != "poisson":
            return 0
        terms = xlogy(rows.labels, rows.labels) - rows.labels
        return float(np.average(terms, axis=0, weights=rows.weights).sum())

    def _values(self, outputs: Array) -> Array:
        values = np.exp(outputs) if self.loss == "poisson" else outputs
        return values[:, 0] if values.shape[1] == 1 else values

    def _score_of(self, outputs: Array, rows: Rows) -> float:
        return float(r2_score(rows.labels, self._values(outputs), sample_weight=rows.weights))

    def predict(self, X: Any) -> Array:
        return self._values(self._outputs(X))
