"""Runs a user's function: in this process, in forks of it, or as a node of another's run."""

import operator
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from difflib import get_close_matches
from functools import partial
from typing import Any, TypeVar

import numpy as np

from . import _core
from ._frames import open_parquet
from ._messages import keywords as spelled_by
from ._messages import report, warn
from ._objective import Array, Objective
from ._options import HOST_OPTIONS, RUN_OPTIONS, PathLike, assignments, check_known
from ._progress import progress_options
from ._signals import saving_on_termination
from ._threads import one_thread_each, undisturbed
from ._workers import Workers, can_fork, default_processes, in_a_fork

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
# Another library's name for a keyword, our own, and its value, or None if the caller gave none.
Alias = tuple[str, str, Any]
_Found = TypeVar("_Found")


def _unless_raised(
    objective: Objective,
    call: Callable[[], _Found],
    workers: Workers | None,
    *,
    has_threads: bool,
) -> _Found:
    """What `call` returns. The function's own exception takes the place of the library's error."""
    try:
        found = call()
    except _core.Error:
        if not (raised := objective.raised or (workers and workers.raised())):
            raise
    else:
        raised = objective.raised
    finally:
        was_left = has_threads and objective.stop_calls()
    if raised:
        raise raised
    if was_left:
        warn("a call of fun in this process never came back, and the other workers did its share")
    return found


def _check_keywords(keywords: dict[str, Any]) -> None:
    # The library suggests only a stage's keys.
    for name in keywords.keys() - _OWN_KEYWORDS - _USUAL_STAGE_KEYS:
        if meant := get_close_matches(name, _OWN_KEYWORDS | {"x_scale"}, 1, 0.85):
            raise _core.InputError(f"unknown keyword {name!r}; did you mean {meant[0]!r}?")
    for name in keywords.keys() - RUN_OPTIONS:
        if callable(keywords[name]) or isinstance(keywords[name], np.ndarray):
            raise _core.InputError(f"unknown keyword {name!r}, or a value that it cannot take")


class Launch:
    """One run. `options` are for the library, and `keywords` are what else the caller gave.

    `names` has the caller's names for options, where those differ.
    """

    def __init__(
        self,
        objective: Objective,
        rows: int | None,
        options: dict[str, Any],
        keywords: dict[str, Any],
        aliases: Iterable[Alias] = (),
        names: Mapping[str, str] | None = None,
    ) -> None:
        if rows is not None and operator.index(rows) < 1:
            raise ValueError("rows must be 1 or more")
        if keywords:
            _check_keywords(keywords)
        self.objective = objective
        self.keywords, self.names = dict(keywords), dict(names or {})
        for name, keyword, value in aliases:
            if value is not None and self.keywords.get(keyword) is not None:
                raise TypeError(f"{name} and {keyword} set the same thing; give only one")
            if value is not None:
                self.keywords[keyword], self.names[keyword] = value, name
        self.progress = self.keywords.pop("progress", False)
        self.options = options | {"rows": rows or 1, "interrupted": objective.was_interrupted}
        for name in RUN_OPTIONS.intersection(self.keywords):
            self.options[name] = self.keywords.pop(name)
        for name in ("tls", "wait_for"):
            if self.options.get(name) and not self.options.get("listen"):
                raise _core.InputError(f"{name} needs listen")
        if self.keywords.get("checkpoint") and not self.options.get("out"):
            raise _core.InputError("checkpoint needs out")
        # A plain function may have side effects, so it stays in this process unless asked.
        wanted = self.options.get("evaluators")
        if wanted is not None and not (hasattr(wanted, "__index__") and wanted >= 0):
            raise _core.InputError(f"evaluators cannot be {wanted!r}")
        self.evaluators = wanted if wanted is not None else default_processes() if rows else 1

    def measure_answer(self, x: Array, measure: Callable[[Any], int], otherwise: int) -> int:
        """`measure` of the function's first answer, or `otherwise` if this host never calls it.

        If workers are to be forked, it is called in a fork too: it may start threads that they
        would not survive.
        """
        if self.evaluators == 0:
            return otherwise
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
        is_plain = self.evaluators == 1 and not (self.objective.has_rows or self.progress)
        if is_plain and not self.options.get("out") and "listen" not in self.options:
            # There is nothing to set up, and a small call would notice the cost of finding so.
            options = {"on_note": report, **self.options, "evaluators": 1}
            with spelled_by(self._keyword_of):
                return _unless_raised(
                    self.objective,
                    partial(call, assignments(keys), options),
                    None,
                    has_threads=False,
                )
        rows = self.options["rows"]
        # With one row and no derivatives, the evaluators share out the differences.
        parts = parameters + 1 if rows == 1 and not self.options["has_derivatives"] else rows
        with ExitStack() as stack:
            if out := self.options.get("out"):
                stack.enter_context(saving_on_termination(out))
            stack.enter_context(spelled_by(self._keyword_of))
            options = self.options | stack.enter_context(
                progress_options(self.progress, on_note=self.options.get("on_note", report))
            )
            options["evaluators"] = min(self.evaluators, parts)
            workers = None
            if self.objective.has_rows or options["evaluators"] > 1:
                with undisturbed():
                    stack.enter_context(one_thread_each())
                    if options["evaluators"] > 1 and can_fork():
                        workers = self._fork(options, stack)
            found = _unless_raised(
                self.objective,
                partial(call, assignments(keys), options),
                workers,
                has_threads=options["evaluators"] > 1 or "listen" in options,
            )
            if complaint := workers and workers.complaint():
                warn(complaint)
            return found

    def _keyword_of(self, name: str) -> str:
        """Turns a job's key such as stage.0.history into the caller's keyword, such as maxcor."""
        keyword = name.removeprefix("stage.0.").removeprefix("model.")
        return self.names.get(keyword, keyword)

    def _fork(self, options: dict[str, Any], stack: ExitStack) -> Workers:
        """This process stays one evaluator, and each of the others becomes a node."""
        count, options["evaluators"] = options["evaluators"] - 1, 1
        if not options.get("listen"):
            # The caller asked for no port, so the host's other users must not get one.
            options |= {"listen": "127.0.0.1:0", "insecure": False, "probes_nodes": False}
        trust = {name: options.get(name) for name in ("tls", "insecure")}
        workers = Workers(stack, count, self.objective, options["objective_id"], trust, warn=True)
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
    if fun is None and (args or jac is not True or objective_id):
        raise TypeError("args, jac and objective_id need fun")
    with ExitStack() as stack:
        options |= stack.enter_context(progress_options(progress))
        if fun is None:
            return _core.serve(
                None, address, retry_seconds, None, options | {"open_parquet": open_parquet}
            )
        objective = Objective(
            fun,
            jac if callable(jac) else None,
            args if isinstance(args, tuple) else (args,),
            has_rows=True,
        )
        stack.enter_context(one_thread_each())
        options["evaluators"] = options.get("evaluators") or default_processes()
        if can_fork():
            trust = {name: options.get(name) for name in ("tls", "insecure", "peers")}
            count, options["evaluators"] = options["evaluators"] - 1, 1
            Workers(stack, count, objective, objective_id, trust, retry_seconds).tell(address)
        call = partial(_core.serve, objective, address, retry_seconds, objective_id, options)
        return _unless_raised(objective, call, None, has_threads=True)
