"""Trains a PyTorch module on workers that may fail. docs/torch.md is the manual."""

from ._fit import fit

__all__ = ["fit"]
