"""Watches this host's evaluator processes, and replaces one that dies, freezes or hangs."""

import json
import os
import signal
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from .._core import Error
from .._messages import Message, report
from .._threads import undisturbed
from ._description import difference, question_for
from ._evaluator import STARTING
from ._fork_server import ForkServer
from ._mailbox import Mailbox

# Work is stuck once it has taken the node timeout and this many times the longest so far.
_PATIENCE = 10
# Importing PyTorch from a slow disk can take minutes.
_STARTING_SECONDS = 300
# A longer gap between two looks means that this process was itself stopped.
_LONGEST_GAP_SECONDS = 0.5
# Processes are not replaced once one piece of work has cost this many strikes. A kill may have come
# from anywhere, and counts for less than a crash. A start takes so long that many fall within it.
_MOST_STRIKES, _STRIKES_FOR_KILL, _STRIKES_FOR_KILL_AT_START, _STRIKES_FOR_FAULT = 9, 1, 0.25, 3


@dataclass(eq=False)
class _Evaluator:
    device: str
    # Set for an examiner.
    question: dict[str, Any] | None
    mailbox: Mailbox = field(default_factory=Mailbox)
    signs_of_life: int = 0
    silent_seconds: float = 0


def _cause_of_death(mailbox: Mailbox, status: int) -> str:
    messages = mailbox.messages()
    if "out_of_memory" in messages:
        return f"ran out of memory ({messages['out_of_memory']})"
    if "left" in messages:
        return f"left ({messages['left']})"
    if status >= 0:
        return f"exited with status {status}"
    if status == -signal.SIGKILL:
        return "was killed, which may have been for want of memory"
    name = signal.strsignal(-status)
    return f"died of signal {-status} ({name})\n{mailbox.place_of_crash()}".rstrip()


