"""A curve and its data, as residuals."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from ._objective import Array, are_finite

_NO_ERRORS = np.ones(1)
_ALL = slice(None)


def _apart(given: Any, name: str) -> tuple[Array, Array | None]:
    """Its values as floats, and its mask if that hides any."""
    if type(given) is np.ndarray and given.dtype.kind != "c":
        return np.asarray(given, float), None
    parts = given if isinstance(given, list | tuple) else [given]
    has_mask = any(isinstance(part, np.ma.MaskedArray) for part in parts)
    array = np.ma.asarray(given) if has_mask else np.asarray(given)
    if array.dtype.kind == "c":
        raise TypeError(f"{name} must be real; give the real and imaginary parts apart")
    if has_mask and np.ma.is_masked(array):
        return np.ma.filled(array.astype(float), 1), np.ma.getmaskarray(array)
    return np.asarray(array if has_mask else given, float), None


def _whitener(errors: Array) -> Callable[[Array, slice], Array] | None:
    """Divides the residuals of some points, or the rows of their Jacobian, by their errors.

    It is None if that would change nothing.
    """
    if errors is _NO_ERRORS:
        return None
    if errors.ndim == 2:
        try:
            factor = linalg.cholesky(errors, lower=True)
        except linalg.LinAlgError:
            raise ValueError("a matrix sigma must be positive definite") from None
        return lambda values, _: linalg.solve_triangular(
            factor, values, lower=True, check_finite=False
        )
    if not (errors > 0).all():
        raise ValueError("every sigma must be above 0")
    if errors.size == 1:
        return lambda values, _: values / errors[0]
    return lambda values, points: (values.T / errors[points]).T


class Curve:
    """A point is a value of `ydata`. A single value stands for all that `f` gives, as in SciPy."""

    def __init__(
        self, f: Callable[..., Any], jac: Any, xdata: Any, ydata: ArrayLike, sigma: ArrayLike | None
    ) -> None:
        self._f, self._jac = f, jac
        self._x, self._masks = xdata, {}
        if isinstance(xdata, list | tuple | np.ndarray) or (
            hasattr(xdata, "to_numpy") and xdata.ndim == 1
        ):
            self._x, self._masks["xdata"] = _apart(xdata, "xdata")
        self._y, self._masks["ydata"] = _apart(ydata, "ydata")
        self.count = self._y.size
        self._errors: Array = _NO_ERRORS
        if sigma is not None:
            self._read_errors(sigma)
        # The residuals that count, if `f` is also given points that do not.
        self._kept: Array | None = None

    def _read_errors(self, sigma: ArrayLike) -> None:
        self._errors, self._masks["sigma"] = _apart(sigma, "sigma")
        if self._errors.shape != (self.count, self.count) or self.count == 1:
            if self._errors.size not in (1, self.count):
                raise ValueError(
                    f"there are {self.count} points, but sigma has the shape {self._errors.shape}"
                )
            self._errors = self._errors.ravel()

    def check_can_be_cut(self) -> None:
        if np.shape(self._x)[-1:] != self._y.shape or self._errors.ndim > 1:
            raise ValueError(
                "with rows, the last axis of xdata must be ydata's, and sigma no matrix"
            )

    def choose_points(
        self, nan_policy: str | None, check_finite: bool | None, *, is_cut: bool
    ) -> None:
        """Leaves out those that are masked, and under `nan_policy` those with NaN."""
        omits = nan_policy == "omit" and not check_finite
        hidden = {name: mask for name, mask in self._masks.items() if mask is not None}
        for name, values in {"xdata": self._x, "ydata": self._y}.items():
            if not isinstance(values, np.ndarray) or are_finite(values):
                continue
            is_nan = np.isnan(values)
            if omits:
                hidden[name] = hidden.get(name, False) | is_nan
            elif is_nan.any() and (check_finite is not False or nan_policy == "raise"):
                raise ValueError(f"{name} has NaN; nan_policy='omit' leaves those points out")
            if check_finite is not False and np.isinf(values).any():
                raise ValueError(f"{name} has infinite values")
        if hidden:
            self._leave_out(hidden, from_x=is_cut or omits or "xdata" in hidden)
        if self.count == 0:
            raise ValueError("ydata is empty, or all its points are left out")
        self._whiten = _whitener(self._errors)
        self._is_plain = self._whiten is None and self._kept is None

    def _leave_out(self, hidden: dict[str, Array], *, from_x: bool) -> None:
        """Unless `from_x`, `f` still sees every point, on which its other values may depend."""
        shape, kept = self._y.shape, np.ones(self.count, bool)
        has_points = isinstance(self._x, np.ndarray) and self._x.shape[-len(shape) :] == shape
        for name, mask in hidden.items():
            if (name == "xdata" and not has_points) or (name == "sigma" and self._errors.ndim > 1):
                raise ValueError(f"{name} has values to leave out, but not one for each point")
            kept &= ~(mask.reshape(-1, self.count).any(axis=0) if mask.size > 1 else mask.ravel())
        if self._errors.size > 1:
            self._errors = self._errors[np.ix_(*[kept] * self._errors.ndim)]
        if from_x and has_points and len(shape) == 1:
            self._x, self._y = self._x[..., kept], self._y[kept]
        else:
            self._kept = kept
        self.count = int(kept.sum())

    def residuals(self, p: Array) -> Array:
        gaps = self._f(self._x, *p.flat) - self._y  # Unpacking `p` itself ends in a slow exception.
        if self._is_plain and type(gaps) is np.ndarray and gaps.size == self.count:
            return gaps
        return self._weighted(gaps, self._y.size if self._y.size > 1 else None, _ALL)

    def residuals_of_rows(self, p: Array, start: int, stop: int) -> Array:
        points = slice(start, stop)
        y = self._y[points]
        return self._weighted(self._f(self._x[..., points], *p.flat) - y, y.size, points)

    def _weighted(self, gaps: Any, size: int | None, points: slice) -> Array:
        row: Array = gaps.ravel() if type(gaps) is np.ndarray else np.ravel(gaps)
        if size is not None and row.size != size:
            raise ValueError(
                f"f's result and ydata have different shapes, which broadcast to {np.shape(gaps)}"
            )
        if self._kept is not None:
            row = row[self._kept]
        return self._whiten(row, points) if self._whiten else row

    def jacobian(self, p: Array, *some: int) -> Array:
        points = slice(*some) if some else _ALL
        slopes = np.asanyarray(self._jac(self._x[..., points] if some else self._x, *p.flat))
        if self._kept is not None:
            slopes = slopes[self._kept]
        return self._whiten(slopes, points) if self._whiten else slopes
