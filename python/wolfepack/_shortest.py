"""Picks the shortest of the weights that give the same outputs, as a vanishing ridge would.

With no penalty, columns that outnumber the rows or repeat one another leave many optima. The
library's solver finds the one that is shortest in the columns' own units, and scikit-learn's the
one that is shortest as it stands.
"""

from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse
from scipy.sparse.linalg import LinearOperator, lsqr

from ._estimator import Array
from ._messages import warn

# Finding which columns repeat others costs the cube of their number.
_MOST_COLUMNS = 2048
_MOST_ITERATIONS = 10_000


def _centred(X: Any, has_intercept: bool) -> tuple[Any, Array]:
    """Returns X less its means, which for a sparse matrix is an operator, and those means."""
    X = X.astype(np.float64)
    means = np.ravel(X.mean(axis=0)) * has_intercept
    if scipy.sparse.issparse(X):
        return LinearOperator(
            X.shape,
            matvec=lambda w: X @ w - means @ w,
            rmatvec=lambda r: X.T @ r - np.multiply.outer(means, r.sum(axis=0)),
            dtype=np.float64,
        ), means
    X -= means
    # The rounding of large means would otherwise look like one more direction in the data.
    X -= X.mean(axis=0) * has_intercept
    return X, means


def _idle_directions(X: Any, has_intercept: bool) -> Array:
    """Columns that span the changes of the weights that move no output, in any units of X."""
    centred, means = _centred(X, has_intercept)
    if scipy.sparse.issparse(X):
        X = X.astype(np.float64)
        products = (X.T @ X).toarray() - X.shape[0] * np.outer(means, means)
    else:
        products = centred.T @ centred
    sizes = np.sqrt(np.where(products.diagonal() > 0, products.diagonal(), 1))
    # Correlations are rounded by about 1e-16 for each column.
    idle = scipy.linalg.eigh(products / np.outer(sizes, sizes), subset_by_value=(-np.inf, 1e-12))[1]
    # A column of tiny values would magnify its share of that rounding.
    return np.asarray(np.where(abs(idle) > 1e-10, idle, 0) / sizes[:, None])


def _of_tall(X: Any, weights: Array, has_intercept: bool) -> Array | None:
    rows, columns = X.shape
    if columns > _MOST_COLUMNS:
        return None
    # A few rows usually show that no column repeats others.
    step = 0 if scipy.sparse.issparse(X) else rows // (2 * columns + 10)
    if step > 1 and not _idle_directions(X[::step], has_intercept).size:
        return None
    idle = _idle_directions(X, has_intercept)
    if not idle.size:
        return None
    basis = np.linalg.qr(idle)[0]
    return np.asarray(weights - basis @ (basis.T @ weights))


def _of_wide(centred: Any, outputs: Array) -> Array:
    if isinstance(centred, np.ndarray):
        return np.linalg.lstsq(centred, outputs, rcond=None)[0]
    limits = {"atol": 1e-14, "btol": 1e-14, "conlim": 0, "iter_lim": _MOST_ITERATIONS}
    return np.transpose([lsqr(centred, each, **limits)[0] for each in outputs.T])


def shortest(X: Any, coef: Array, biases: Array, has_intercept: bool) -> tuple[Array, Array] | None:
    """`coef` has a row for each output. Returns it and the biases, or None if they are to stay."""
    weights = coef.T.astype(np.float64)
    is_wide = X.shape[0] < X.shape[1] + has_intercept
    found = None if is_wide else _of_tall(X, weights, has_intercept)
    if found is None and not is_wide:
        return None
    centred, means = _centred(X, has_intercept)
    outputs = centred @ weights
    if found is None:
        found = _of_wide(centred, outputs)
    # Columns that only nearly repeat others do move the outputs.
    moved, sizes = (np.linalg.norm(each, axis=0) for each in (centred @ found - outputs, outputs))
    if (moved <= 1e-7 * sizes).all():
        return found.T, biases + means @ (weights - found)
    if is_wide:
        warn(
            "many weights fit these rows equally well, and the columns' scales differ too much to "
            "find the shortest; scale them, or set a penalty"
        )
    return None
