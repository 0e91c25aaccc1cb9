"""Processes that are forked to share a user's function."""

import ctypes
import mmap
import multiprocessing
import os
import pickle
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

from . import _core
from ._objective import Objective
from ._options import thread_limit
from ._threads import ENDING_SIGNALS, undisturbed

# A call is stuck if the run has ended without it, and it has lasted this long, and ten times as
# long as the one before it.
_STUCK_SECONDS = 1.0
_PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl
# Serves the run at an address, and returns why it could not, if the user should hear that.
_Serve = Callable[[str], str | None]


class WorkerError(Exception):
    """Holds the traceback of an exception in a worker process."""


def default_processes() -> int:
    if multiprocessing.current_process().daemon:
        return 1  # A daemon process may not start others.
    from joblib import cpu_count  # It knows the cgroup's quota too, but is slow to import.

    cores = int(cpu_count())
    return min(thread_limit() or cores, cores)


def can_fork() -> bool:
    """JAX hangs in a fork once it has started. It releases the lock, so threads serve instead."""
    return not getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", None)


def leave_signals_to(parent: int) -> None:
    """Only the parent answers Ctrl-C or runs the program's handlers. A fork never outlives it."""
    for number in ENDING_SIGNALS:
        is_ignored = number == signal.SIGINT or signal.getsignal(number) == signal.SIG_IGN
        signal.signal(number, signal.SIG_IGN if is_ignored else signal.SIG_DFL)
    _prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    if os.getppid() != parent:
        os._exit(0)


@contextmanager
def _forked(work: Callable[[Connection], None]) -> Iterator[tuple[BaseProcess, Connection]]:
    """Runs `work` in a fork, with a link to this process. The fork is killed at the end."""

    def run() -> None:
        leave_signals_to(parent)
        near.close()
        work(far)
        with suppress(AttributeError, OSError, ValueError):
            sys.stdout.flush()
        os._exit(0)  # The parent's exit hooks are not for a fork. A thread pool's would fail.

    def end() -> None:
        with undisturbed():
            process.kill()
            process.join()

    parent, context = os.getpid(), multiprocessing.get_context("fork")
    process = context.Process(target=run, daemon=True)
    with ExitStack() as stack:
        with undisturbed():
            near, far = context.Pipe()
            stack.enter_context(near)
            with far:
                process.start()
            stack.callback(end)
        yield process, near


def in_a_fork(function: Callable[[], int], seconds: float = 5) -> int | None:
    """What it returns there, so that this process stays as it is. None if it fails or is slow."""

    def answer(link: Connection) -> None:
        with suppress(BaseException):
            link.send(function())

    with _forked(answer) as (_, link), suppress(EOFError):
        if link.poll(seconds):
            return int(link.recv())
    return None


class _Worker:
    def __init__(self, stack: ExitStack, objective: Objective, serve: _Serve) -> None:
        # When its call counts as stuck, or 0 between calls. An anonymous map is shared across the
        # fork, and needs no /dev/shm.
        self._stuck_at = ctypes.c_double.from_buffer(mmap.mmap(-1, 8))
        self.process, self.link = stack.enter_context(
            _forked(lambda link: self._work(objective, serve, link))
        )

    def _work(self, objective: Objective, serve: _Serve, link: Connection) -> None:
        stuck_at, patience, was_called = self._stuck_at, _STUCK_SECONDS, False

        def report(error: BaseException, text: str) -> None:
            with suppress(Exception):  # Its text still arrives, through the run.
                message = pickle.dumps((error, text))
                if len(message) < 50_000:  # A longer one would wait for a reader.
                    link.send_bytes(message)

        def watched(*arguments: Any) -> Any:
            nonlocal patience, was_called
            began, was_called = time.monotonic(), True
            stuck_at.value = began + patience
            try:
                return fun(*arguments)
            finally:
                stuck_at.value = 0
                patience = _STUCK_SECONDS + 10 * (time.monotonic() - began)

        fun, objective.fun, objective.report = objective.fun, watched, report
        with suppress(EOFError):
            # Once it has been called, the trainer knows it, and itself says why it was dropped.
            if (refusal := serve(link.recv())) and not was_called:
                print(f"wolfepack: a worker cannot join: {refusal}", file=sys.stderr, flush=True)

    def fault(self) -> str | None:
        if status := self.process.exitcode:
            return (
                f"died of {signal.Signals(-status).name}" if status < 0 else f"exited with {status}"
            )
        return "never came back from fun" if 0 < self._stuck_at.value < time.monotonic() else None


class Workers:
    """Forked processes that join a run as nodes, and so share its memory. They end with `stack`."""

    def __init__(
        self,
        stack: ExitStack,
        count: int,
        objective: Objective,
        objective_id: str,
        options: dict[str, Any],
        retry_seconds: float = 1,
        *,
        warn: bool = False,
    ) -> None:
        """With `warn`, each says why it cannot join; a parent that is a node tells that itself."""

        def serve(address: str) -> str | None:
            try:
                _core.serve(
                    objective, address, retry_seconds, objective_id, options | {"evaluators": 1}
                )
            except _core.Error as error:
                if warn and isinstance(error, _core.InputError):
                    return str(error)
            return None

        self._all = [_Worker(stack, objective, serve) for _ in range(count)]

    def tell(self, address: str) -> None:
        for worker in self._all:
            with suppress(OSError):
                worker.link.send(address)

    def raised(self) -> BaseException | None:
        for worker in self._all:
            with suppress(Exception):
                if worker.link.poll():
                    error: BaseException
                    error, text = pickle.loads(worker.link.recv_bytes())
                    error.__cause__ = WorkerError(f"\n{text}")
                    return error
        return None

    def complaint(self) -> str | None:
        """Says why some stopped working, if any did."""
        faults = [fault for worker in self._all if (fault := worker.fault())]
        if not faults:
            return None
        return (
            f"{len(faults)} of {len(self._all)} worker processes {faults[0]}, and the rest did "
            "their share; they are forks, which a library that has started threads or a GPU may "
            "not survive, so start it within fun, or pass evaluators=1"
        )
