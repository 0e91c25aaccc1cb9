"""The script of every host in the soak of a module: OPTIONS, as JSON."""

import json
import resource
import sys

import torch
from torch import nn
from wolfepack.torch import fit


class Augmented(torch.utils.data.Dataset):
    def __init__(self, rows, seed):
        generator = torch.Generator().manual_seed(seed)
        self.labels = torch.arange(rows) * 10 // rows
        self.rows = torch.randn(rows, 64, generator=generator)
        self.rows += nn.functional.one_hot(self.labels, 64)

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        return self.rows[index] + 0.3 * torch.randn(64), self.labels[index]


def block(inputs):
    return nn.Linear(inputs, 512), nn.BatchNorm1d(512), nn.ReLU(), nn.Dropout(0.1)


options = json.loads(sys.argv[1])
if options.pop("over_tcp", False):
    # A trainer with a limit on its address space shares no memory, and so needs the relay.
    resource.setrlimit(resource.RLIMIT_AS, (2**40, 2**40))
torch.manual_seed(0)
model = nn.Sequential(*block(64), *block(512), nn.Linear(512, 10))
model[0].requires_grad_(False)
fit(
    model,
    Augmented(5000, 0),
    lambda model, batch: nn.functional.cross_entropy(model(batch[0]), batch[1]),
    optimizer=lambda model: torch.optim.AdamW(model.parameters(), 1e-3),
    scheduler=lambda optimizer: torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 1500),
    batch_size=16,
    replicas=5,
    max_steps=1500,
    clip_norm=1,
    validation=Augmented(200, 1),
    node_timeout=2,
    **options,
)
