"""Runs a user's function: in this process, in forks of it, or as a node of another's run."""

import operator
import os
from collections.abc import Callable
from contextlib import ExitStack
from difflib import get_close_matches
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from . import _core
from ._frames import open_parquet
from ._messages import keywords, report, warn
from ._objective import Array, Objective
from ._options import HOST_OPTIONS, RUN_OPTIONS, PathLike, assignments, check_known
from ._progress import progress_options
from ._workers import Workers, can_fork, default_processes, in_a_fork, one_thread_each

_JOB_KEYS = {
    "seed": "seed",
    "portions": "portions",
    "l1": "model.l1",
    "l2": "model.l2",
    "checkpoint": "checkpoint",
}
_OWN_KEYWORDS = RUN_OPTIONS | _JOB_KEYS.keys() | {"progress"}
# These skip the search for a misspelt keyword, which would slow every small call.
_USUAL_STAGE_KEYS = {"optimizer", "history", "max_iterations", "max_evaluations"}
_USUAL_STAGE_KEYS |= {"gradient_tolerance", "objective_tolerance"}
# What the library is given: job keys, and options.
Call = Callable[[list[str], dict[str, Any]], dict[str, Any]]


def _keyword_of(name: str) -> str:
    """Turns a job's key such as stage.0.history into its keyword, history."""
    return name.removeprefix("stage.0.").removeprefix("model.")


class Launch:
    """One run. `options` are for the library, and `keywords` are what else the caller gave."""

    def __init__(
        self,
        objective: Objective,
        rows: int | None,
        options: dict[str, Any],
        keywords: dict[str, Any],
    ) -> None:
        if rows is not None and operator.index(rows) < 1:
            raise ValueError("rows must be 1 or more")
        # The library suggests only a stage's keys.
        for name in keywords.keys() - _OWN_KEYWORDS - _USUAL_STAGE_KEYS:
            if meant := get_close_matches(name, _OWN_KEYWORDS | {"x_scale"}, 1, 0.85):
                raise _core.InputError(f"unknown keyword {name!r}; did you mean {meant[0]!r}?")
        self.objective = objective
        self.keywords = dict(keywords)
        self.progress = self.keywords.pop("progress", False)
        self.options = options | {"rows": rows or 1, "interrupted": objective.was_interrupted}
        self.options |= {name: self.keywords.pop(name) for name in RUN_OPTIONS & keywords.keys()}
        for name in ("tls", "wait_for"):
            if self.options.get(name) and not self.options.get("listen"):
                raise _core.InputError(f"{name} needs listen")
        # A plain function may have side effects, so it stays in this process unless asked.
        wanted = self.options.get("evaluators")
        self.evaluators = wanted if wanted is not None else default_processes() if rows else 1

    def measure_answer(self, x: Array, measure: Callable[[Any], int], otherwise: int) -> int:
        """`measure` of the function's first answer, or `otherwise` if this host never calls it.

        If workers are to be forked, it is called in a fork too: it may start threads that they
        would not survive.
        """
        if self.evaluators == 0:
            return otherwise
        if self.options.get("lower"):
            x = np.clip(x, self.options["lower"], self.options["upper"]).astype(x.dtype)
        if not self.objective.has_rows:
            return measure(self.objective.look_at(x))
        with one_thread_each():
            forks = min(self.evaluators, self.options["rows"]) > 1 and can_fork()
            found = in_a_fork(lambda: measure(self.objective.look_at(x))) if forks else None
            return measure(self.objective.look_at(x)) if found is None else found

    def run(self, call: Call, parameters: int) -> dict[str, Any]:
        keys = {
            _JOB_KEYS.get(name, f"stage.0.{name}"): given for name, given in self.keywords.items()
        }
        rows = self.options["rows"]
        # With one row and no derivatives, the evaluators share out the differences.
        parts = parameters + 1 if rows == 1 and not self.options["has_derivatives"] else rows
        with ExitStack() as stack:
            stack.enter_context(keywords(_keyword_of))
            options = self.options | stack.enter_context(
                progress_options(self.progress, on_note=report)
            )
            options["evaluators"] = min(self.evaluators, parts)
            if self.objective.has_rows or options["evaluators"] > 1:
                stack.enter_context(one_thread_each())
            workers = (
                self._fork(options, stack) if options["evaluators"] > 1 and can_fork() else None
            )
            try:
                found = call(assignments(keys), options)
            except _core.Error:
                raised = self.objective.raised or (workers and workers.raised())
                if not raised:
                    raise
            else:
                if not (raised := self.objective.raised):
                    if complaint := workers and workers.complaint():
                        warn(complaint)
                    return found
        raise raised

    def _fork(self, options: dict[str, Any], stack: ExitStack) -> Workers:
        """This process stays one evaluator, and each of the others becomes a node."""
        count, options["evaluators"] = options["evaluators"] - 1, 1
        if not options.get("listen"):
            # The caller asked for no port, so the host's other users must not get one.
            folder = stack.enter_context(TemporaryDirectory(prefix="wolfepack-keys-"))
            _core.make_certificates(folder)
            options |= {"listen": "127.0.0.1:0", "tls": folder, "insecure": False}
            options["probes_nodes"] = False
        trust = {name: options.get(name) for name in ("tls", "insecure")}
        workers = Workers(count, self.objective, options["objective_id"], trust, warn=True)
        stack.callback(workers.close)
        options["on_listening"] = workers.tell
        if options.get("wait_for"):
            options["wait_for"] += count
        return workers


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
        objective = Objective(fun, jac if callable(jac) else None, args, has_rows=True)
        stack.enter_context(one_thread_each())
        options["evaluators"] = options.get("evaluators") or default_processes()
        if can_fork():
            trust = {name: options.get(name) for name in ("tls", "insecure", "peers")}
            count, options["evaluators"] = options["evaluators"] - 1, 1
            workers = Workers(count, objective, objective_id, trust, retry_seconds)
            stack.callback(workers.close)
            workers.tell(address)
        try:
            return _core.serve(objective, address, retry_seconds, objective_id, options)
        except _core.Error:
            if objective.raised is None:
                raise
    raise objective.raised
