"""Objectives of your own, called as SciPy's minimize is."""

import inspect
import operator
import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from difflib import get_close_matches
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core
from ._frames import open_parquet
from ._notes import warn_of
from ._objective import Objective, Workers, default_processes, one_thread_each
from ._options import (
    HOST_OPTIONS,
    RUN_OPTIONS,
    PathLike,
    Result,
    assignments,
    check_known,
    progress_options,
)
from ._relay import Relay

_SCIPY_OPTIONS = {
    "maxiter": "max_iterations",
    "maxfun": "max_evaluations",
    "maxcor": "history",
    "gtol": "gradient_tolerance",
    "ftol": "objective_tolerance",
    "disp": "progress",
}
_JOB_KEYS = {
    "seed": "seed",
    "portions": "portions",
    "l1": "model.l1",
    "l2": "model.l2",
    "checkpoint": "checkpoint",
}


def _translated(options: Mapping[str, Any]) -> dict[str, Any]:
    if unknown := sorted(options.keys() - _SCIPY_OPTIONS.keys()):
        raise ValueError(
            f"the option {unknown[0]!r} is not supported; these are: {', '.join(_SCIPY_OPTIONS)}"
        )
    return {
        _SCIPY_OPTIONS[name]: 0 if value == np.inf else value for name, value in options.items()
    }


def _job_keys(method: str | None, tol: float | None, keywords: dict[str, Any]) -> list[str]:
    own = RUN_OPTIONS | _JOB_KEYS.keys()
    for name in keywords.keys() - own:  # The library suggests only a stage's keys.
        if meant := get_close_matches(name, own, 1, 0.85):
            raise _core.InputError(f"unknown keyword {name!r}; did you mean {meant[0]!r}?")
    optimizer = {"l-bfgs-b": "lbfgs"}.get((method or "lbfgs").lower(), (method or "lbfgs").lower())
    keys = {"stage.0.optimizer": optimizer, "stage.0.gradient_tolerance": tol}
    return assignments(
        keys | {_JOB_KEYS.get(name, f"stage.0.{name}"): value for name, value in keywords.items()}
    )


def _bounds_of(bounds: Any, size: int) -> dict[str, list[float]]:
    if bounds is None:
        return {"lower": [], "upper": []}
    if hasattr(bounds, "lb"):
        return {
            "lower": np.broadcast_to(bounds.lb, size).astype(float).tolist(),
            "upper": np.broadcast_to(bounds.ub, size).astype(float).tolist(),
        }
    pairs = list(bounds) * (size if len(bounds) == 1 else 1)
    return {
        "lower": [-np.inf if low is None else float(low) for low, _ in pairs],
        "upper": [np.inf if high is None else float(high) for _, high in pairs],
    }


def _scipy_callback(callback: Callable[..., Any]) -> Callable[[dict[str, Any], NDArray[Any]], bool]:
    try:
        takes_result = list(inspect.signature(callback).parameters) == ["intermediate_result"]
    except ValueError:  # Some built-in functions have no signature.
        takes_result = False

    def stops(record: dict[str, Any], x: NDArray[Any]) -> bool:
        try:
            if takes_result:
                callback(
                    intermediate_result=Result(
                        x=x, fun=record["objective"], nit=record["iteration"]
                    )
                )
            else:
                callback(x)
        except StopIteration:
            return True
        return False

    return stops


def _run_on_this_thread(
    objective: Objective, start: NDArray[Any], keys: list[str], options: dict[str, Any]
) -> dict[str, Any]:
    relay = Relay()
    for name in ("callback", "on_iteration", "on_note"):
        options[name] = options.get(name) and relay.wrap(options[name], True)
    options["interrupted"] = lambda: relay.stopped
    function = relay.wrap(objective, "it was interrupted")
    return relay.run(lambda: _core.minimize(function, start, keys, options))


def _run(
    objective: Objective, start: NDArray[Any], keys: list[str], options: dict[str, Any]
) -> dict[str, Any]:
    """This process is one evaluator, and each of the others is a worker process."""
    for name in ("tls", "wait_for"):
        if options.get(name) and not options.get("listen"):
            raise _core.InputError(f"{name} needs listen")
    wanted = options.get("evaluators")
    processes = min(options["rows"], default_processes() if wanted is None else wanted)
    with ExitStack() as stack:
        workers = None
        if objective.has_rows:
            stack.enter_context(one_thread_each())
            options["evaluators"] = min(processes, 1)
        if processes > 1:
            if not options.get("listen"):
                # The caller asked for no port, so the host's other users must not get one.
                folder = stack.enter_context(TemporaryDirectory(prefix="wolfepack-keys-"))
                _core.make_certificates(folder)
                options |= {"listen": "127.0.0.1:0", "tls": folder, "insecure": False}
                options["only_forks"] = True
            trust = {name: options.get(name) for name in ("tls", "insecure")}
            workers = Workers(processes - 1, objective, options["objective_id"], trust, warn=True)
            stack.callback(workers.close)
            options["on_listening"] = workers.tell
            if options.get("wait_for"):
                options["wait_for"] += processes - 1
        try:
            if objective.has_rows:
                return _core.minimize(objective, start, keys, options)
            return _run_on_this_thread(objective, start, keys, options)
        except _core.Error:
            raised = objective.raised or (workers and workers.raised())
            if not raised:
                raise
    raise raised


