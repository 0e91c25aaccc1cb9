"""This host's evaluator processes. One that dies, freezes or hangs is replaced."""

import json
import os
import pickle
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from typing import Any

from .. import _core
from .._messages import Message, report
from .._threads import undisturbed
from .._workers import WorkerError
from ._evaluator import STARTING
from ._mailbox import Mailbox

# Marks an evaluator's environment.
EVALUATOR_MARK = "WOLFEPACK_EVALUATOR"

# A fork would survive neither PyTorch's threads nor CUDA. Only the parent answers Ctrl-C, and the
# call of prctl asks for SIGKILL when the parent ends.
_PROGRAM = """
import signal
signal.signal(signal.SIGINT, signal.SIG_IGN)
import ctypes, json, os, sys
settings = json.loads(sys.argv.pop())
ctypes.CDLL(None).prctl(1, ctypes.c_ulong(signal.SIGKILL))
if os.getppid() == settings["parent"]:
    sys.path[:] = settings["path"]
    from wolfepack.torch._evaluator import main
    main(settings)
"""
_ENVIRONMENT = {
    # Sets of text then have one order in every process.
    "PYTHONHASHSEED": "0",
    "CUBLAS_WORKSPACE_CONFIG": ":4096:8",
    # Otherwise glibc gives a batch's memory back to the system, and the next batch faults it in.
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
}
# Work is stuck once it has taken the node timeout and this many times the longest so far.
_PATIENCE = 10
# Importing PyTorch from a slow disk can take minutes.
_STARTING_SECONDS = 120
# A longer gap between two looks means that this process was itself stopped.
_LONGEST_GAP_SECONDS = 0.5
# Processes are not replaced once one piece of work has cost this many strikes. A kill may have come
# from anywhere, and counts for less than a crash.
_MOST_STRIKES, _STRIKES_FOR_KILL, _STRIKES_FOR_FAULT = 9, 1, 3


class _Process:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.device = settings["device"]
        self.mailbox, self.messages = Mailbox(), dict[str, Any]()
        self.status = self.mailbox.status
        self.signs_of_life, self.silent_seconds = 0, 0.0
        self._crash_log = os.memfd_create("wolfepack-crash")
        own = {"mailbox": self.mailbox.descriptor, "crash_log": self._crash_log}
        limits = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
        threads = dict.fromkeys(limits, str(settings["threads"]))
        self.process = subprocess.Popen(
            [sys.executable, "-u", "-P", "-c", _PROGRAM, json.dumps(settings | own)],
            bufsize=0,
            stdin=subprocess.PIPE,
            pass_fds=(settings["task"], *own.values()),
            env=_ENVIRONMENT | os.environ | threads | {EVALUATOR_MARK: "1"},
        )

    def tell(self, address: str) -> None:
        with suppress(OSError):
            if self.process.stdin:
                self.process.stdin.write(json.dumps(address).encode() + b"\n")

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        if self.process.stdin:
            self.process.stdin.close()
        os.close(self.mailbox.descriptor)
        os.close(self._crash_log)

    def raised(self) -> BaseException | None:
        self.messages |= self.mailbox.take()
        if "raised" not in self.messages:
            return None
        pickled, text = self.messages["raised"]
        error: BaseException = _core.Error(text.rstrip().rpartition("\n")[2])
        with suppress(Exception):
            error = pickle.loads(pickled)
        error.__cause__ = WorkerError(f"\n{text}")
        return error

    def cause_of_death(self) -> str:
        status = self.process.returncode
        if "out_of_memory" in self.messages:
            return f"ran out of memory ({self.messages['out_of_memory']})"
        if "left" in self.messages:
            return f"left ({self.messages['left']})"
        if status >= 0:
            return f"exited with status {status}"
        if status == -signal.SIGKILL:
            return "was killed, which may have been for want of memory"
        crash = os.pread(self._crash_log, 2000, 0).decode(errors="replace").partition("\n\n")[2]
        place = crash.partition("\nExtension modules")[0].rstrip()
        return f"died of signal {-status} ({signal.strsignal(-status)})\n{place}".rstrip()


