"""Modules, data and jobs for the tests of wolfepack.torch.fit. Evaluators import this too."""

import os
import random
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from wolfepack.torch import fit


class Blobs(torch.utils.data.Dataset):
    """Rows sorted by class, with noise from every kind of generator."""

    def __init__(self, rows=300, *, noise=0.1, seed=0):
        generator = torch.Generator().manual_seed(seed)
        self.labels = torch.arange(rows) * 3 // rows
        self.rows = 5 + torch.randn(rows, 6, generator=generator)
        self.rows += 2.5 * functional.one_hot(self.labels, 6)
        self.noise, self.own = noise, np.random.default_rng()

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        shift = random.gauss() + np.random.normal() + self.own.normal()
        row = self.rows[index] + self.noise * (torch.randn(6) + shift)
        return {"x": row, "y": self.labels[index]}


def classifier(activation=nn.ReLU, width=16):
    torch.manual_seed(0)
    layers = nn.Linear(6, width), nn.BatchNorm1d(width), activation(), nn.Dropout(0.2)
    return nn.Sequential(*layers, nn.Linear(width, 3))


def cross_entropy(model, batch):
    return functional.cross_entropy(model(batch["x"]), batch["y"])


def adamw(model):
    return torch.optim.AdamW(model.parameters(), 1e-2)


def cosine(optimizer):
    return torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 60)


def classify(model=None, data=None, loss=cross_entropy, **options):
    job = {"optimizer": adamw, "scheduler": cosine, "batch_size": 8, "replicas": 5}
    job |= {"max_steps": 60, "evaluators": 1, "validation": Blobs(50, noise=0, seed=1)}
    return fit(model or classifier(), data or Blobs(), loss, **job | options)


class Tied(nn.Module):
    """Its output shares the embedding. One part is never used, one is now and then, one frozen."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.embedding, self.output = nn.Embedding(11, 8), nn.Linear(8, 11)
        self.output.weight = self.embedding.weight
        self.frozen = nn.Linear(8, 8).requires_grad_(False)
        self.seldom, self.never = nn.Linear(8, 8), nn.Linear(8, 8)

    def forward(self, tokens):
        hidden = torch.tanh(self.frozen(self.embedding(tokens).mean(1)))
        return self.output(self.seldom(hidden) if tokens[0, 0] < 2 else hidden)


def tokens(rows):
    return torch.randint(11, (rows, 4), generator=torch.Generator().manual_seed(0))


def next_token(model, batch):
    return functional.cross_entropy(model(batch[:, :-1]), batch[:, -1])


OPTIMIZERS = {
    "sgd": lambda model: torch.optim.SGD(model.parameters(), 0.1, 0.9, weight_decay=0.01),
    "adamw": lambda model: torch.optim.AdamW(
        [
            {"params": [p for p in model.parameters() if p.dim() > 1], "weight_decay": 0.1},
            {"params": [p for p in model.parameters() if p.dim() == 1], "lr": 0.03},
        ],
        0.01,
    ),
}


def ddp_rank(rank):
    """Saves what 20 steps of real DDP give under each optimiser."""
    store = Path("store").absolute().as_uri()
    torch.distributed.init_process_group("gloo", store, rank=rank, world_size=2)
    for name, make in OPTIMIZERS.items():
        model = Tied()
        shared = nn.parallel.DistributedDataParallel(model, find_unused_parameters=True)
        optimizer = make(model)
        scheduler = cosine(optimizer)
        for batch in tokens(120).split(3)[rank::2]:
            optimizer.zero_grad()
            next_token(shared, batch).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 2)
            optimizer.step()
            scheduler.step()
        torch.save(model.state_dict(), f"{name}-{rank}.pt")
    torch.distributed.destroy_process_group()


def start(code, **options):
    """Runs Python in a new process, with this module's names."""
    path = os.pathsep.join([str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")])
    return subprocess.Popen(
        [sys.executable, "-c", f"from torch_modules import *\n{code}"],
        env=os.environ | {"PYTHONPATH": path, "GLOO_SOCKET_IFNAME": "lo"},
        text=True,
        **options,
    )


def is_first(name):
    """True once among all processes."""
    try:
        Path(name).touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def wait_until(condition):
    deadline = time.monotonic() + 100
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def loss_that_waits_for(workers):
    """No run ends before so many have each computed a batch. A trial batch has counted no step."""

    def loss(model, batch):
        if model[1].num_batches_tracked > 0:
            Path(f"{os.getpid()}.pid").touch()
            wait_until(lambda: len(list(Path().glob("*.pid"))) >= workers)
        return cross_entropy(model, batch)

    return loss


def same_bits(a, b):
    return a.keys() == b.keys() and all(
        a[key].dtype == b[key].dtype and torch.equal(a[key], b[key]) for key in a
    )
