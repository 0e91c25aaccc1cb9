"""Sets and restores the sources of random numbers."""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch


def _halves(seed: int) -> list[int]:
    return [seed & 0xFFFFFFFF, seed >> 32]


def seed_all(seed: int, generators: Sequence[Any] = ()) -> None:
    """Seeds PyTorch, NumPy and `random`, and gives each of the generators a stream of its own."""
    # torch.manual_seed is slow, since it queues a call for every kind of device.
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed_all(seed)
    np.random.seed(_halves(seed))
    # With one seed, it would draw the same numbers as NumPy.
    random.seed(seed ^ 1)
    if not generators:
        return
    seeds = np.random.SeedSequence(seed).generate_state(len(generators), np.uint64).tolist()
    for generator, own in zip(generators, seeds, strict=True):
        if isinstance(generator, np.random.Generator):
            kind: Any = type(generator.bit_generator)
            generator.bit_generator.state = kind(own).state
        elif isinstance(generator, np.random.RandomState):
            generator.seed(_halves(own))
        elif isinstance(generator, random.Random):
            generator.seed(own)
        else:
            generator.manual_seed(own)


@contextmanager
def random_state_kept() -> Iterator[None]:
    of_numpy, of_python = np.random.get_state(legacy=False), random.getstate()
    gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    try:
        with torch.random.fork_rng(gpus):
            yield
    finally:
        np.random.set_state(of_numpy)
        random.setstate(of_python)
