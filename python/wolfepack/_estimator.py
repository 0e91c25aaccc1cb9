"""What the scikit-learn estimators share."""

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from . import _core
from ._options import RUN_OPTIONS, assignments, progress_options, thread_limit, view_of

Array = NDArray[Any]
_INPUT = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}


def _row_weights(sample_weight: Any, rows: int) -> Array | None:
    if sample_weight is None:
        return None
    weights: Array = check_array(
        np.full(rows, sample_weight) if np.isscalar(sample_weight) else sample_weight,
        ensure_2d=False,
        dtype=np.float64,
    )
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight has the shape {weights.shape}, but there are {rows} rows")
    if not weights.any():
        raise ValueError("every sample weight is zero")
    return weights


class Estimator(BaseEstimator):
    max_iter: int
    verbose: int

    def _keep_arguments(self, arguments: dict[str, Any]) -> None:
        for name in self._get_param_names():
            setattr(self, name, arguments[name])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A fit that fails or is interrupted leaves the earlier one as it was."""
        earlier = vars(self).copy()
        try:
            X, labels = self._training_data(X, y)
            self._fit(X, labels, _row_weights(sample_weight, len(labels)))
        except BaseException:
            self.__dict__ = earlier
            raise
        return self

    def _fit(self, X: Any, labels: Array, weights: Array | None) -> None:
        raise NotImplementedError

    def _training_data(self, X: Any, y: Any, **checks: Any) -> tuple[Any, Array]:
        rows, labels = validate_data(self, X, y, **_INPUT, **checks)
        return rows, labels

    def _new_rows(self, X: Any) -> Any:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, **_INPUT)

    def _train(
        self, data: tuple[Any, Array, Array | None], keys: dict[str, Any], start: dict[str, Array]
    ) -> tuple[dict[str, Array], dict[str, Any]]:
        """Returns the weights, in the data's precision, and the summary."""
        if self.max_iter < 1:
            raise ValueError(f"max_iter must be 1 or more, not {self.max_iter}")
        options = {name: getattr(self, name) for name in RUN_OPTIONS if hasattr(self, name)}
        if options["evaluators"] is None:
            options["evaluators"] = thread_limit()
        dtype = data[0].dtype
        notes: list[str] = []
        with progress_options(bool(self.verbose)) as shown:

            def on_note(note: str) -> None:
                notes.append(note)
                if "on_note" in shown:
                    shown["on_note"](note)

            run = _core.train(
                None,
                assignments(keys | {"precision": dtype.name}),
                tuple(map(view_of, data)),
                start,
                options | shown | {"on_note": on_note},
            )
        if run["model"] is None:
            raise _core.Error(f"training stopped with {run['stop_reason']}: {run['message']}")
        for note in notes:
            if " separates " in note:
                warnings.warn(note.removeprefix("Warning: "), UserWarning, stacklevel=4)
        if not run["success"]:
            advice = "" if run["stop_reason"] == "stalled" else "; raise max_iter"
            warnings.warn(
                f"wolfepack stopped with {run['stop_reason']}: {run['message']}{advice}",
                ConvergenceWarning,
                stacklevel=4,
            )
        self.stop_reason_ = run["stop_reason"]
        return self._in_precision(run["model"].weights(), dtype), run

    def _in_precision(self, weights: dict[str, Array], dtype: Any) -> dict[str, Array]:
        return {name: values.astype(dtype) for name, values in weights.items()}


class Classifier(ClassifierMixin, Estimator):
    def _logits(self, X: Any) -> Array:
        raise NotImplementedError

    def _training_data(self, X: Any, y: Any, **checks: Any) -> tuple[Any, Array]:
        X, y = super()._training_data(X, y, **checks)
        # With counts, NumPy sorts rather than hashes, which is several times as quick.
        self.classes_ = np.unique(y, return_counts=True)[0]
        check_classification_targets(self.classes_ if len(self.classes_) <= 20 else y)
        if len(self.classes_) < 2:
            raise ValueError(
                f"y has only one class, {self.classes_[0]!r}, but a classifier needs two"
            )
        return X, np.searchsorted(self.classes_, y)

    def predict(self, X: Any) -> Array:
        logits = self._logits(X)
        return np.asarray(
            self.classes_[
                (logits[:, 0] > 0).astype(int) if logits.shape[1] == 1 else logits.argmax(axis=1)
            ]
        )

    def predict_proba(self, X: Any) -> Array:
        logits = self._logits(X)
        return np.asarray(
            expit(np.hstack([-logits, logits])) if logits.shape[1] == 1 else softmax(logits, axis=1)
        )

    def predict_log_proba(self, X: Any) -> Array:
        return np.asarray(np.log(self.predict_proba(X)))
