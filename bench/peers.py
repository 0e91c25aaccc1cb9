"""Runs one peer on one workload, as its users would, and prints JSON.

peers.py pass|gloo|step|result|lbfgs|newton-cg WORKLOAD DEVICE
peers.py sparse-lbfgs|sparse-newton-cg|pandas PATH DEVICE
"""

import gzip
import json
import os
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import workloads
from workloads import L2, Workload

CHUNKS = (256, 512, 1024, 2048, 4096, 15000, 60000)
CNN_CHUNKS = (32, 64, 128, 256, 1024)
GPU_CHUNKS = (2048, 4096, 15000, 60000)
Figures = dict[str, float]


class TargetReachedError(Exception):
    """Ends a peer's loop at the first evaluation that reaches the target."""


def load() -> tuple[np.ndarray, np.ndarray]:
    pixels, labels = (
        np.frombuffer(gzip.decompress(workloads.data_file(name).read_bytes()), np.uint8, -1, header)
        for name, header in ((workloads.IMAGES_NAME, 16), (workloads.LABELS_NAME, 8))
    )
    images = pixels.reshape(-1, 784).astype(np.float32)
    images /= 255
    return images, labels.astype(np.int64)


def seconds_of(objective: Callable[[], Any]) -> float:
    start = time.perf_counter()
    float(objective())  # On a GPU, this waits for the work.
    return time.perf_counter() - start


class TorchProblem:
    def __init__(self, workload: Workload, device: str, rows: slice = slice(None)) -> None:
        import torch  # Here, so that it does not count in scikit-learn's memory.

        self.torch = torch
        torch.manual_seed(0)
        self.images, self.labels = (
            torch.from_numpy(array[: workload.rows][rows]).to(device) for array in load()
        )
        self.model = torch.nn.Sequential()
        channels, side = 1, 28
        for filters in workload.filters:
            self.model.append(torch.nn.Conv2d(channels, filters, 3, padding=1))
            self.model.extend([torch.nn.ReLU(inplace=True), torch.nn.MaxPool2d(2)])
            channels, side = filters, side // 2
        if workload.filters:
            self.images = self.images.reshape(-1, 1, 28, 28)
            # Its faster layout.
            self.model.append(torch.nn.Flatten()).to(memory_format=torch.channels_last)
        width = channels * side * side
        for units in workload.hidden:
            bend = torch.nn.Tanh() if workload.activation == "tanh" else torch.nn.ReLU(inplace=True)
            self.model.extend([torch.nn.Linear(width, units), bend])
            width = units
        self.images = self.images.to(getattr(torch, workload.precision))
        self.model.append(torch.nn.Linear(width, 10)).to(device, self.images.dtype)
        on_cpu = CNN_CHUNKS if workload.filters else CHUNKS
        self.chunk = min(on_cpu if device == "cpu" else GPU_CHUNKS, key=self.time_chunk)

    def time_chunk(self, chunk: int) -> float:
        self.chunk = chunk
        return min(seconds_of(self.evaluate) for _ in range(3))

    def evaluate(self) -> Any:
        self.model.zero_grad()
        weights = [p for p in self.model.parameters() if p.dim() > 1]
        total: Any = L2 / 2 * sum(w.square().sum() for w in weights)
        total.backward()
        total = total.detach()
        for x, y in zip(self.images.split(self.chunk), self.labels.split(self.chunk), strict=True):
            loss = self.torch.nn.functional.cross_entropy(self.model(x), y, reduction="sum")
            loss = loss / len(self.labels)
            loss.backward()
            total += loss.detach()
        return total


def torch_pass(workload: Workload, device: str) -> Figures:
    problem = TorchProblem(workload, device)
    times = [seconds_of(problem.evaluate) for _ in range(workload.timed_passes)]
    return {"seconds": statistics.median(times), "chunk": problem.chunk}


def gloo_rank(rank: int, workload: Workload, meeting: Path) -> None:
    import torch
    from torch import distributed

    os.sched_setaffinity(0, {sorted(os.sched_getaffinity(0))[rank]})
    torch.set_num_threads(1)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    distributed.init_process_group("gloo", meeting.as_uri(), world_size=2, rank=rank)
    problem = TorchProblem(workload, "cpu", slice(30_000 * rank, 30_000 * (rank + 1)))

    def evaluate() -> Any:
        loss = problem.evaluate()
        flat = torch.cat([loss[None], *(p.grad.flatten() for p in problem.model.parameters())])
        distributed.all_reduce(flat)
        return flat[0]

    times = [seconds_of(evaluate) for _ in range(workload.timed_passes + 1)][1:]
    meeting.with_name(str(rank)).write_text(str(statistics.median(times)))
    distributed.barrier()
    distributed.destroy_process_group()


def gloo_pass(workload: Workload, device: str) -> Figures:
    """Two processes, each with a core and half of the rows."""
    from torch import multiprocessing

    with tempfile.TemporaryDirectory() as folder:
        multiprocessing.spawn(gloo_rank, (workload, Path(folder, "meeting")), 2)
        return {"seconds": float(Path(folder, "0").read_text())}


