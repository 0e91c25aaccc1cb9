"""Limits the threads of BLAS, OpenMP and PyTorch while processes share a user's function."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from threadpoolctl import ThreadpoolController

ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class _Shared:
    """What the runs on all threads of a process have in common."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.runs = 0
        self.have_overlapped = False
        # By its path, each BLAS library, and the threads that it had before the first of the runs.
        self.blas: dict[str, tuple[Any, int]] = {}
        self.torch_threads = 0


_shared = _Shared()
os.register_at_fork(after_in_child=lambda: setattr(_shared, "lock", threading.RLock()))


@contextmanager
def undisturbed() -> Iterator[None]:
    """For a short change to the whole process, such as a fork, by one thread at a time.

    Ctrl-C waits for its end. Python would drop it in a fork's hook, a C callback or a finaliser.
    """
    caught: list[int] = []
    handlers = {}
    try:
        if threading.current_thread() is threading.main_thread():
            for number in ENDING_SIGNALS:
                if callable(handler := signal.getsignal(number)):
                    handlers[number] = handler
                    signal.signal(number, lambda heard, _: caught.append(heard))
        with _shared.lock:
            yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for heard in dict.fromkeys(caught):
            signal.raise_signal(heard)


def _enter(stack: ExitStack) -> None:
    controller = ThreadpoolController()
    for library in controller.select(user_api="blas").lib_controllers:
        _shared.blas.setdefault(library.filepath, (library, library.num_threads))
    _shared.runs += 1
    _shared.have_overlapped = _shared.runs > 1 or _shared.have_overlapped
    stack.callback(_leave)
    if torch := sys.modules.get("torch"):
        _shared.torch_threads = _shared.torch_threads or torch.get_num_threads()
        stack.callback(torch.set_num_threads, _shared.torch_threads)
        torch.set_num_threads(1)
    stack.enter_context(controller.limit(limits=1))


def _leave() -> None:
    """Each run puts back the limits that it found. BLAS's may be those of another thread's run."""

    def correct() -> None:
        for library, threads in _shared.blas.values():
            library.set_num_threads(1 if _shared.runs else threads)

    _shared.runs -= 1
    if _shared.have_overlapped:
        # threadpoolctl reserves OpenBLAS to a thread that sets its limit, until that thread ends.
        setter = threading.Thread(target=correct)
        setter.start()
        setter.join()
    if _shared.runs == 0:
        _shared.have_overlapped, _shared.blas, _shared.torch_threads = False, {}, 0


@contextmanager
def one_thread_each() -> Iterator[None]:
    """Limits the user's function to one thread, as more would fight for cores and alter sums."""
    stack = ExitStack()
    try:
        with undisturbed():
            _enter(stack)
        yield
    finally:
        with undisturbed():
            stack.close()
