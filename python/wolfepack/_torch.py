"""A PyTorch module as an objective."""

import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch.nn.modules.batchnorm import _BatchNorm

from ._messages import warn
from ._objective import Array
from ._tensors import flatten, still_hold, unflatten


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


def _are_equal(a: Any, b: Any) -> bool:
    a, b = a.to_dense(), b.to_dense()
    return bool(a.shape == b.shape and ((a == b) | (a.isnan() & b.isnan())).all())


def _drops(part: torch.nn.Module) -> bool:
    """Recurrent and attention layers have a rate of their own, and no module for it."""
    is_dropout = "dropout" in type(part).__name__.lower()
    names = ("p",) if is_dropout else ("dropout", "drop_prob")
    rates = [getattr(part, name, 0) for name in names]
    is_idle = isinstance(part, torch.nn.RNNBase) and part.num_layers == 1
    return (
        part.training and not is_idle and any(isinstance(p, int | float) and p > 0 for p in rates)
    )


def _check_modes(module: torch.nn.Module) -> None:
    for name, part in module.named_modules():
        which = f"{type(part).__name__} {name!r}" if name else type(part).__name__
        if _drops(part):
            raise ValueError(
                f"TorchObjective cannot train a module whose dropout is on, as in its {which}; "
                "call eval(), or set the rate to 0"
            )
        if isinstance(part, _BatchNorm) and (part.training or part.running_mean is None):
            raise ValueError(
                f"TorchObjective cannot train a module with batch norm that measures its batches, "
                f"as its {which} does: each call sees only some rows, and buffers are neither "
                "shared nor saved; call eval() to freeze running statistics, or use a layer norm"
            )


class _Watch(torch.overrides.TorchFunctionMode):
    """Notes what a loss differentiates by, which is not to be trained, and refuses dropout."""

    def __init__(self) -> None:
        super().__init__()
        self.inputs: list[Any] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is torch.autograd.grad:
            self.inputs += args[1]
        if "dropout" in getattr(func, "__name__", ""):
            given = dict(zip(("input", "p", "train"), args, strict=False)) | kwargs
            rate = given.get("p", 0) if given.get("training", given.get("train")) else 0
        else:
            is_attention = func is torch.nn.functional.scaled_dot_product_attention
            rate = kwargs.get("dropout_p", args[4] if len(args) > 4 else 0) if is_attention else 0
        if rate > 0:
            raise ValueError("TorchObjective cannot train a loss that applies dropout; turn it off")
        return func(*args, **kwargs)


