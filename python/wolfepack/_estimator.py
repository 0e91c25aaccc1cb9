"""What the scikit-learn estimators share."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from . import _core
from ._messages import Message, report, warn
from ._options import RUN_OPTIONS, PathLike, assignments, thread_limit, view_of
from ._progress import progress_options

Array = NDArray[Any]
INPUT_CHECKS = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}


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


class Rows(NamedTuple):
    """Data that has been checked. A class is its place in `classes_`."""

    X: Any
    labels: Array
    weights: Array | None

    @property
    def total_weight(self) -> float:
        return len(self.labels) if self.weights is None else float(self.weights.sum())

    def part(self, places: Any) -> "Rows":
        weights = None if self.weights is None else self.weights[places]
        return Rows(self.X[places], self.labels[places], weights)


def best_classes(logits: Array) -> Array:
    return (logits[:, 0] > 0).astype(int) if logits.shape[1] == 1 else logits.argmax(axis=1)


def weights_of(run: dict[str, Any]) -> dict[str, Array]:
    if run["model"] is None:
        raise _core.Error(f"training stopped with {run['stop_reason']}: {run['message']}")
    return dict(run["model"].weights())


# A dataclass gives each estimator the plain __init__ that scikit-learn wants. Its defaults are also
# class attributes, so an estimator that was pickled before an argument existed has that too.
@dataclass(kw_only=True, eq=False, repr=False)
class Estimator(BaseEstimator):
    max_iter: int | None = 10_000
    tol: float = 1e-6
    random_state: Any = None
    warm_start: bool = False
    verbose: int = 0
    device: str = "auto"
    evaluators: int | None = None
    out: PathLike | None = None
    resume: bool = False
    overwrite: bool = False
    listen: str | None = None
    wait_for: int = 0
    tls: PathLike | None = None
    insecure: bool = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A fit that fails or is interrupted leaves the earlier one as it was."""
        with self._undone_on_failure():
            self._fit(self._checked_rows(X, y, sample_weight))
        return self

    def _fit(self, rows: Rows) -> None:
        raise NotImplementedError

    @contextmanager
    def _undone_on_failure(self) -> Iterator[None]:
        earlier = vars(self).copy()
        try:
            yield
        except BaseException:
            self.__dict__ = earlier
            raise

    def _checked_rows(self, X: Any, y: Any, sample_weight: Any, **checks: Any) -> Rows:
        if self.max_iter is not None and self.max_iter < 1:
            raise ValueError(f"max_iter must be 1 or more, not {self.max_iter}")
        self._label_names = list(getattr(y, "columns", [getattr(y, "name", None)]))
        X, labels = self._training_data(X, y, **checks)
        return Rows(X, labels, _row_weights(sample_weight, len(labels)))

    def _training_data(self, X: Any, y: Any, **checks: Any) -> tuple[Any, Array]:
        several = self.__sklearn_tags__().target_tags.multi_output
        X, y = validate_data(
            self, X, y, multi_output=several, y_numeric=True, **INPUT_CHECKS, **checks
        )
        return X, np.asarray(y, np.float64)

    def _new_rows(self, X: Any) -> Any:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, **INPUT_CHECKS)

    def _data_of(self, rows: Rows) -> dict[str, Any]:
        """The library's form of the rows, with the names that a saved model is to keep."""
        data: dict[str, Any] = dict(
            zip(("rows", "labels", "weights"), map(view_of, rows), strict=True)
        )
        features = list(getattr(self, "feature_names_in_", []))
        if self.out is not None and _can_name(features) and isinstance(rows.X, np.ndarray):
            data["feature_names"] = features
        if self.out is not None and _can_name(features + self._label_names):
            data["label_names"] = self._label_names
        return data

    def _keys_for(self, rows: Rows, keys: dict[str, Any]) -> list[str]:
        # Only a saved model can show standard errors.
        errors = False if self.out is None else None
        return assignments(keys | {"precision": rows.X.dtype.name, "model.standard_errors": errors})

    def _host_options(self) -> dict[str, Any]:
        evaluators = thread_limit() if self.evaluators is None else self.evaluators
        return {"device": self.device, "evaluators": evaluators}

    def _run(self, rows: Rows, keys: dict[str, Any], **options: Any) -> dict[str, Any]:
        """Returns the summary, with its `records` and `notes`, and warns of nothing."""
        options = {
            name: getattr(self, name) for name in RUN_OPTIONS if hasattr(self, name)
        } | options
        notes: list[Message] = []
        records: list[dict[str, Any]] = []
        shows = options.pop("progress", bool(self.verbose))
        with progress_options(shows, on_note=notes.append, on_iteration=records.append) as shown:
            options |= self._host_options() | shown
            run = _core.train(None, self._keys_for(rows, keys), self._data_of(rows), options)
        return run | {"notes": notes, "records": records}

    def _train(self, rows: Rows, keys: dict[str, Any], start: dict[str, Array]) -> dict[str, Any]:
        """Returns the summary, with the `weights` in the data's precision."""
        run = self._run(rows, keys, start=start)
        run["weights"] = self._in_precision(weights_of(run), rows.X.dtype)
        for note in run["notes"]:
            # A run that was cut short has that to explain a poor fit.
            if run["success"] or note.code != "baseline":
                report(note)
        self._conclude(run)
        return run

    def _conclude(self, run: dict[str, Any]) -> None:
        self.stop_reason_ = run["stop_reason"]
        if not run["success"]:
            advice = {"stalled": "", "max_evaluations": "; raise max_fun"}
            warn(
                f"wolfepack stopped with {run['stop_reason']}: {run['message']}"
                + advice.get(run["stop_reason"], "; raise max_iter"),
                ConvergenceWarning,
            )

    def _in_precision(self, weights: dict[str, Array], dtype: Any) -> dict[str, Array]:
        return {name: values.astype(dtype) for name, values in weights.items()}


def _can_name(names: list[Any]) -> bool:
    are_words = all(isinstance(name, str) and name.strip() for name in names)
    return are_words and len(set(names)) == len(names)


class Classifier(ClassifierMixin, Estimator):
    def _logits(self, X: Any) -> Array:
        raise NotImplementedError

    def _training_data(self, X: Any, y: Any, **checks: Any) -> tuple[Any, Array]:
        X, y = validate_data(self, X, y, **INPUT_CHECKS, **checks)
        # With counts, NumPy sorts rather than hashes, which is several times as quick.
        classes = np.unique(y, return_counts=True)[0]
        # Beyond 20 values the check compares the classes with the rows, so it needs all of y.
        check_classification_targets(classes if len(classes) <= 20 else y)
        self._set_classes(classes)
        return X, np.searchsorted(classes, y)

    def _set_classes(self, classes: Array) -> None:
        if len(classes) < 2:
            raise ValueError(f"y has only one class, {classes[0]!r}, but a classifier needs two")
        self.classes_ = classes

    def _data_of(self, rows: Rows) -> dict[str, Any]:
        names = list(map(str, self.classes_)) if rows.labels.ndim == 1 else None
        return super()._data_of(rows) | {"class_names": names}

    def predict(self, X: Any) -> Array:
        guesses = best_classes(self._logits(X))
        return np.asarray(self.classes_[guesses])

    def predict_proba(self, X: Any) -> Array:
        logits = self._logits(X)
        return np.asarray(
            expit(np.hstack([-logits, logits])) if logits.shape[1] == 1 else softmax(logits, axis=1)
        )

    def predict_log_proba(self, X: Any) -> Array:
        return np.asarray(np.log(self.predict_proba(X)))