def iteration_seconds(
    parameters: Any,
    evaluate: Callable[[], Any],
    history: int,
    timed: int,
    *,
    with_evaluations: bool,
) -> Figures:
    """The median time between the starts of two line searches, once the history is full."""
    import torch

    optimizer = torch.optim.LBFGS(
        parameters,
        history_size=history,
        max_iter=history + timed + 2,
        max_eval=10_000,
        tolerance_grad=0,
        tolerance_change=0,
        line_search_fn="strong_wolfe",
    )
    state = optimizer.state[optimizer.param_groups[0]["params"][0]]
    starts: dict[int, float] = {}
    excluded = 0.0

    def now() -> float:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        return time.perf_counter()

    def closure() -> Any:
        nonlocal excluded
        began = now()
        starts.setdefault(state["n_iter"], began - excluded)
        objective = evaluate()
        if not with_evaluations:
            excluded += now() - began
        return objective

    optimizer.step(closure)
    times = [b - a for a, b in pairwise(starts.values())][history + 2 :]
    if len(times) < timed:
        raise SystemExit("PyTorch stopped before the timed iterations were done")
    return {"seconds": statistics.median(times)}


def torch_iteration(workload: Workload, device: str) -> Figures:
    problem = TorchProblem(workload, device)
    counts = (workloads.HISTORY, workloads.TIMED_ITERATIONS)
    parameters = problem.model.parameters()
    return iteration_seconds(parameters, problem.evaluate, *counts, with_evaluations=True)


def torch_step(workload: Workload, device: str) -> Figures:
    import torch

    size = workloads.STEP_PARAMETERS
    curvatures = 1e4 ** (torch.arange(size, device=device) / size)
    point = torch.ones(size, device=device, requires_grad=True)

    def evaluate() -> Any:
        point.grad = curvatures * point.detach()
        return (point.detach() * point.grad).sum(dtype=torch.float64) / 2

    counts = (workloads.STEP_HISTORY, workloads.STEP_ITERATIONS)
    return iteration_seconds([point], evaluate, *counts, with_evaluations=False)


def time_to_target(target: float, fit: Callable[[Callable[[float], None]], None]) -> Figures:
    """`fit` reports each objective that it evaluates to the function that it is given."""
    objectives: list[float] = []

    def seen(objective: float) -> None:
        objectives.append(objective)
        if objective <= target:
            raise TargetReachedError

    start = time.perf_counter()
    try:
        fit(seen)
    except TargetReachedError:
        return {"seconds": time.perf_counter() - start, "passes": len(objectives)}
    raise SystemExit(f"the peer stopped at {min(objectives)}, short of the target")


def torch_result(workload: Workload, device: str) -> Figures:
    problem = TorchProblem(workload, device)
    optimizer = problem.torch.optim.LBFGS(
        problem.model.parameters(),
        history_size=workloads.HISTORY,
        max_iter=5000,
        line_search_fn="strong_wolfe",
    )

    def fit(seen: Callable[[float], None]) -> None:
        def closure() -> Any:
            objective = problem.evaluate()
            seen(float(objective))
            return objective

        optimizer.step(closure)

    return time_to_target(workload.target_objective, fit)


def sklearn_fit(solver: str, rows: Any, labels: Any, l2: float, target: float) -> Figures:
    from sklearn.linear_model import LogisticRegression
    from sklearn.linear_model._linear_loss import LinearModelLoss

    # LogisticRegression reports no objective as it goes, so the method that computes it is watched.
    name = "loss_gradient" if solver == "lbfgs" else "loss"
    method = getattr(LinearModelLoss, name)

    def fit(seen: Callable[[float], None]) -> None:
        def watched(*arguments: Any, **options: Any) -> Any:
            result = method(*arguments, **options)
            seen(result[0] if solver == "lbfgs" else result)
            return result

        model = LogisticRegression(
            C=1 / (l2 * len(labels)), solver=solver, tol=1e-10, max_iter=5000
        )
        with mock.patch.object(LinearModelLoss, name, watched), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            model.fit(rows, labels)

    figures = time_to_target(target, fit)
    # Most of Newton's passes are products with the Hessian, which were not counted.
    return figures if solver == "lbfgs" else {"seconds": figures["seconds"]}


def sklearn_result(solver: str, workload: Workload, device: str) -> Figures:
    return sklearn_fit(solver, *load(), L2, workload.target_objective)


def glosses(file: Path) -> tuple[list[str], list[str]]:
    rows = [line.split("\t") for line in file.read_text().splitlines()[1:]]
    return [row[1] for row in rows], [row[0] for row in rows]


def sklearn_sparse(solver: str, folder: Path) -> Figures:
    from sklearn.feature_extraction.text import CountVectorizer

    texts, labels = glosses(folder / "train.tsv")
    words = CountVectorizer(token_pattern="[a-z0-9]+", binary=True, dtype=np.float32)
    return sklearn_fit(
        solver, words.fit_transform(texts), labels, workloads.SPARSE_L2, workloads.SPARSE_TARGET
    )


def pandas_read(file: Path) -> Figures:
    import pandas

    return {"seconds": seconds_of(lambda: len(pandas.read_csv(file)))}


def main() -> None:
    measure, name, device = sys.argv[1:]
    on_files: dict[str, Callable[[Path], Figures]] = {"pandas": pandas_read}
    on_files |= {f"sparse-{s}": partial(sklearn_sparse, s) for s in workloads.SKLEARN_SOLVERS}
    if measure in on_files:
        print(json.dumps(on_files[measure](Path(name))))
        return
    workload = (workloads.WORKLOADS | workloads.SHAPES)[name]
    measures: dict[str, Callable[[Workload, str], Figures]] = {
        "pass": torch_pass,
        "gloo": gloo_pass,
        "step": torch_step,
        "result": torch_result,
    }
    measures |= {solver: partial(sklearn_result, solver) for solver in workloads.SKLEARN_SOLVERS}
    print(json.dumps(measures[measure](workload, device)))


if __name__ == "__main__":
    main()
