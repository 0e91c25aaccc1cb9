"""Our quasi-Newton methods as an optimiser of PyTorch's."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import torch

from . import _core
from ._launch import Launch
from ._messages import warn
from ._objective import Array, Objective
from ._options import check_choice
from ._tensors import flatten, unflatten
from ._torch_closure import ClampError, Closure, Side

_METHODS = ("lbfgs", "bfgs", "ssbroyden")
# The groups are minimised together, so they must agree on these.
_SHARED = ("method", "max_iter", "max_eval", "history_size", "tolerance_grad", "tolerance_change")
# Options of PyTorch's other optimisers, which would change the minimum or the method.
_FOREIGN = ("weight_decay", "momentum", "betas")


def _check_group(group: dict[str, Any], first: dict[str, Any]) -> None:
    if not float(group["lr"]) >= 0:
        raise ValueError(f"lr must be 0 or more, not {group['lr']}")
    check_choice("method", group["method"], _METHODS)
    check_choice("line_search_fn", group.get("line_search_fn"), (None, "strong_wolfe"))
    for name in ("max_iter", "max_eval", "history_size"):
        if group[name] is not None and group[name] < 1:
            raise ValueError(f"{name} must be 1 or more")
    for name in (*_SHARED, "maximize"):
        if group.get(name) != first.get(name):
            raise ValueError(f"the groups are minimised together, so they must have one {name}")
    for name in _FOREIGN:
        if group.get(name):
            raise ValueError(f"TorchOptimizer takes no {name}")


class _Step:
    """The limits and tolerances of one step, and the best point that it has reached."""

    def __init__(self, group: dict[str, Any], closure: Closure, start: Array) -> None:
        self.group, self.closure, self.x = group, closure, start
        self.loss = float("nan")
        self.iterations = 0
        self.stop: tuple[str, str] | None = None

    def is_level(self) -> bool:
        tolerance, last = self.group.get("tolerance_grad"), self.closure.last
        if tolerance is None or last is None or not np.array_equal(last[0], self.x):
            return False
        if np.abs(last[1]).max() <= tolerance:
            self.stop = "gradient_tolerance", f"no slope is above tolerance_grad, {tolerance:g}"
        return self.stop is not None

    def stops_at(self, record: dict[str, Any], x: Array) -> bool:
        """Applies the limits between iterations, or a step could end before it has moved."""
        earlier, gain = self.x, abs(self.loss - record["objective"])
        self.x, self.loss = x, record["objective"]
        self.iterations += 1
        least, most = self.group.get("tolerance_change"), self.group["max_eval"]
        most = most or self.group["max_iter"] * 5 // 4
        if self.is_level():
            return True
        if least is not None and (gain < least or np.abs(x - earlier).max() <= least):
            self.stop = "objective_tolerance", f"the change is within tolerance_change, {least:g}"
        elif self.closure.calls >= most and self.iterations < self.group["max_iter"]:
            self.stop = (
                "max_evaluations",
                f"the limit of {most} evaluations came before convergence",
            )
        return self.stop is not None


class TorchOptimizer(torch.optim.Optimizer):
    """Takes the place of `torch.optim.LBFGS`, and keeps its curvature from one step to the next.

    After a step, `stop_reason`, `success`, `message` and `loss` say how it ended. There is always a
    line search, so `lr` matters only if it is 0, which holds a group's tensors still. The two
    tolerances are off unless given, since its own stop rules are relative.
    """

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float | None = None,
        tolerance_change: float | None = None,
        history_size: int = 100,
        line_search_fn: str | None = None,
        *,
        maximize: bool = False,
        method: str = "lbfgs",
    ) -> None:
        settings = {
            "lr": lr,
            "max_iter": max_iter,
            "max_eval": max_eval,
            "tolerance_grad": tolerance_grad,
            "tolerance_change": tolerance_change,
            "history_size": history_size,
            "line_search_fn": line_search_fn,
            "maximize": maximize,
            "method": method.lower(),
        }
        super().__init__(params, settings)
        self._check_groups()
        self._forget()

    def _check_groups(self) -> None:
        for group in self.param_groups:
            _check_group(group, self.param_groups[0])

    def _forget(self) -> None:
        self.stop_reason: str | None = None
        self.success = False
        self.message = "it has taken no step"
        self.loss: float | None = None
        self._curvature: _core.Continuation | None = None
        self._clamped: set[Side] = set()

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Takes up to `max_iter` iterations. Returns the closure's first loss, as PyTorch's does.

        Each call of the closure gets the same random numbers from PyTorch, so points that it draws
        stay fixed within a step. It may clamp the tensors, but not change them in other ways.
        """
        if closure is None:
            raise TypeError("step needs a closure that computes the loss and its gradient")
        self._check_groups()
        moving = [group for group in self.param_groups if group["lr"] > 0]
        tensors = [p for group in moving for p in group["params"] if p.requires_grad]
        if not tensors:
            with torch.enable_grad():
                loss = closure()
            self.stop_reason, self.success, self.loss = None, False, torch.as_tensor(loss).item()
            self.message = "no tensor both requires a gradient and has an lr above 0"
            return loss
        group, start = self.param_groups[0], flatten(tensors)
        sign = -1 if group.get("maximize") else 1
        state = self.state[next(p for each in self.param_groups for p in each["params"])]
        if state.get("layout") != (layout := (start.size, start.itemsize)):
            self._curvature, self._clamped = None, set()
        state["layout"] = layout
        step = _Step(group, Closure(closure, tensors, self.zero_grad, sign), start)
        try:
            self._take(step)
        finally:
            unflatten(step.x, tensors)  # Not the last trial, even after an exception.
        self.loss = sign * step.loss
        state["n_iter"] = state.get("n_iter", 0) + step.iterations
        state["func_evals"] = state.get("func_evals", 0) + step.closure.calls
        return step.closure.first_loss

    def _take(self, step: _Step) -> None:
        if self._clamped:
            step.closure.measure_clamps(step.x, self._clamped)
        while True:
            try:
                return self._minimize(step)
            except ClampError as clamp:
                self._clamped |= step.closure.learn_clamps(clamp.x)

    def _minimize(self, step: _Step) -> None:
        group, step.x = step.group, step.closure.clamped(step.x)
        objective = Objective(step.closure, None, (), has_rows=False)
        step.loss = objective.look_at(step.x)[0]
        if not step.is_level():
            options = step.closure.bounds() | {"has_derivatives": True, "callback": step.stops_at}
            options |= {"continuation": self._curvature, "continues_point": False}
            left = max(int(group["max_iter"]) - step.iterations, 1)
            keys = {"optimizer": group["method"], "max_iterations": left}
            if group["method"] == "lbfgs":
                keys["history"] = min(group["history_size"], 1000)
            found = Launch(objective, None, options, keys).run(
                partial(_core.minimize, objective, step.x), step.x.size
            )
            self._curvature, self.success = found["continuation"], found["success"]
            self.stop_reason, self.message = found["stop_reason"], found["message"]
            if self._curvature is None:
                warn(f"the step ended with {self.stop_reason}: {self.message}")
        if step.stop:
            self.stop_reason, self.message = step.stop
            self.success = self.stop_reason != "max_evaluations"

    # The curvature goes apart from `state`, whose tensors PyTorch would cast to floats.

    def _saved_curvature(self) -> Any:
        if self._curvature is None:
            return None
        return torch.frombuffer(bytearray(self._curvature.save()), dtype=torch.uint8)

    def _load_curvature(self, saved: Any) -> None:
        self._forget()
        if saved is not None:
            self._curvature = _core.Continuation.load(saved.cpu().numpy().tobytes())

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "curvature": self._saved_curvature()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if "curvature" not in state_dict:
            raise ValueError("this is the state of another kind of optimiser")
        super().load_state_dict(state_dict)
        self._load_curvature(state_dict["curvature"])

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "curvature": self._saved_curvature()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._load_curvature(state.pop("curvature", None))
        super().__setstate__(state)
