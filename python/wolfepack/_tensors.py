"""PyTorch's tensors as one vector."""

from collections.abc import Iterable
from typing import Any

import torch

from ._objective import Array


def _real(tensor: Any) -> Any:
    return torch.view_as_real(tensor) if tensor.is_complex() else tensor


def _row(tensor: Any) -> Any:
    if tensor.layout != torch.strided or tensor.is_complex():
        tensor = _real(tensor.to_dense().resolve_conj())
    return tensor.reshape(-1).cpu()


def flatten(tensors: Iterable[Any]) -> Array:
    """In float64 if any of them is, and otherwise in float32."""
    with torch.no_grad():
        joined = torch.cat([_row(tensor) for tensor in tensors])
        vector: Array = (joined if joined.dtype == torch.float64 else joined.float()).numpy()
    return vector


def unflatten(vector: Array, tensors: Iterable[Any]) -> list[Any]:
    """Returns the part of the vector that each tensor was given."""
    with torch.no_grad():
        targets = [_real(tensor) for tensor in tensors]
        flat = torch.split(torch.as_tensor(vector), [target.numel() for target in targets])
        parts = [part.view(target.shape) for target, part in zip(targets, flat, strict=True)]
        for target, part in zip(targets, parts, strict=True):
            target.copy_(part)
    return parts


def still_hold(tensors: Iterable[Any], parts: list[Any]) -> bool:
    """Whether the tensors are as unflatten() left them. A change through `.data` has no version."""
    pairs = zip(map(_real, tensors), parts, strict=True)
    return all(torch.equal(target, part.to(target)) for target, part in pairs)
