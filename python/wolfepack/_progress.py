"""Shows a run's progress on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import inf
from typing import Any

from ._messages import Message, report


def _describe(record: dict[str, Any]) -> str:
    return (
        "iteration {iteration}  {seconds:.1f} s  "
        "objective {objective:.6g}  gradient {gradient_norm:.1e}"
    ).format(**record)


class _ProgressLine:
    """One line that is rewritten, where standard error allows that, as in a notebook."""

    def __init__(self, describe: Callable[[dict[str, Any]], str]) -> None:
        self.describe = describe
        self.live = sys.stderr.isatty() or "ipykernel" in sys.modules
        self.shown = -inf
        self.text = ""

    def iteration(self, record: dict[str, Any]) -> None:
        self.text = self.describe(record)
        if time.monotonic() - self.shown >= (0.1 if self.live else 1):
            self.shown = time.monotonic()
            self.write(final=not self.live)

    def note(self, message: Message) -> None:
        if message.severity != "info":
            return  # It is shown as a warning.
        self.write(final=True)
        print(message.text, file=sys.stderr, flush=True)

    def write(self, *, final: bool) -> None:
        if self.text:
            line = f"\r{self.text:<76}" if self.live else self.text
            print(line, end="\n" if final else "", file=sys.stderr, flush=True)
        if final:
            self.text = ""


@contextmanager
def progress_options(
    wanted: bool,
    describe: Callable[[dict[str, Any]], str] = _describe,
    /,
    **also: Callable[[Any], None],
) -> Iterator[dict[str, Any]]:
    """The callbacks that show progress. Those in `also` are called either way."""
    also = {"on_note": report} | also
    line = _ProgressLine(describe)

    def showing(name: str, show: Callable[[Any], None]) -> Callable[[Any], None]:
        def both(event: Any) -> None:
            show(event)
            if name in also:
                also[name](event)

        return both

    shown: dict[str, Any] = {"on_iteration": line.iteration, "on_note": line.note} if wanted else {}
    try:
        yield also | {name: showing(name, show) for name, show in shown.items()}
    finally:
        line.write(final=True)
