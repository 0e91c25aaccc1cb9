"""Calls a user's function for the library, here and in worker processes."""

import multiprocessing
import os
import pickle
import signal
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from . import _core
from ._options import thread_limit


class WorkerError(Exception):
    """Holds the traceback of an exception in a worker process."""


class Objective:
    """Calls the user's function and keeps its first exception: the library carries only text."""

    def __init__(
        self,
        fun: Callable[..., Any],
        jac: Callable[..., Any] | bool,
        args: tuple[Any, ...],
        *,
        has_rows: bool,
    ) -> None:
        if jac is not True and not callable(jac):
            raise ValueError(
                "jac must be True, with fun returning the loss and its gradient, or a function"
            )
        self.fun, self.jac, self.args, self.has_rows = fun, jac, args, has_rows
        self.raised: BaseException | None = None
        self.report: Callable[[BaseException, str], None] | None = None

    def __call__(self, x: NDArray[Any], start: int, stop: int, out: NDArray[Any]) -> float | str:
        try:
            loss, gradient = self.evaluate(x, *((start, stop) if self.has_rows else ()), *self.args)
            if np.size(gradient) != out.size:
                raise ValueError(
                    f"the gradient has {np.size(gradient)} values, but x has {out.size}"
                )
            out[:] = np.ravel(gradient)
            return float(np.asarray(loss).item())
        except BaseException as error:
            if not self.has_rows and not isinstance(error, Exception):
                raise  # This is the caller's thread, where it may be Ctrl-C.
            text = traceback.format_exc().encode(errors="replace").decode()
            if self.raised is None and self.report:
                self.report(error, text)
            self.raised = self.raised or error
            return text
        finally:
            del out  # A traceback must not keep the library's memory.

    def evaluate(self, x: NDArray[Any], *args: Any) -> tuple[Any, Any]:
        if callable(self.jac):
            return self.fun(x.copy(), *args), self.jac(x, *args)
        answer = self.fun(x, *args)
        if not isinstance(answer, tuple | list) or len(answer) != 2:
            raise TypeError("fun must return the loss and its gradient, unless jac is a function")
        return answer[0], answer[1]


@contextmanager
def one_thread_each() -> Iterator[None]:
    """Limits the user's function to one thread, as more would fight for cores and alter sums."""
    torch = sys.modules.get("torch")
    threads = torch.get_num_threads() if torch else 0
    if torch:
        torch.set_num_threads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        if torch:
            torch.set_num_threads(threads)


def _work(
    objective: Objective,
    link: Connection,
    parent: Connection,
    objective_id: str,
    options: dict[str, Any],
    retry_seconds: float,
    warn: bool,
) -> None:
    def report(error: BaseException, text: str) -> None:
        with suppress(Exception):  # Its text still arrives, through the run.
            message = pickle.dumps((error, text))
            if len(message) < 50_000:  # A longer one would wait for a reader.
                link.send_bytes(message)

    parent.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    objective.report = report
    with suppress(EOFError, _core.Error):
        try:
            _core.serve(
                objective, link.recv(), retry_seconds, objective_id, options | {"evaluators": 1}
            )
        except _core.InputError as error:
            if warn:
                print(f"wolfepack: a worker cannot join: {error}", file=sys.stderr, flush=True)


class Workers:
    """Forked processes that join a run as nodes, and so share its memory."""

    def __init__(
        self,
        count: int,
        objective: Objective,
        objective_id: str,
        options: dict[str, Any],
        retry_seconds: float = 1,
        *,
        warn: bool = False,
    ) -> None:
        """With `warn`, each says why it cannot join; a parent that is a node tells that itself."""
        context = multiprocessing.get_context("fork")
        self.links: list[Connection] = []
        self.processes = []
        for _ in range(count):
            near, far = context.Pipe()
            self.links.append(near)
            self.processes.append(
                context.Process(
                    target=_work,
                    args=(objective, far, near, objective_id, options, retry_seconds, warn),
                    daemon=True,
                )
            )
            self.processes[-1].start()
            far.close()

    def tell(self, address: str) -> None:
        for link in self.links:
            with suppress(OSError):
                link.send(address)

    def raised(self) -> BaseException | None:
        for link in self.links:
            with suppress(Exception):
                if link.poll():
                    error: BaseException
                    error, text = pickle.loads(link.recv_bytes())
                    error.__cause__ = WorkerError(f"\n{text}")
                    return error
        return None

    def close(self) -> None:
        for process, link in zip(self.processes, self.links, strict=True):
            process.kill()
            process.join()
            link.close()


def default_processes() -> int:
    if multiprocessing.current_process().daemon:
        return 1  # A daemon process may not start others.
    return thread_limit() or len(os.sched_getaffinity(0))
