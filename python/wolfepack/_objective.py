"""Calls a user's function for the library."""

import ctypes
import sys
import threading
import traceback
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core

Array = NDArray[Any]
_DOUBLE = np.dtype(np.float64)
_SEQUENCES = (tuple, list)


def _refuse_masked(values: Any, what: str) -> None:
    if np.ma.is_masked(values):
        raise ValueError(f"{what} has masked values; leave those out, or fill them in")


def _checked(values: Any, size: int, dtype: np.dtype[Any], what: str, wanted: str) -> Array:
    """`size` real numbers, as the library reads them. `what` and `wanted` are for the messages."""
    if type(values) is np.ndarray and values.dtype is dtype and values.size == size:
        return values.ravel()
    array = np.asarray(values)
    if array is not values:
        _refuse_masked(values, what)
    if array.size != size:
        raise ValueError(f"{what} has {array.size} values, but {wanted.format(size)}")
    if array.dtype.kind == "c":
        raise TypeError(f"{what} must be real; give the real and imaginary parts apart")
    if values is None:
        raise TypeError(f"{what} is None")
    return np.ascontiguousarray(array, dtype).ravel()


def _number(loss: Any) -> float:
    if isinstance(loss, float):
        return float(loss)
    _refuse_masked(loss, "the loss")
    array = np.asarray(loss)
    if array.size != 1:
        raise ValueError(f"the loss must be one number, but fun gave {array.size}")
    return float(array.item())


def are_finite(values: Array) -> bool:
    """Quicker than all() for a few values."""
    return bool(np.count_nonzero(np.isfinite(values)) == values.size)


def is_pair(answer: object) -> bool:
    return isinstance(answer, _SEQUENCES) and len(answer) == 2


class Objective:
    """Keeps the function's first exception, since the library carries only text.

    `jac` is a function, or None if any derivatives come from `fun` itself.
    """

    def __init__(
        self,
        fun: Callable[..., Any],
        jac: Callable[..., Any] | None,
        args: tuple[Any, ...],
        *,
        has_rows: bool,
    ) -> None:
        if not callable(fun):
            raise TypeError("fun must be a function")
        self.fun, self.jac, self.args, self.has_rows = fun, jac, args, has_rows
        self.raised: BaseException | None = None
        self.report: Callable[[BaseException, str], None] | None = None
        self._is_plain = not (jac or args or has_rows)
        self._first: tuple[bytes, Any] | None = None

    def look_at(self, x: Array) -> Any:
        """The answer for the first row, which shows its form. The run may use it again."""
        answer = self.fun(x.copy(), *self._arguments(0, 1))
        if not self.has_rows:
            self._first = x.tobytes(), answer
        return answer

    def was_interrupted(self) -> bool:
        return self.raised is not None and not isinstance(self.raised, Exception)

    def stop_calls(self) -> bool:
        """Returns whether the run has left calls behind on other threads of this process.

        Each gets SystemExit as soon as it is back in Python, so that an endless loop ends.
        """
        entries, found = (Objective.sum.__code__, Objective.residuals.__code__), False
        for thread, top in sys._current_frames().items():
            if thread != threading.get_ident() and any(
                frame.f_code in entries and frame.f_locals.get("self") is self
                for frame, _ in traceback.walk_stack(top)
            ):
                found = True
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(thread), ctypes.py_object(SystemExit)
                )
        return found

    # The library calls these two, and copies their arrays. They return the text of an exception, or
    # None if this host is out of memory. A cheap function notices every call that they make.

    def sum(
        self, x: Array, start: int, stop: int, slopes: int
    ) -> tuple[float] | tuple[float, Array] | str | None:
        """The loss, and its gradient unless that is to have no `slopes`."""
        try:
            loss = self._answer(x, start, stop)
            if not slopes:
                return (_number(loss[0] if is_pair(loss) else loss),)
            if self.jac:
                gradient = self.jac(x, *self._arguments(start, stop))
            elif is_pair(loss):
                loss, gradient = loss
            else:
                raise TypeError("fun must return the loss and its gradient when jac is True")
            gradient = _checked(gradient, slopes, x.dtype, "the gradient", "x has {}")
            return _number(loss), gradient
        except BaseException as error:
            return self._keep(error)

    def residuals(
        self, x: Array, start: int, stop: int, count: int, with_jacobian: bool
    ) -> tuple[Array, ...] | str | None:
        try:
            is_direct = self._is_plain and not self._first
            answer = self.fun(x) if is_direct else self._answer(x, start, stop)
            values = _checked(answer, count, _DOUBLE, "fun's result", "{} are due")
            if not with_jacobian:
                return (values,)
            if not are_finite(values):
                # The step has failed, and `jac` might raise here.
                return values, np.full(count * x.size, np.nan)
            # `jac` may write where `fun` did.
            return values.copy(), self._jacobian(x, start, stop, count)
        except BaseException as error:
            return self._keep(error)

    def _arguments(self, start: int, stop: int) -> tuple[Any, ...]:
        return (start, stop, *self.args) if self.has_rows else self.args

    def _answer(self, x: Array, start: int, stop: int) -> Any:
        if first := self._first:
            self._first = None
            if first[0] == x.tobytes():
                return first[1]
        if self.jac:
            x = x.copy()
        if self.has_rows:
            return self.fun(x, start, stop, *self.args)
        return self.fun(x, *self.args) if self.args else self.fun(x)

    def _jacobian(self, x: Array, start: int, stop: int, count: int) -> Array:
        if not self.jac:
            raise TypeError("the run has a Jacobian, so this node needs jac too")
        given = self.jac(x, *self._arguments(start, stop))
        if hasattr(given, "matmat"):
            given = given.matmat(np.eye(given.shape[1]))
        elif hasattr(given, "toarray"):
            given = given.toarray()
        matrix = np.asarray(given)
        is_vector = matrix.ndim < 2 and 1 in (count, x.size)
        if matrix.size != count * x.size or not (is_vector or matrix.shape[-1] == x.size):
            raise ValueError(f"the Jacobian's shape is {matrix.shape}, not {(count, x.size)}")
        return _checked(given, count * x.size, _DOUBLE, "the Jacobian", "{} are due")

    def _keep(self, error: BaseException) -> str | None:
        # PyTorch's own kind is a RuntimeError.
        lacks_memory = isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError"
        if isinstance(error, Exception) and not lacks_memory and _core.is_probing():
            return ""
        is_first, self.raised = self.raised is None, self.raised or error
        if lacks_memory:
            return None
        text = traceback.format_exc().encode(errors="replace").decode()
        if is_first and self.report:
            self.report(error, text)
        return text
