"""Lets a run save before SIGTERM or SIGHUP ends the process, as the command does."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

# The process ends this long after the signal, even if saving hangs.
_GRACE_SECONDS = 300

_handled: list[int] = []


class _Terminated(KeyboardInterrupt):
    """Stops a run as Ctrl-C does."""


def _restore_defaults() -> None:
    while _handled:
        signal.signal(_handled.pop(), signal.SIG_DFL)


os.register_at_fork(after_in_child=_restore_defaults)


@contextmanager
def saving_on_termination(out: object) -> Iterator[None]:
    """Does nothing if the run has no folder `out`, or for a signal that the program handles."""
    # Only the main thread may set a handler.
    if not out or _handled or threading.current_thread() is not threading.main_thread():
        yield
        return
    caught: list[int] = []

    def stop(number: int, _frame: object) -> None:
        caught.append(number)
        if len(caught) == 1:
            deadline = threading.Timer(_GRACE_SECONDS, os._exit, [128 + number])
            deadline.daemon = True
            deadline.start()
            raise _Terminated

    try:
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) == signal.SIG_DFL:
                _handled.append(number)
                signal.signal(number, stop)
        yield
    finally:
        _handled[:] = [number for number in _handled if signal.getsignal(number) is stop]
        _restore_defaults()
        if caught:
            with suppress(OSError, ValueError, AttributeError):
                sys.stdout.flush()
            signal.raise_signal(caught[0])
            # A container's first process is spared a signal that has no handler.
            raise SystemExit(128 + caught[0])
