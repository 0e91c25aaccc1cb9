"""Our quasi-Newton methods as an optimiser of PyTorch's."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch

from . import _core
from ._launch import Launch
from ._messages import warn
from ._objective import Array, Objective
from ._options import check_choice
from ._tensors import flatten, unflatten

_METHODS = ("lbfgs", "bfgs", "ssbroyden")


class TorchOptimizer(torch.optim.Optimizer):
    """Takes the place of `torch.optim.LBFGS`, and keeps its curvature from one step to the next.

    After a step, `stop_reason`, `success`, `message` and `loss` say how it ended. `lr`,
    `tolerance_grad`, `tolerance_change` and `line_search_fn` change nothing: there is always a line
    search, and the stop rules are relative.
    """

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
        *,
        method: str = "lbfgs",
    ) -> None:
        check_choice("method", method.lower(), _METHODS)
        if max_iter < 1 or history_size < 1:
            raise ValueError("max_iter and history_size must be 1 or more")
        settings = {"max_iter": max_iter, "max_eval": max_eval, "history_size": history_size}
        super().__init__(params, settings | {"lr": lr, "method": method.lower()})
        self._forget()

    def _forget(self) -> None:
        self.stop_reason: str | None = None
        self.success = False
        self.message = "it has taken no step"
        self.loss: float | None = None
        self._curvature: _core.Continuation | None = None

    def _tensors(self) -> list[Any]:
        return [p for group in self.param_groups for p in group["params"] if p.requires_grad]

    def step(self, closure: Callable[[], Any]) -> Any:
        """Takes up to `max_iter` iterations. Returns the closure's first loss, as PyTorch's does.

        Each call of the closure gets the same random numbers from PyTorch, so points that it draws
        stay fixed within a step.
        """
        tensors = self._tensors()
        random_state = _RandomState(tensors)
        first_loss: list[Any] = []

        def evaluate(x: Array) -> tuple[float, Array]:
            unflatten(x, tensors)
            random_state.restore()
            self.zero_grad()
            with torch.enable_grad():
                loss = closure()
            if loss is None or all(tensor.grad is None for tensor in tensors):
                raise ValueError("the closure must call backward() on the loss, and return it")
            if not first_loss:
                first_loss.append(loss)
            slopes = (torch.zeros_like(t) if t.grad is None else t.grad for t in tensors)
            return torch.as_tensor(loss, dtype=torch.float64).item(), flatten(slopes)

        self._minimize(evaluate, tensors)
        return first_loss[0]

    def _minimize(
        self, evaluate: Callable[[Array], tuple[float, Array]], tensors: list[Any]
    ) -> None:
        group, start = self.param_groups[0], flatten(tensors)
        most_evaluations = group["max_eval"] or max(group["max_iter"] * 5 // 4, 1)
        best = [start]

        def stops(record: dict[str, Any], x: Array) -> bool:
            """Applies the limit between iterations, or a step could end before it has moved."""
            best[0] = x
            return bool(
                record["evaluations"] >= most_evaluations
                and record["iteration"] < group["max_iter"]
            )

        state = self.state[self.param_groups[0]["params"][0]]
        if state.get("layout") != (layout := (start.size, start.itemsize)):
            self._curvature = None
        state["layout"] = layout
        options = {"has_derivatives": True, "callback": stops, "continues_point": False}
        keys = {"optimizer": group["method"], "max_iterations": int(group["max_iter"])}
        keys |= {"history": min(group["history_size"], 1000)} if group["method"] == "lbfgs" else {}
        objective = Objective(evaluate, None, (), has_rows=False)
        launch = Launch(objective, None, options | {"continuation": self._curvature}, keys)
        try:
            found = launch.run(partial(_core.minimize, objective, start), start.size)
        finally:
            unflatten(best[0], tensors)  # Not the last trial, even after an exception.
        state["n_iter"] = state.get("n_iter", 0) + found["iterations"]
        state["func_evals"] = state.get("func_evals", 0) + found["evaluations"]
        self._curvature = found["continuation"]
        self.success, self.loss = found["success"], found["objective"]
        self.stop_reason, self.message = found["stop_reason"], found["message"]
        if self.stop_reason == "callback":
            self.stop_reason = "max_evaluations"
            self.message = f"the limit of {most_evaluations} evaluations came before convergence"
        if self._curvature is None:
            warn(f"the step ended with {self.stop_reason}: {self.message}")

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


class _RandomState:
    """That of PyTorch's generators, on the CPU and on the GPUs that some tensors are on."""

    def __init__(self, tensors: list[Any]) -> None:
        self._on_cpu = torch.get_rng_state()
        self._on_gpus = {t.device: torch.cuda.get_rng_state(t.device) for t in tensors if t.is_cuda}

    def restore(self) -> None:
        torch.set_rng_state(self._on_cpu)
        for device, state in self._on_gpus.items():
            torch.cuda.set_rng_state(state, device)