class Supervisor:
    """It has no thread, so its owner calls look() often."""

    def __init__(self, settings: dict[str, Any], timeout: float) -> None:
        self._looked_at = time.monotonic()
        self._settings = settings | {"asked_at": self._looked_at}
        self._timeout = timeout
        self._server: ForkServer | None = None
        self._all: list[_Evaluator] = []
        self._address: str | None = None
        self._longest_seconds = 0.0
        self._strikes: defaultdict[int, float] = defaultdict(float)
        self._raised: BaseException | None = None
        self._differences: dict[str, str] = {}
        # The description of the run that a guest's examiner is at work for.
        self._examined_for: str | None = None
        self.examined: dict[str, Any] | None = None
        self.has_finished = False
        # Set once no evaluator is left.
        self.failure: Error | None = None

    def start(self, devices: list[str], question: dict[str, Any] | None = None) -> None:
        """With a question, they are examiners, and the first to answer sets `examined`."""
        for device in devices:
            with undisturbed():
                self._server = self._server or ForkServer(self._settings)
                self._all.append(evaluator := _Evaluator(device, question))
            if self._address:
                evaluator.mailbox.set_address(self._address)
            self._server.fork({"device": device, "examine": question}, evaluator.mailbox)

    def close(self) -> None:
        with undisturbed():
            if self._server:
                self._server.close()
            self._server = None
            while self._all:
                self._all.pop().mailbox.close()

    def tell(self, address: str) -> None:
        self._address = address
        for evaluator in self._all:
            evaluator.mailbox.set_address(address)

    def raised(self) -> BaseException | None:
        """The first exception in the user's code."""
        found = (evaluator.mailbox.exception() for evaluator in self._all)
        return self._raised or next((error for error in found if error is not None), None)

    def look(self) -> None:
        now = time.monotonic()
        gap, self._looked_at = min(now - self._looked_at, _LONGEST_GAP_SECONDS), now
        if self._server and self._server.process.poll() is not None:
            self._replace_server(self._server)
        for evaluator in self._all.copy():
            if evaluator not in self._all:
                continue
            status = evaluator.mailbox.status
            has_ended = status.has_ended
            self._longest_seconds = max(self._longest_seconds, status.longest_seconds)
            if found := evaluator.mailbox.messages().get("examined"):
                self._end_examination(found)
            elif has_ended:
                self._bury(evaluator)
            elif self._is_stuck(evaluator, gap):
                self._kill(evaluator)
            elif self._settings["is_guest"]:
                self._answer(evaluator)

    def _end_examination(self, found: dict[str, Any]) -> None:
        self.examined, self._strikes[STARTING] = found, 0
        if run := self._examined_for:
            self._differences[run], self._examined_for = difference(json.loads(run), found), None
        self._drop([evaluator for evaluator in self._all if evaluator.question])

    def _answer(self, guest: _Evaluator) -> None:
        """Tells it how this host differs from the run that it would join."""
        messages = guest.mailbox.messages()
        for kind, run in [key for key in messages if isinstance(key, tuple)]:
            if kind != "asked" or ("answered", run) in messages:
                continue
            if run in self._differences:
                guest.mailbox.post(("answered", run), self._differences[run])
            elif not self._examined_for:
                self._examined_for = run
                self.start([guest.device], question_for(json.loads(run)))

    def _drop(self, evaluators: list[_Evaluator]) -> None:
        with undisturbed():
            for evaluator in evaluators:
                status = evaluator.mailbox.status
                if self._server and status.pid and not status.has_ended:
                    with suppress(ProcessLookupError):
                        os.kill(status.pid, signal.SIGKILL)
                self._all.remove(evaluator)
                evaluator.mailbox.close()

    def _is_stuck(self, evaluator: _Evaluator, gap: float) -> bool:
        status = evaluator.mailbox.status
        is_loading = not (self._server and self._server.mailbox.status.has_started)
        signs = status.signs_of_life + (not is_loading)
        if signs != evaluator.signs_of_life:
            evaluator.signs_of_life, evaluator.silent_seconds = signs, 0
        evaluator.silent_seconds += gap
        patience = self._timeout
        if status.work:
            patience += _PATIENCE * (self._longest_seconds or self._timeout)
            # The work may only be long, as when it compiles, so each try gets more time.
            patience *= 1 + self._strikes[status.work]
        elif is_loading or not (status.has_started or self._settings["is_on_host"]):
            patience += _STARTING_SECONDS
        return evaluator.silent_seconds > patience

    def _kill(self, evaluator: _Evaluator) -> None:
        status, seconds = evaluator.mailbox.status, evaluator.silent_seconds
        if self._server and not status.pid:
            return self._server.process.kill()  # It is the server that is stuck.
        cause = f"hung or was frozen for {seconds:.0f} s"
        report(Message("note", "evaluator_stuck", f"an evaluator process {cause}"))
        return self._replace([evaluator], cause)

    def _bury(self, evaluator: _Evaluator) -> None:
        mailbox = evaluator.mailbox
        messages, status = mailbox.messages(), mailbox.status.exit_status
        self._raised = self._raised or mailbox.exception()
        if "finished" in messages:
            self.has_finished = True
        elif "failed" in messages or ("left" in messages and self._settings["is_guest"]):
            raise self.raised() or messages["left"]
        else:
            self._replace([evaluator], _cause_of_death(mailbox, status), status)

    def _replace_server(self, server: ForkServer) -> None:
        """Its forks have ended with it."""
        if error := server.mailbox.exception():
            raise error
        status = server.process.returncode
        cause = _cause_of_death(server.mailbox, status)
        with undisturbed():
            self._server = None
            server.close()
        if self._all:
            self._replace(self._all.copy(), cause, status)

    def _replace(self, ended: list[_Evaluator], cause: str, exit_status: int = 1) -> None:
        mailbox = ended[0].mailbox
        status = mailbox.status
        if status.longest_seconds and "left" not in mailbox.messages():
            self._strikes[STARTING] = 0
        # One that was merely killed between two batches says nothing about the next.
        is_to_blame = not status.has_started or "left" in mailbox.messages()
        if work := status.work or (STARTING if is_to_blame else 0):
            was_killed = exit_status in (-signal.SIGKILL, -signal.SIGTERM)
            for_kill = _STRIKES_FOR_KILL if status.work else _STRIKES_FOR_KILL_AT_START
            self._strikes[work] += for_kill if was_killed else _STRIKES_FOR_FAULT
        self._drop(ended)
        if self._strikes[work] < _MOST_STRIKES:
            text = f"An evaluator process is replaced, since it {cause}"
            report(Message("info", "evaluator_replaced", text))
            for evaluator in ended:
                self.start([evaluator.device], evaluator.question)
        elif self._all and not ended[0].question:
            text = f"an evaluator process {cause}, as others had, and is not replaced"
            report(Message("warning", "evaluator_lost", text))
        else:
            where = "as they started" if work == STARTING else "on the same batch"
            self.failure = Error(
                f"the evaluator processes kept failing {where}, and the last {cause}"
            )
