"""Nonlinear least squares, called as SciPy's least_squares and curve_fit are."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from math import isinf, isnan
from types import FunctionType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import OptimizeWarning

from . import _core
from ._curve import Curve
from ._launch import Launch
from ._messages import Message, report, warn
from ._objective import Array, Objective, are_finite
from ._options import check_choice
from ._scipy import (
    DIFFERENCES,
    OptimizeResult,
    bounds_from,
    evaluators_for,
    for_each,
    least_steps,
    limit_of,
    result_of,
    start_of,
    stopping_callback,
)

# In the order of the library's RobustLoss.
_LOSSES = ("linear", "soft_l1", "huber", "cauchy", "arctan")
# SciPy's numbers. Any other success is 3, a limit 0 and a failure -1.
_STATUS = {"gradient_tolerance": 1, "objective_tolerance": 2, "callback": -2, "stalled": -1}
_UNBOUNDED = (-np.inf, np.inf)


def _bounds_of(bounds: Any, size: int) -> dict[str, list[float]]:
    if bounds is _UNBOUNDED:
        return {"lower": [-np.inf] * size, "upper": [np.inf] * size}
    sides = (bounds.lb, bounds.ub) if hasattr(bounds, "lb") else tuple(bounds)
    if len(sides) != 2:
        raise ValueError("bounds must be (lower, upper), each a number or one for each parameter")
    return bounds_from(sides[0], sides[1], size)


def _check_within(box: Mapping[str, list[float]], start: Array, name: str) -> None:
    for i, (low, x, high) in enumerate(
        zip(box["lower"], start.tolist(), box["upper"], strict=True)
    ):
        if low <= high and (x < low or x > high):
            raise ValueError(f"{name}[{i}] is {x}, which is outside its bounds, {low} to {high}")


def _finished(found: dict[str, Any], box: Mapping[str, list[float]]) -> OptimizeResult:
    x, gradient = found["x"].tolist(), found["gradient"]
    places = list(zip(x, box["lower"], box["upper"], strict=True))
    if found["jac"] is not None:
        found["jac"] = found["jac"].reshape(-1, len(x))
    found["active_mask"] = np.array([(at >= high) - (at <= low) for at, low, high in places])
    found["optimality"] = np.nan
    if gradient is not None:
        free = [
            abs(slope)
            for slope, (at, low, high) in zip(gradient.tolist(), places, strict=True)
            if (at > low if slope > 0 else at < high)
        ]
        found["optimality"] = np.float64(np.nan if isnan(sum(free)) else max(free, default=0))
    found["njev"] = found["iterations"] + 1
    usual = 3 if found["success"] else -1 if found["continuation"] is None else 0
    found["status"] = _STATUS.get(found["stop_reason"], usual)
    del found["continuation"], found["calls"]
    return result_of(found, {"objective": "cost", "gradient": "grad"})


def _report(message: Message) -> None:
    """Programs that are written for SciPy catch its own kind of warning."""
    if message.code == "infinite_errors":
        warn(message.text, OptimizeWarning)
    else:
        report(message)


def least_squares(
    fun: Callable[..., Any],
    x0: ArrayLike,
    jac: Callable[..., Any] | str = "2-point",
    bounds: Any = _UNBOUNDED,
    method: str = "trf",
    ftol: float | None = None,
    xtol: float | None = None,
    gtol: float | None = None,
    x_scale: ArrayLike | str | None = None,
    loss: str = "linear",
    f_scale: float = 1.0,
    diff_step: ArrayLike | None = None,
    tr_solver: str | None = None,
    tr_options: Mapping[str, Any] | None = None,
    jac_sparsity: Any = None,
    max_nfev: int | None = None,
    verbose: int = 0,
    args: tuple[Any, ...] = (),
    kwargs: Mapping[str, Any] | None = None,
    callback: Callable[..., Any] | None = None,
    workers: int | None = None,
    *,
    absolute_errors: bool = False,
    rows: int | None = None,
    objective_id: str = "",
    **keywords: Any,
) -> OptimizeResult:
    """Minimises half the sum of the squares of `fun(x, *args)`, by Levenberg-Marquardt.

    The result has the `covariance`, scaled by the residuals' variance unless `absolute_errors`.
    With `rows`, `fun(x, start, stop, *args)` gives those rows' residuals, and the Jacobian is never
    held. Other keywords are a stage's limits and the options of `train`. `method`, `xtol`,
    `tr_solver`, `tr_options` and `jac_sparsity` only steer SciPy's way to the same fit, and are
    not used.
    """
    start = start_of(x0).astype(np.float64)
    if not (callable(jac) or (isinstance(jac, str) and jac in DIFFERENCES)):
        raise ValueError("jac must be a function, or '2-point' for differences")
    check_choice("loss", loss, _LOSSES)
    check_choice("method", method, ("trf", "dogbox", "lm"))
    check_choice("tr_solver", tr_solver, (None, "exact", "lsmr"))
    check_choice("verbose", verbose, (0, 1, 2))
    if isinstance(x_scale, str) and x_scale != "jac":
        raise ValueError("x_scale must be 'jac', or numbers above 0")
    if refused := keywords.keys() & {"errors", "continue_from"}:
        raise TypeError(f"least_squares takes no {min(refused)}")
    names = {"absolute_tolerance": "gtol", "difference_steps": "diff_step", "loss_scale": "f_scale"}
    box = _bounds_of(bounds, start.size)
    if bounds is not _UNBOUNDED:
        _check_within(box, start, "x0")
    objective = Objective(
        partial(fun, **kwargs) if kwargs else fun,
        partial(jac, **(kwargs or {})) if callable(jac) else None,
        tuple(args),
        has_rows=rows is not None,
    )

    def so_far(record: dict[str, Any], x: Array) -> dict[str, Any]:
        residuals = np.ravel(objective.fun(x.copy(), *objective.args)) if rows is None else None
        return {"cost": record["objective"], "nfev": record["evaluations"], "fun": residuals}

    own = box | {
        "x_scale": for_each(
            None if isinstance(x_scale, str) else x_scale, start.size, "values of x_scale"
        ),
        **least_steps(diff_step, start.size, "diff_step", are_relative=True),
        "absolute_tolerance": gtol,
        "has_derivatives": callable(jac),
        "loss": _LOSSES.index(loss),
        "f_scale": float(f_scale),
        "absolute_errors": bool(absolute_errors),
        "objective_id": objective_id,
        "callback": stopping_callback(callback, so_far),
        "on_note": _report,
    }
    aliases = [
        ("gtol", "gradient_tolerance", None if "gradient_tolerance" in keywords else gtol),
        ("ftol", "objective_tolerance", ftol),
        ("verbose", "progress", verbose > 0 or None),
        ("max_nfev", "max_evaluations", limit_of(max_nfev, "max_nfev", 1)),
        ("workers", "evaluators", evaluators_for(workers)),
    ]
    launch = Launch(objective, rows, own, keywords, aliases, names)
    launch.options["per_row"] = launch.measure_answer(start, np.size, otherwise=1)
    call = partial(_core.least_squares, objective, start.tolist())
    return _finished(launch.run(call, start.size), box)


def _count_of_arguments(f: Callable[..., Any]) -> int:
    # A plain function needs no signature, which would take as long as a tenth of a small fit.
    if type(f) is FunctionType and not f.__dict__:
        return f.__code__.co_argcount
    named = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    return sum(p.kind in named for p in inspect.signature(f).parameters.values())


def _usual_start(f: Callable[..., Any], bounds: Any) -> Array:
    """Ones, or else a place within the bounds, as in SciPy."""
    size = _count_of_arguments(f) - 1
    if size < 1:
        raise ValueError("f does not name its parameters, so p0 is needed")
    if bounds is _UNBOUNDED:
        return np.array([1.0] * size)

    def within(low: float, high: float) -> float:
        if isinf(low):
            return 1.0 if isinf(high) else high - 1
        return low + 1 if isinf(high) else (low + high) / 2

    return np.array(list(map(within, *_bounds_of(bounds, size).values())))


def _check_rows(residuals: Callable[..., Array], start: Array, count: int) -> None:
    some = min(count, 1000)
    halves = [residuals(start, 0, some // 2), residuals(start, some // 2, some)] if some > 1 else []
    whole = residuals(start, 0, some)
    if halves and np.abs(np.concatenate(halves) - whole).max() > 1e-5 * np.abs(whole).max():
        raise ValueError("with rows, f's value at a point must not depend on the other points")


def _in_least_squares_words(keywords: dict[str, Any]) -> dict[str, Any]:
    """SciPy's curve_fit also takes the keywords of its leastsq."""
    if refused := keywords.keys() & {"args", "kwargs", "absolute_errors", "col_deriv"}:
        raise TypeError(f"curve_fit takes no {min(refused)}")
    keywords.pop("factor", None)  # The length of MINPACK's first step.
    translations: dict[str, tuple[str, Callable[[Any], Any]]] = {
        "maxfev": ("max_nfev", lambda most: limit_of(most, "maxfev", 0) or None),
        "epsfcn": ("diff_step", lambda noise: max(noise, 0) ** 0.5),
        "diag": ("x_scale", lambda weights: 1 / np.asarray(weights, float)),
    }
    for name, (ours, translate) in translations.items():
        if (given := keywords.pop(name, None)) is not None:
            if keywords.get(ours) is not None:
                raise TypeError(f"{name} and {ours} set the same thing; give only one")
            keywords[ours] = translate(given)
    return keywords


