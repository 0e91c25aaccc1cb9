"""SciPy's forms of arguments and results."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize

from ._objective import Array
from ._options import Result

DIFFERENCES = ("2-point", "3-point", "cs")


class OptimizeResult(Result, optimize.OptimizeResult):
    """Both ours and SciPy's."""


def start_of(x0: ArrayLike) -> Array:
    start = np.atleast_1d(np.asarray(x0))
    if start.ndim != 1 or start.dtype.kind not in "fiub":
        raise ValueError("x0 must be one row of real numbers")
    return np.ascontiguousarray(start, np.float32 if start.dtype == np.float32 else np.float64)


def for_each(values: Any, size: int, name: str) -> list[float]:
    """A value for each parameter, from one for each or one for all. None gives none."""
    if values is None:
        return []
    array = np.asarray(values, float)
    if array.ndim > 1 or array.size not in (1, size):
        raise ValueError(f"there are {size} parameters, but {array.size} {name}")
    return list(np.broadcast_to(array, size).tolist())


def bounds_from(lower: Any, upper: Any, size: int) -> dict[str, list[float]]:
    return {"lower": for_each(lower, size, "bounds"), "upper": for_each(upper, size, "bounds")}


def least_steps(start: Array, absolute: Any, relative: Any) -> list[float]:
    """From SciPy's `eps`, or its relative step."""
    if relative is None:
        return for_each(absolute, start.size, "steps")
    sizes = np.where(start == 0, 1, np.abs(start))
    return list((sizes * for_each(relative, start.size, "steps")).tolist())


def evaluators_for(workers: Any) -> dict[str, int]:
    if workers is not None and not isinstance(workers, int):
        raise TypeError("workers must be a number of processes")
    return {"evaluators": workers} if workers else {}


def stopping_callback(
    callback: Callable[..., Any] | None, objective_name: str
) -> Callable[[dict[str, Any], Array], bool] | None:
    if callback is None:
        return None
    try:
        takes_result = list(inspect.signature(callback).parameters) == ["intermediate_result"]
    except ValueError:  # Some built-in functions have no signature.
        takes_result = False

    def stops(record: dict[str, Any], x: Array) -> bool:
        try:
            if takes_result:
                so_far = {"x": x, objective_name: record["objective"], "nit": record["iteration"]}
                callback(intermediate_result=OptimizeResult(so_far))
            else:
                callback(x)
        except StopIteration:
            return True
        return False

    return stops


def result_of(found: dict[str, Any], names: dict[str, str]) -> OptimizeResult:
    """`names` has SciPy's name for some of the library's keys."""
    del found["validation"]
    if found["covariance"] is not None:
        found["covariance"] = found["covariance"].reshape(found["x"].size, -1)
    names = names | {"iterations": "nit", "evaluations": "nfev"}
    return OptimizeResult({names.get(key, key): value for key, value in found.items()})
