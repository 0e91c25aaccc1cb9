"""SciPy's forms of arguments and results."""

import inspect
from collections.abc import Callable
from math import ceil
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize

from ._objective import Array
from ._options import Result
from ._workers import default_processes

DIFFERENCES = ("2-point", "3-point", "cs")


class OptimizeResult(Result, optimize.OptimizeResult):
    """Both ours and SciPy's."""


def start_of(x0: ArrayLike, name: str = "x0") -> Array:
    start = np.asarray(x0)
    if (
        start.ndim > 1
        or start.dtype.kind not in "fiub"
        or (start is not x0 and np.ma.is_masked(x0))
    ):
        raise ValueError(f"{name} must be one row of real numbers")
    return np.ascontiguousarray(start, np.float32 if start.dtype == np.float32 else np.float64)


def for_each(values: Any, size: int, name: str) -> list[float]:
    """A value for each parameter, from one for each or one for all. None gives none."""
    if values is None:
        return []
    if isinstance(values, float):
        return [values] * size
    if np.ma.is_masked(values):
        raise ValueError(f"some {name} are masked")
    array = np.asarray(values, float)
    if array.ndim > 1 or array.size not in (1, size):
        raise ValueError(f"there are {size} parameters, but {array.size} {name}")
    return list(np.broadcast_to(array, size).tolist())


def bounds_from(lower: Any, upper: Any, size: int) -> dict[str, list[float]]:
    return {"lower": for_each(lower, size, "bounds"), "upper": for_each(upper, size, "bounds")}


def least_steps(steps: Any, size: int, name: str, *, are_relative: bool) -> dict[str, list[float]]:
    """SciPy ignores a step's sign."""
    option = "relative_difference_steps" if are_relative else "difference_steps"
    if steps is None:
        return {}
    return {option: [abs(step) for step in for_each(steps, size, f"values of {name}")]}


def evaluators_for(workers: Any) -> int | None:
    if workers is not None and not isinstance(workers, Integral):
        raise TypeError("workers must be a number of processes")
    if workers is not None and (workers == 0 or workers < -1):
        raise ValueError("workers must be 1 or more, or -1 for one on each core")
    return None if workers is None else default_processes() if workers == -1 else int(workers)


def limit_of(limit: Any, name: str, least: int) -> int | None:
    """SciPy's limit as a stage's, where 0 is off."""
    if limit is None:
        return None
    if not limit >= least:
        raise ValueError(f"{name} must be {least} or more, not {limit!r}")
    return 0 if limit >= 2**62 else ceil(limit)


def stopping_callback(
    callback: Callable[..., Any] | None, fields: Callable[[dict[str, Any], Array], dict[str, Any]]
) -> Callable[[dict[str, Any], Array], bool] | None:
    """`fields` gives those of an intermediate result, besides `x` and `nit`."""
    if callback is None:
        return None
    if not callable(callback):
        raise TypeError("callback must be a function")
    try:
        takes_result = list(inspect.signature(callback).parameters) == ["intermediate_result"]
    except ValueError:  # Some built-in functions have no signature.
        takes_result = False

    def stops(record: dict[str, Any], x: Array) -> bool:
        try:
            if takes_result:
                so_far = {"x": x, "nit": record["iteration"]} | fields(record, x)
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
    for ours, theirs in (*names.items(), ("iterations", "nit"), ("evaluations", "nfev")):
        found[theirs] = found.pop(ours)
    return OptimizeResult(found)