def curve_fit(
    f: Callable[..., Any],
    xdata: Any,
    ydata: ArrayLike,
    p0: ArrayLike | None = None,
    sigma: ArrayLike | None = None,
    absolute_sigma: bool = False,
    check_finite: bool | None = None,
    bounds: Any = _UNBOUNDED,
    method: str | None = None,
    jac: Callable[..., Any] | str | None = None,
    *,
    full_output: bool = False,
    nan_policy: str | None = None,
    rows: int | None = None,
    **keywords: Any,
) -> tuple[Any, ...]:
    """Fits `f(xdata, *parameters)` to `ydata`, and returns the parameters and their covariance.

    It raises `Error` if the fit does not converge. Masked points are left out. With
    `rows=len(ydata)`, `f` is given slices of the last axis of `xdata`. Other keywords are those of
    `least_squares`.
    """
    check_choice("nan_policy", nan_policy, (None, "raise", "omit"))
    curve = Curve(f, jac, xdata, ydata, sigma)
    if rows is not None:
        curve.check_can_be_cut()
    given = curve.count
    curve.choose_points(nan_policy, check_finite, is_cut=rows is not None)
    if rows not in (None, given, curve.count):
        raise ValueError(f"rows must be the number of points, {given}")
    start = _usual_start(f, bounds) if p0 is None else start_of(p0, "p0").astype(np.float64)
    if bounds is not _UNBOUNDED:
        _check_within(_bounds_of(bounds, start.size), start, "p0")
    if rows is not None:
        _check_rows(curve.residuals_of_rows, start, curve.count)
    fit = least_squares(
        curve.residuals if rows is None else curve.residuals_of_rows,
        start,
        curve.jacobian if callable(jac) else "2-point" if jac is None else jac,
        bounds,
        method or "trf",
        absolute_errors=absolute_sigma,
        rows=rows and curve.count,
        **(keywords and _in_least_squares_words(keywords)),
    )
    if not fit["success"]:
        raise _core.Error(f"the fit did not converge: {fit.message}")
    found = fit["x"], fit["covariance"]
    if not (fit["at_bound"] or fit["undetermined"] or are_finite(found[1])):
        warn(
            "there are no more points than parameters, so the errors are infinite", OptimizeWarning
        )
    if full_output:
        return (*found, {"nfev": fit.nfev, "fvec": fit.fun}, fit.message, fit.status)
    return found
