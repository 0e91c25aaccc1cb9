"""Brings the library's calls of a user's functions to the user's own thread.

There Ctrl-C can interrupt them, and they see thread-local state such as `numpy.errstate`.
"""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from queue import Empty, SimpleQueue
from typing import Any

# This is longer than the library takes to notice an interrupt.
_PATIENCE_SECONDS = 0.1


class Relay:
    def __init__(self) -> None:
        self._calls: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self.stopped = False

    def wrap(self, function: Callable[..., Any], once_stopped: object) -> Callable[..., Any]:
        def call(*args: Any) -> Any:
            reply: SimpleQueue[Any] = SimpleQueue()
            self._calls.put(lambda: reply.put(function(*args)))
            while not self.stopped:
                try:
                    return reply.get(timeout=_PATIENCE_SECONDS)
                except Empty:
                    continue
            time.sleep(_PATIENCE_SECONDS)  # So that the run ends as interrupted, not as failed.
            return once_stopped

        return call

    def run(self, body: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        """What a wrapped function raises sets `stopped`, and is raised once `body` has ended."""
        with ThreadPoolExecutor(1) as pool:
            try:
                ending = pool.submit(body)
                ending.add_done_callback(lambda _: self._calls.put(None))
                while call := self._calls.get():
                    call()
            finally:
                self.stopped = True
        return ending.result()
