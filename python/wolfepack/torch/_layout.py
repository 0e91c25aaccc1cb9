"""Where a module's tensors lie in the flat vectors that the library carries."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from .._core import InputError

Bytes = NDArray[np.uint8]
# Libraries of linear algebra may round otherwise at another alignment.
ALIGNMENT = 64
_AVERAGED = {torch.float16, torch.bfloat16, torch.float32, torch.float64}
_AVERAGED |= {torch.complex64, torch.complex128}


def aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def bytes_of(tensor: Any) -> Bytes:
    """Its values in order. They are not copied if they lie so on the host."""
    plain = tensor.detach().cpu().resolve_conj().resolve_neg()
    if not plain.numel():
        return np.empty(0, np.uint8)
    flat = plain.contiguous().as_strided([plain.numel()], [1])
    return np.asarray(flat.view(torch.uint8).numpy())


def reals_of(tensor: Any) -> Any:
    return torch.view_as_real(tensor) if tensor.is_complex() else tensor


@dataclass(frozen=True)
class Slot:
    offset: int
    dtype: Any
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def end(self) -> int:
        return self.offset + prod(self.shape) * int(self.dtype.itemsize)

    def view(self, flat: Bytes) -> Any:
        if self.end == self.offset:
            return torch.empty(self.shape, dtype=self.dtype)
        values = torch.from_numpy(flat[self.offset : self.end]).view(self.dtype)
        return values.as_strided(self.shape, self.strides)


def row_major(shape: Iterable[int]) -> tuple[int, ...]:
    sizes = tuple(shape)
    return tuple(prod(sizes[axis + 1 :]) for axis in range(len(sizes)))


class _Vector:
    def __init__(self) -> None:
        self.size = 0

    def add(self, tensor: Any, dtype: Any = None) -> Slot:
        """A tensor keeps its order in memory, such as channels_last."""
        axes = sorted(range(tensor.dim()), key=tensor.stride, reverse=True)
        strides = tensor.stride() if tensor.permute(axes).is_contiguous() else None
        shape = tuple(tensor.shape)
        slot = Slot(self.size, dtype or tensor.dtype, shape, strides or row_major(shape))
        self.size = aligned(slot.end)
        return slot


@dataclass(frozen=True)
class Frozen:
    name: str
    tensor: Any
    slot: Slot


@dataclass(frozen=True)
class Trained(Frozen):
    gradient: Slot
    # The places among the changes that mark the rows of a sparse gradient.
    places: range


@dataclass(frozen=True)
class Buffer:
    name: str
    # A module may replace its buffer, so it is looked up each time.
    owner: Any
    key: str
    slot: Slot
    is_saved: bool
    # One for each real number if it is averaged, and otherwise one for each byte.
    places: range

    @property
    def tensor(self) -> Any:
        return getattr(self.owner, self.key)

    @property
    def is_averaged(self) -> bool:
        return self.slot.dtype in _AVERAGED

    def fits(self) -> bool:
        now = self.tensor
        return now is not None and (now.shape, now.dtype) == (self.slot.shape, self.slot.dtype)


def is_plain(tensor: Any) -> bool:
    return (
        type(tensor) in (torch.Tensor, torch.nn.Parameter)
        and tensor.layout == torch.strided
        and not (tensor.is_quantized or tensor.is_nested or tensor.is_meta)
    )


def _check(name: str, tensor: Any) -> None:
    if torch.nn.parameter.is_lazy(tensor):
        raise InputError(f"{name} has no shape yet; run one batch through the model first")
    if tensor.is_meta:
        raise InputError(f"{name} is on the meta device, and has no values")
    if not (isinstance(tensor, torch.nn.Parameter) and tensor.requires_grad):
        return
    if not is_plain(tensor) or tensor.dtype not in _AVERAGED:
        raise InputError(
            f"{name} is a {type(tensor).__name__} of {tensor.dtype} in {tensor.layout}, but only "
            "plain, dense parameters of 16 bits or more can be trained"
        )
    if getattr(tensor, "_post_accumulate_grad_hooks", None):
        raise InputError(
            f"{name} has a hook for its accumulated gradient, which no worker ever sees whole; "
            "use the optimizer's register_step_pre_hook"
        )


class Layout:
    """The state holds the trained parameters and the buffers.

    The first places among the changes count, for each trained parameter, the batches that gave it a
    dense gradient, and those that gave it any.
    """

    def __init__(self, model: Any) -> None:
        for name, tensor in (*model.named_parameters(), *model.named_buffers()):
            _check(name, tensor)
        trained = [(name, p) for name, p in model.named_parameters() if p.requires_grad]
        if not trained:
            raise InputError("the model has no parameter that requires a gradient")
        self.is_double = any(reals_of(p).dtype == torch.float64 for _, p in trained)
        self.real = torch.float64 if self.is_double else torch.float32
        self._places = len(trained)

        state, gradient, frozen = _Vector(), _Vector(), _Vector()
        self.trained = [
            Trained(
                name,
                p,
                state.add(p),
                gradient.add(p, self.real.to_complex() if p.is_complex() else self.real),
                self._take_places(len(p) if p.dim() else 0),
            )
            for name, p in trained
        ]
        # Other kinds of tensor, such as a sparse one, go to the workers once, with the model.
        self.frozen = [
            Frozen(name, p, frozen.add(p))
            for name, p in model.named_parameters()
            if not p.requires_grad and is_plain(p)
        ]
        self.buffers = [
            self._buffer(model, name, state)
            for name, tensor in model.named_buffers()
            if is_plain(tensor)
        ]
        self.state_bytes, self.gradient_bytes = state.size, gradient.size
        self.frozen_bytes = frozen.size
        if self._places > 2**32:
            raise InputError("the model's buffers may hold no more than 2**32 values")

    def _take_places(self, count: int) -> range:
        self._places += count
        return range(self._places - count, self._places)

    def _buffer(self, model: Any, name: str, state: _Vector) -> Buffer:
        path, _, key = name.rpartition(".")
        owner = model.get_submodule(path)
        tensor = getattr(owner, key)
        count = reals_of(tensor).numel() if tensor.dtype in _AVERAGED else tensor.nbytes
        is_saved = key not in owner._non_persistent_buffers_set
        return Buffer(name, owner, key, state.add(tensor), is_saved, self._take_places(count))
