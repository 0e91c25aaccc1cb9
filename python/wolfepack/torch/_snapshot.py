"""An optimiser's and a scheduler's state as JSON and raw arrays, with no pickle."""

from collections import Counter, OrderedDict
from typing import Any

import numpy as np
import torch

from .._core import InputError
from ._layout import Bytes, Slot, bytes_of, row_major

_SEQUENCES = {kind.__name__: kind for kind in (list, tuple, set, torch.Size)}
_MAPPINGS = {kind.__name__: kind for kind in (dict, Counter, OrderedDict)}


def _dtype(name: str) -> Any:
    found = vars(torch).get(name.removeprefix("torch."))
    if not isinstance(found, torch.dtype):
        raise InputError(f"the checkpoint holds values of {name}, which this PyTorch lacks")
    return found


def _encode_tensor(tensor: Any, arrays: list[Bytes], place: str) -> list[Any]:
    if tensor.is_sparse:
        # Coalescing it would change the order in which its values are added.
        parts = tensor._indices(), tensor._values(), tensor.shape, tensor.is_coalesced()
        return ["sparse", encode(parts, arrays, place)]
    # Its order in memory is kept, since that decides how a sum over it is rounded.
    axes = sorted(range(tensor.dim()), key=tensor.stride, reverse=True)
    arrays.append(bytes_of(tensor.permute(axes)))
    shape = [tensor.shape[axis] for axis in axes]
    return ["tensor", len(arrays) - 1, str(tensor.dtype), shape, axes, tensor.device.type]


def encode(value: Any, arrays: list[Bytes], place: str) -> Any:
    """Anything but a number or text becomes a list that begins with its kind."""
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        return ["numpy", value.dtype.str, value.tolist(), isinstance(value, np.generic)]
    if isinstance(value, bool | int | float | str | None):
        return value
    if torch.is_tensor(value):
        return _encode_tensor(value, arrays, place)
    if isinstance(value, torch.dtype):
        return ["dtype", str(value)]
    if isinstance(value, dict):
        kind = type(value).__name__ if type(value) in _MAPPINGS.values() else "dict"
        pairs = [
            [encode(key, arrays, place), encode(item, arrays, f"{place}[{key!r}]")]
            for key, item in value.items()
        ]
        return [kind, pairs]
    if type(value) in _SEQUENCES.values():
        items = [encode(item, arrays, f"{place}[{i}]") for i, item in enumerate(value)]
        return [type(value).__name__, items]
    if callable(value) or isinstance(value, range | torch.device):
        return ["fixed"]
    raise InputError(
        f"{place} is a {type(value).__name__}, but a checkpoint holds only tensors, numbers, text "
        "and containers of them"
    )


def _part_of(fresh: Any, key: Any) -> Any:
    try:
        return fresh[key]
    except (LookupError, TypeError):
        return None


def decode(saved: Any, arrays: list[Bytes], fresh: Any, gpu: Any) -> Any:
    """`fresh` is the same state of a new object, which supplies the functions in it."""
    if not isinstance(saved, list):
        return saved
    match saved:
        case ["fixed"]:
            return fresh
        case ["dtype", name]:
            return _dtype(name)
        case ["numpy", dtype, values, is_scalar]:
            return np.array(values, dtype)[()] if is_scalar else np.array(values, dtype)
        case ["tensor", number, dtype, shape, axes, device]:
            values = Slot(0, _dtype(dtype), tuple(shape), row_major(shape)).view(arrays[number])
            values = values.permute(np.argsort(axes).tolist())
            return values if device == "cpu" else values.to(gpu)
        case ["sparse", parts]:
            *arguments, is_coalesced = decode(parts, arrays, None, gpu)
            return torch.sparse_coo_tensor(
                *arguments, is_coalesced=is_coalesced, check_invariants=True
            )
        case [kind, pairs] if kind in _MAPPINGS:
            keyed = ((decode(key, arrays, None, gpu), item) for key, item in pairs)
            return _MAPPINGS[kind](
                {key: decode(item, arrays, _part_of(fresh, key), gpu) for key, item in keyed}
            )
        case [kind, items] if kind in _SEQUENCES:
            return _SEQUENCES[kind](
                [decode(item, arrays, _part_of(fresh, i), gpu) for i, item in enumerate(items)]
            )
    raise InputError(f"the checkpoint is from a newer wolfepack; this one lacks {saved[0]!r}")
