"""PyTorch's tensors as one vector."""

from collections.abc import Iterable
from typing import Any

import torch

from ._objective import Array


def _real(tensor: Any) -> Any:
    return torch.view_as_real(tensor) if tensor.is_complex() else tensor


def flatten(tensors: Iterable[Any]) -> Array:
    """In float64 if any of them is, and otherwise in float32."""
    parts = [
        _real(tensor.detach().to_dense().resolve_conj()).reshape(-1).cpu() for tensor in tensors
    ]
    is_wide = any(part.dtype == torch.float64 for part in parts)
    vector: Array = torch.cat(
        [part.double() if is_wide else part.float() for part in parts]
    ).numpy()
    return vector


def unflatten(vector: Array, tensors: Iterable[Any]) -> None:
    with torch.no_grad():
        targets = [_real(tensor) for tensor in tensors]
        parts = torch.as_tensor(vector).split([target.numel() for target in targets])
        for target, part in zip(targets, parts, strict=True):
            target.copy_(part.view(target.shape))
