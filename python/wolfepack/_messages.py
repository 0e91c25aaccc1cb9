"""The library's messages, in Python's own words."""

import json
import logging
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from . import _core

# Gives the keyword by which a call takes an option or a job's key, or None for the usual one.
KeywordOf = Callable[[str], str | None]

_LOGGER = logging.getLogger("wolfepack")
_KEYWORDS_OF_TRAIN = {"data.train": "data", "data.label": "label"}
_keyword_of: ContextVar[KeywordOf] = ContextVar("keyword_of", default=_KEYWORDS_OF_TRAIN.get)


class Message(NamedTuple):
    """`severity` is "info", "note" or "warning"."""

    severity: str
    code: str
    text: str


class keywords:  # noqa: N801
    """Within this, messages and errors name options by the caller's own keywords."""

    def __init__(self, keyword_of: KeywordOf) -> None:
        self._keyword_of = keyword_of

    def __enter__(self) -> None:
        self._token = _keyword_of.set(self._keyword_of)

    def __exit__(self, *_: object) -> None:
        _keyword_of.reset(self._token)


def _literal(value: str) -> str:
    with suppress(ValueError):
        return repr(json.loads(value))
    return json.dumps(value, ensure_ascii=False)


def _spell(name: str, value: str, is_key: bool) -> str:
    keyword = _keyword_of.get()(name)
    if keyword is None and is_key:
        return f'overrides={{"{name}": {_literal(value)}}}' if value else name
    if value:
        return f"{keyword or name}={_literal(value)}"
    return keyword or f"{name}="


_core.set_spelling(_spell, Message)


def warn(text: str | Warning, category: type[Warning] = UserWarning) -> None:
    """The warning names the line that called this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and Path(frame.f_code.co_filename).is_relative_to(Path(__file__).parent):
        frame, level = frame.f_back, level + 1
    warnings.warn(text, category, stacklevel=level)


def report(message: Message) -> None:
    """Warns of what the user should not miss, and logs the rest."""
    if message.severity == "info":
        _LOGGER.info("%s", message.text, extra={"code": message.code})
    else:
        warning = UserWarning(message.text)
        vars(warning)["code"] = message.code
        warn(warning)