class Evaluators:
    """A process for each of `devices`. It has no thread, so its owner calls look() often."""

    def __init__(self, settings: dict[str, Any], timeout: float) -> None:
        path = [os.fspath(folder) for folder in sys.path]
        self._settings = settings | {"parent": os.getpid(), "path": path}
        self._settings["asked_at"] = self._looked_at = time.monotonic()
        self._timeout = timeout
        self._all: list[_Process] = []
        self._address: str | None = None
        self._longest_seconds = 0.0
        self._strikes: Counter[int] = Counter()
        self._raised: BaseException | None = None
        self.examined: dict[str, Any] | None = None
        self.has_finished = False
        # Set once none is left.
        self.failure: _core.Error | None = None

    def start(self, devices: list[str]) -> None:
        for device in devices:
            settings = self._settings | {"device": device}
            if self.examined:
                settings["examine"] = None
            with undisturbed():
                self._all.append(_Process(settings))
            if self._address:
                self._all[-1].tell(self._address)

    def close(self) -> None:
        with undisturbed():
            for one in self._all:
                one.process.kill()
            while self._all:
                self._all.pop().close()

    def tell(self, address: str) -> None:
        self._address = address
        for one in self._all:
            one.tell(address)

    def raised(self) -> BaseException | None:
        """The first exception in the user's code."""
        return self._raised or next(filter(None, (one.raised() for one in self._all)), None)

    def look(self) -> None:
        now = time.monotonic()
        gap, self._looked_at = min(now - self._looked_at, _LONGEST_GAP_SECONDS), now
        for one in self._all.copy():
            has_ended = one.process.poll() is not None
            one.messages |= one.mailbox.take()
            self.examined = self.examined or one.messages.get("examined")
            self._longest_seconds = max(self._longest_seconds, one.status.longest_seconds)
            if has_ended:
                self._bury(one)
            elif self._is_stuck(one, gap):
                if one.status.work:
                    # The work may only be long, so the next try gets twice the time.
                    self._longest_seconds = 2 * one.silent_seconds / _PATIENCE
                cause = f"hung or was frozen for {one.silent_seconds:.0f} s"
                self._replace(one, cause, _STRIKES_FOR_FAULT)

    def _is_stuck(self, one: _Process, gap: float) -> bool:
        status = one.status
        is_idle = status.has_started and not (status.work or self._address)
        if is_idle or status.signs_of_life != one.signs_of_life:
            one.signs_of_life, one.silent_seconds = status.signs_of_life, 0
        one.silent_seconds += gap
        patience = self._timeout
        if status.work:
            patience += _PATIENCE * (self._longest_seconds or self._timeout)
        return one.silent_seconds > (
            patience if status.has_started else _STARTING_SECONDS + patience
        )

    def _bury(self, one: _Process) -> None:
        self._raised = self._raised or one.raised()
        if "finished" in one.messages:
            self.has_finished = True
        elif "failed" in one.messages or ("left" in one.messages and self._settings["is_guest"]):
            raise self.raised() or one.messages["left"]
        else:
            was_killed = one.process.returncode in (-signal.SIGKILL, -signal.SIGTERM)
            strikes = _STRIKES_FOR_KILL if was_killed else _STRIKES_FOR_FAULT
            self._replace(one, one.cause_of_death(), strikes)

    def _replace(self, one: _Process, cause: str, strikes: int) -> None:
        if one.status.longest_seconds:
            del self._strikes[STARTING]
        # One that was merely killed between two batches says nothing about the next.
        is_to_blame = not one.status.has_started or "left" in one.messages
        work = one.status.work or (STARTING if is_to_blame else 0)
        self._strikes[work] += strikes if work else 0
        with undisturbed():
            self._all.remove(one)
            one.close()
        if self._strikes[work] < _MOST_STRIKES:
            text = f"Evaluator process {one.process.pid} is replaced, since it {cause}"
            report(Message("info", "evaluator_replaced", text))
            self.start([one.device])
        elif not self._all:
            where = "as they started" if work == STARTING else "on the same batch"
            self.failure = _core.Error(
                f"the evaluator processes kept failing {where}, and the last {cause}"
            )