def minimize(
    fun: Callable[..., Any],
    x0: ArrayLike,
    args: Any = (),
    method: str | None = None,
    jac: Callable[..., Any] | bool = True,
    *,
    bounds: Any = None,
    tol: float | None = None,
    callback: Callable[..., Any] | None = None,
    options: Mapping[str, Any] | None = None,
    rows: int | None = None,
    objective_id: str = "",
    continue_from: Result | None = None,
    **keywords: Any,
) -> Result:
    """Minimises `fun(x, *args)`, which returns the loss and its gradient.

    With `rows`, `fun(x, start, stop, *args)` sums those rows, in `evaluators` processes. Other
    keywords are a stage's keys, the options of `train`, and `l1`, `l2`, `portions`, `seed`,
    `checkpoint` and `progress`. A run that fails is returned too: see `success` and `message`.
    """
    start = np.atleast_1d(np.asarray(x0))
    if start.ndim != 1 or start.dtype.kind not in "fiub":
        raise ValueError("x0 must be one row of real numbers")
    start = np.ascontiguousarray(start, np.float32 if start.dtype == np.float32 else np.float64)
    if rows is not None and operator.index(rows) < 1:
        raise ValueError("rows must be 1 or more")
    if continue_from is not None and continue_from.continuation is None:
        raise ValueError("continue_from is the result of a failed run, or a copy of a result")
    for name in ("hess", "hessp", "constraints"):
        if keywords.pop(name, None):
            raise ValueError(f"{name} is not supported")
    keywords = _translated(options or {}) | keywords
    if (options or {}).get("maxiter") == 0:
        keywords["max_evaluations"] = 1  # Here a limit of 0 is off.
    run = {name: keywords.pop(name) for name in RUN_OPTIONS & keywords.keys()}
    run |= _bounds_of(bounds, start.size) | {
        "rows": rows or 1,
        "objective_id": objective_id,
        "continuation": continue_from and continue_from.continuation,
        "callback": callback and _scipy_callback(callback),
    }
    objective = Objective(
        fun, jac, args if isinstance(args, tuple) else (args,), has_rows=rows is not None
    )
    with progress_options(keywords.pop("progress", False), on_note=warn_of) as shown:
        found = _run(objective, start, _job_keys(method, tol, keywords), run | shown)
    status = 0 if found["success"] else 2 if found["continuation"] is None else 1
    fun_value, nit, nfev = (found.pop(name) for name in ("objective", "iterations", "evaluations"))
    del found["validation"]
    return Result(found, fun=fun_value, nit=nit, nfev=nfev, njev=nfev, status=status)


def serve(
    fun: Callable[..., Any] | None = None,
    *,
    join: PathLike,
    args: tuple[Any, ...] = (),
    jac: Callable[..., Any] | bool = True,
    objective_id: str = "",
    retry_seconds: float = 60,
    progress: bool = False,
    **options: Any,
) -> None:
    """Makes this host a node of a run with `rows`, or with no `fun` of a network's run."""
    check_known(options, HOST_OPTIONS | {"peers"})
    address = os.fspath(join)
    with ExitStack() as stack:
        options |= stack.enter_context(progress_options(progress))
        if fun is None:
            return _core.serve(
                None, address, retry_seconds, None, options | {"open_parquet": open_parquet}
            )
        objective = Objective(fun, jac, args, has_rows=True)
        stack.enter_context(one_thread_each())
        trust = {name: options.get(name) for name in ("tls", "insecure", "peers")}
        workers = Workers(
            (options.get("evaluators") or default_processes()) - 1,
            objective,
            objective_id,
            trust,
            retry_seconds,
        )
        stack.callback(workers.close)
        workers.tell(address)
        try:
            return _core.serve(
                objective, address, retry_seconds, objective_id, options | {"evaluators": 1}
            )
        except _core.Error:
            if objective.raised is None:
                raise
    raise objective.raised
