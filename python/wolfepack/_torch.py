"""A PyTorch module as an objective."""

from collections.abc import Callable, Iterable
from typing import Any

import torch

from ._messages import warn
from ._objective import Array
from ._tensors import flatten, unflatten


def _leaves_under(tensors: Iterable[Any]) -> dict[int, Any]:
    """The tensors that need a gradient, and that these were computed from, by their ids."""
    leaves = {id(tensor): tensor for tensor in tensors if tensor.is_leaf}
    pending, seen = [tensor.grad_fn for tensor in tensors], {None}
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            pending += [earlier for earlier, _ in node.next_functions]
            if hasattr(node, "variable"):
                leaves[id(node.variable)] = node.variable
    return leaves


class _DerivativeWatch(torch.overrides.TorchFunctionMode):
    """Notes what a loss differentiates by, such as its points, which are not to be trained."""

    def __init__(self) -> None:
        super().__init__()
        self.inputs: list[Any] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.autograd.grad:
            self.inputs += args[1]
        return func(*args, **(kwargs or {}))


class TorchObjective:
    """For `minimize(objective, objective.x0, rows=N)`, over the parameters that require a gradient.

    `loss(start, stop)` returns the sum, not the mean, of those rows' losses, as a scalar tensor.
    `parameters` are further tensors to train, which are not in the module.
    """

    def __init__(
        self,
        module: torch.nn.Module,
        loss: Callable[..., torch.Tensor],
        parameters: Iterable[torch.Tensor] = (),
    ) -> None:
        training = {type(part).__name__ for part in module.modules() if part.training}
        if any("Dropout" in name or "BatchNorm" in name for name in training):
            warn("dropout and batch norm make the loss vary; call eval()")
        further = [parameters] if isinstance(parameters, torch.Tensor) else list(parameters)
        if not all(tensor.requires_grad and tensor.is_leaf for tensor in further):
            raise ValueError("each of parameters must be a leaf tensor that requires a gradient")
        every = {id(tensor): tensor for tensor in (*module.parameters(), *further)}
        self._parameters = [tensor for tensor in every.values() if tensor.requires_grad]
        self._loss = loss
        self._is_checked = False

    @property
    def x0(self) -> Array:
        """The module's parameters as they are now, and then the further ones."""
        return flatten(self._parameters)

    def load(self, x: Array) -> None:
        """Puts `x` into the module. Call it with the result, which may not be the last trial."""
        unflatten(x, self._parameters)

    def __call__(self, x: Array, *rows: int) -> tuple[float, Array]:
        self.load(x)
        with torch.enable_grad():
            loss = self._loss(*rows) if self._is_checked else self._checked_loss(rows)
        slopes = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        return loss.item(), flatten(slopes)

    def _checked_loss(self, rows: tuple[int, ...]) -> torch.Tensor:
        self._is_checked = True
        with _DerivativeWatch() as watch:
            loss = self._loss(*rows)
        expected = _leaves_under(self._parameters + watch.inputs)
        for key, tensor in _leaves_under([loss]).items():
            if key not in expected:
                warn(
                    f"the loss depends on a tensor of shape {tuple(tensor.shape)} that requires a "
                    "gradient but is not in the module, so it is not trained; name it in "
                    "TorchObjective's parameters"
                )
        return loss
