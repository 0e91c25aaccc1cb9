"""Times PyTorch on one of gpu_workloads.py, as its users would run it, and prints JSON.

gpu_peers.py MEASURE DEVICE
"""

import json
import statistics
import sys
import warnings
from collections.abc import Callable
from typing import Any

import gpu_workloads as work
import numpy as np
import torch
import workloads
from gpu_workloads import Sizes
from peers import Figures, TorchProblem, iteration_seconds, seconds_of, torch_iteration, torch_pass
from torch.nn.functional import cross_entropy


def median_seconds(task: Callable[[], Any], repeats: int) -> float:
    return statistics.median([seconds_of(task) for _ in range(repeats + 1)][1:])


def limits(sizes: Sizes, device: str) -> Figures:
    """The best rates that the device reaches: operations in a product, and bytes in a copy."""
    side = 512 if device == "cpu" else 8192
    square = torch.rand(side, side, device=device)
    figures = {}
    for name, precision in (("operations", "highest"), ("tf32_operations", "high")):
        torch.set_float32_matmul_precision(precision)
        figures[name] = 2 * side**3 / median_seconds(lambda: (square @ square)[0, 0], 5)
    source = torch.ones(16 * side * side, device=device)
    target = torch.empty_like(source)
    return figures | {"bytes": 8 * len(source) / median_seconds(lambda: target.copy_(source)[0], 5)}


def mlp_iteration(sizes: Sizes, device: str) -> Figures:
    return torch_iteration(sizes.network("mlp"), device)


def cnn_pass(sizes: Sizes, device: str) -> Figures:
    torch.backends.cudnn.benchmark = True
    return torch_pass(sizes.network("cnn"), device)


def probe_iteration(sizes: Sizes, device: str) -> Figures:
    rows = torch.from_numpy(np.load(work.file("probe.npy"))).to(device)
    labels = torch.from_numpy(np.load(work.file("probe-labels.npy"))).to(device).long()
    model = torch.nn.Linear(work.PROBE_FEATURES, sizes.probe_classes, device=device)

    def evaluate() -> Any:
        model.zero_grad()
        total: Any = workloads.L2 / 2 * model.weight.square().sum()
        total.backward()
        total = total.detach()
        for x, y in zip(rows.split(128_000), labels.split(128_000), strict=True):
            loss: Any = cross_entropy(model(x), y, reduction="sum") / len(labels)
            loss.backward()
            total += loss.detach()
        return total

    counts = (work.PROBE_HISTORY, work.PROBE_ITERATIONS)
    return iteration_seconds(model.parameters(), evaluate, *counts, with_evaluations=True)


def probe_iteration_tf32(sizes: Sizes, device: str) -> Figures:
    torch.set_float32_matmul_precision("high")
    return probe_iteration(sizes, device)


def bags(sizes: Sizes, device: str, *, with_pairs: bool) -> tuple[Any, Any, Any]:
    """The texts' ids end to end, where each text starts, and the labels."""
    rows, labels = work.texts(sizes, with_pairs=with_pairs)
    starts = np.cumsum([0, *map(len, rows)])
    ids, starts, labels = (
        torch.from_numpy(array).to(device) for array in (np.concatenate(rows), starts, labels)
    )
    return ids, starts, labels


def sparse_pass(sizes: Sizes, device: str) -> Figures:
    """The transpose is made beforehand, which is quicker than what autograd does."""
    ids, starts, labels = bags(sizes, device, with_pairs=False)
    ones = torch.ones(len(ids), device=device)
    rows = torch.sparse_csr_tensor(starts.int(), ids.int(), ones, (sizes.texts, sizes.words))
    columns = rows.t().to_sparse_csr()
    weights = torch.rand(sizes.words, work.WORD_CLASSES, device=device)
    biases = torch.zeros(work.WORD_CLASSES, device=device, requires_grad=True)

    def evaluate() -> Any:
        sums = (rows @ weights).requires_grad_()
        loss: Any = cross_entropy(sums + biases, labels)
        loss.backward()
        assert sums.grad is not None
        weights.grad = torch.addmm(weights, columns, sums.grad, beta=workloads.SPARSE_L2)
        return loss.detach() + workloads.SPARSE_L2 / 2 * weights.square().sum()

    return {"seconds": median_seconds(evaluate, work.SPARSE_PASSES)}


def step_seconds(optimizer: Any, batches: list[Any], loss_of: Callable[[Any], Any]) -> Figures:
    """The host waits for the device only at the end of an epoch."""

    def epoch() -> Any:
        for batch in batches:
            optimizer.zero_grad()
            loss = loss_of(batch)
            loss.backward()
            optimizer.step()
        return loss.detach()

    return {"seconds": median_seconds(epoch, work.EPOCHS - 1) / len(batches)}


def batch_step(sizes: Sizes, device: str) -> Figures:
    problem = TorchProblem(sizes.network("mlp"), device)
    adam = torch.optim.Adam(problem.model.parameters(), weight_decay=workloads.L2, fused=True)
    return step_seconds(
        adam,
        list(torch.randperm(sizes.images, device=device).split(work.ADAM_BATCH)),
        lambda rows: cross_entropy(problem.model(problem.images[rows]), problem.labels[rows]),
    )


def embedding_step(sizes: Sizes, device: str) -> Figures:
    """Its batches are cut beforehand, and are on the device."""
    ids, starts, labels = bags(sizes, device, with_pairs=True)
    edges = starts.tolist()
    batches = []
    for first in range(0, sizes.texts, work.EMBED_BATCH):
        end = min(first + work.EMBED_BATCH, sizes.texts)
        offsets = starts[first:end] - edges[first]
        batches.append((ids[edges[first] : edges[end]], offsets, labels[first:end]))
    table = torch.nn.EmbeddingBag(
        sizes.words + sizes.buckets, work.EMBED_COLUMNS, sparse=True, device=device
    )
    head = torch.nn.Linear(work.EMBED_COLUMNS, work.WORD_CLASSES, device=device)
    return step_seconds(
        torch.optim.SGD([*table.parameters(), *head.parameters()], lr=work.EMBED_RATE),
        batches,
        lambda batch: cross_entropy(head(table(batch[0], batch[1])), batch[2]),
    )


def main() -> None:
    measures = (
        limits,
        mlp_iteration,
        probe_iteration,
        probe_iteration_tf32,
        cnn_pass,
        sparse_pass,
        batch_step,
        embedding_step,
    )
    name, device = sys.argv[1:]
    warnings.filterwarnings("ignore", "Sparse")
    measure = next(measure for measure in measures if measure.__name__ == name)
    print(json.dumps(measure(work.sizes_on(device), device)))


if __name__ == "__main__":
    main()
