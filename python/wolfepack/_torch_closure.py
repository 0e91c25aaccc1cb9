"""The closure of a PyTorch optimiser, as a function of one vector."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from ._objective import Array
from ._tensors import flatten, still_hold, unflatten

# A tensor's place in the list, and 1 if it is clamped from above or -1 if from below.
Side = tuple[int, int]


class ClampError(Exception):
    """The closure has changed the tensors from the point that it was given."""

    def __init__(self, x: Array) -> None:
        self.x = x


class _RandomState:
    """That of PyTorch's generators, on the CPU and on the GPUs that some tensors are on."""

    def __init__(self, tensors: list[Any]) -> None:
        self._on_cpu = torch.get_rng_state()
        self._on_gpus = {t.device: torch.cuda.get_rng_state(t.device) for t in tensors if t.is_cuda}

    def restore(self) -> None:
        torch.set_rng_state(self._on_cpu)
        for device, state in self._on_gpus.items():
            torch.cuda.set_rng_state(state, device)


class Closure:
    """For one step. `sign` is -1 if the loss is to be maximised.

    A closure that clamps its tensors would lead a line search astray, so its clamps become bounds.
    """

    def __init__(
        self, closure: Callable[[], Any], tensors: list[Any], reset: Callable[[], None], sign: int
    ) -> None:
        self._closure, self._tensors, self._reset, self._sign = closure, tensors, reset, sign
        self._random_state = _RandomState(tensors)
        self._bounds: dict[int, Array] = {}
        self.calls = 0
        self.first_loss: Any = None
        self.last: tuple[Array, Array] | None = None

    def __call__(self, x: Array) -> tuple[float, Array]:
        parts = unflatten(x, self._tensors)
        loss = self._run()
        if not still_hold(self._tensors, parts):
            raise ClampError(x)
        if loss is None or all(tensor.grad is None for tensor in self._tensors):
            raise ValueError("the closure must call backward() on the loss, and return it")
        self.calls += 1
        if self.first_loss is None:
            self.first_loss = loss
        slopes = flatten(torch.zeros_like(t) if t.grad is None else t.grad for t in self._tensors)
        slopes = slopes if self._sign > 0 else -slopes
        self.last = x, slopes
        return self._sign * torch.as_tensor(loss, dtype=torch.float64).item(), slopes

    def bounds(self) -> dict[str, list[float]]:
        names = {-1: "lower", 1: "upper"}
        return {names[side]: bound.tolist() for side, bound in self._bounds.items()}

    def clamped(self, x: Array) -> Array:
        if not self._bounds:
            return x
        return np.asarray(np.clip(x, self._bounds.get(-1), self._bounds.get(1)), x.dtype)

    def measure_clamps(self, x: Array, sides: set[Side]) -> None:
        """Moves those tensors far out, and takes as bounds where the closure puts them back."""
        places = self._places()
        for side in sorted({side for _, side in sides}):
            is_moved = np.isin(places, [place for place, its in sides if its == side])
            unflatten(np.where(is_moved, x + side * 1e3 * (1 + np.abs(x).max()), x), self._tensors)
            given = flatten(self._tensors)
            self._run()
            left = flatten(self._tensors)
            known = self._bounds.get(side, side * np.inf)
            self._bounds[side] = np.where(side * left < side * given, left, known)

    def learn_clamps(self, x: Array) -> set[Side]:
        """It is called once the closure has changed the tensors from `x`."""
        left = flatten(self._tensors)
        unflatten(x, self._tensors)
        given = flatten(self._tensors)
        sides, is_new = set(), True
        for side in (-1, 1):
            was_clamped = side * left < side * given
            sides |= {(int(place), side) for place in np.unique(self._places()[was_clamped])}
            if side in self._bounds:
                is_new = is_new and bool(np.isinf(self._bounds[side][was_clamped]).all())
        self.measure_clamps(x, sides)
        if not (sides and is_new and np.array_equal(self.clamped(given), left)):
            raise ValueError(
                "the closure changes the tensors that are being optimised, and not just by "
                "clamping them to fixed bounds; change them between steps instead"
            ) from None
        return sides

    def _places(self) -> Array:
        """For each number of the vector, the place of its tensor."""
        sizes = [tensor.numel() * (2 if tensor.is_complex() else 1) for tensor in self._tensors]
        return np.repeat(np.arange(len(sizes)), sizes)

    def _run(self) -> Any:
        self._random_state.restore()
        self._reset()
        with torch.enable_grad():
            return self._closure()