class TorchObjective:
    """For `minimize(objective, objective.x0, rows=N)`, over the parameters that require a gradient.

    `loss(start, stop)` returns the sum, not the mean, of those rows' losses, as a scalar tensor.
    `parameters` are further tensors to train, which are not in the module. It refuses a loss that
    is no such sum, dropout that is on, and buffers that change, as batch norm's do in training.
    """

    # What it has found out about the loss, and with the module's parts in which modes.
    _parts: Sequence[Any] = ()
    _checked_modes: Sequence[bool] = ()
    _is_random = _adds_up = False

    def __init__(
        self,
        module: torch.nn.Module,
        loss: Callable[..., torch.Tensor],
        parameters: Iterable[torch.Tensor] = (),
    ) -> None:
        _check_modes(module)
        further = [parameters] if isinstance(parameters, torch.Tensor) else list(parameters)
        if not all(tensor.requires_grad and tensor.is_leaf for tensor in further):
            raise ValueError("each of parameters must be a leaf tensor that requires a gradient")
        every = {id(tensor): tensor for tensor in (*module.parameters(), *further)}
        self._parameters = [tensor for tensor in every.values() if tensor.requires_grad]
        if not self._parameters:
            raise ValueError("neither module nor parameters has a tensor that requires a gradient")
        self._module, self._parts, self._loss = module, list(module.modules()), loss

    @property
    def x0(self) -> Array:
        """The module's parameters as they are now, and then the further ones."""
        return flatten(self._parameters)

    def load(self, x: Array) -> None:
        """Puts `x` into the module. Call it with the result, which may not be the last trial."""
        unflatten(x, self._parameters)

    def __call__(self, x: Array, *arguments: Any) -> tuple[float, Array]:
        has_rows = len(arguments) >= 2 and all(isinstance(row, int) for row in arguments[:2])
        with torch.enable_grad():
            if (modes := tuple(part.training for part in self._parts)) != self._checked_modes:
                self._check(x, arguments)
                if has_rows:
                    self._check_empty_sum(*arguments)
                self._checked_modes, self._adds_up = modes, self._is_random
            self.load(x)
            if has_rows and not self._adds_up:
                self._check_sum(*arguments)
            if has_rows and self._is_random:
                loss = self._seeded_loss(x, arguments)
            else:
                loss = self._loss(*arguments)
        slopes = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        return loss.item(), flatten(slopes)

    def _seeded_loss(self, x: Array, arguments: tuple[Any, ...]) -> torch.Tensor:
        """Forks have one state of the generator, and would all draw the same numbers from it."""
        with torch.random.fork_rng(devices=[]):
            seed = zlib.crc32(repr(arguments[:2]).encode(), zlib.crc32(x.tobytes()))
            torch.default_generator.manual_seed(seed)
            return self._loss(*arguments)

    def _buffers(self) -> dict[str, Any]:
        """Those that belong to the model, and are no mere cache."""
        saved = self._module.state_dict().keys()
        return {name: buffer for name, buffer in self._module.named_buffers() if name in saved}

    def _check(self, x: Array, arguments: tuple[Any, ...]) -> None:
        _check_modes(self._module)
        parts = unflatten(x, self._parameters)
        before = {name: buffer.clone() for name, buffer in self._buffers().items()}
        with torch.random.fork_rng(devices=[]):
            state = torch.get_rng_state()
            with _Watch() as watch:
                loss = self._loss(*arguments)
            self._is_random = not torch.equal(state, torch.get_rng_state())
        after = self._buffers()
        if changed := [name for name in before if not _are_equal(before[name], after[name])]:
            self._module.load_state_dict(before, strict=False)
            raise ValueError(
                f"TorchObjective cannot train a module whose buffer {changed[0]!r} changes, since "
                "buffers are neither shared nor saved; call eval() if that freezes it"
            )
        if not still_hold(self._parameters, parts):
            raise ValueError("the loss changes its parameters; to limit them, give minimize bounds")
        expected = _leaves_under(self._parameters + watch.inputs)
        for key, tensor in _leaves_under([loss]).items():
            if key not in expected:
                warn(
                    f"the loss depends on a tensor of shape {tuple(tensor.shape)} that requires a "
                    "gradient but is not in the module, so it is not trained; name it in "
                    "TorchObjective's parameters"
                )

    def _check_sum(self, start: int, stop: int, *rest: Any) -> None:
        """Rows are cut up as suits the workers, which must change nothing."""
        if stop - start < 2:
            return
        middle = (start + stop) // 2
        whole, left, right = (
            self._loss(*rows, *rest).item()
            for rows in ((start, stop), (start, middle), (middle, stop))
        )
        # This allows for the rounding of half precision. A loss that varies cannot be judged.
        differs = abs(left + right - whole) > 0.02 * (abs(left) + abs(right))
        if differs and self._loss(start, stop, *rest).item() == whole:
            raise ValueError(
                f"loss must be a sum over its rows, but it gives {whole:.6g} for rows {start} to "
                f"{stop}, and {left:.6g} and {right:.6g} for their halves; use reduction='sum', "
                "and add any other term only when start is 0"
            )
        self._adds_up = True

    def _check_empty_sum(self, _start: int, stop: int, *rest: Any) -> None:
        """No rounding hides a term that every call adds, if the call has no rows."""
        extra = 0.0
        # Many modules cannot take an empty batch.
        with suppress(Exception), torch.random.fork_rng(devices=[]):
            extra = self._loss(stop, stop, *rest).item()
        if abs(extra) > 0:
            raise ValueError(
                f"loss must be a sum over its rows, but it gives {extra:.6g} for no rows at all; "
                "add any other term only when start is 0"
            )
