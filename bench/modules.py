"""wolfepack.torch.fit beside DDP and a plain loop, on the transformers of lm.py."""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import psutil
from contenders import BENCH, ContenderError
from tables import milliseconds, row, table

WIDE = {"width": 256, "hidden": 1024, "rate": 1e-3, "replicas": 2}
# 80M parameters, on batches so small that those take most of the memory.
LARGE = {"width": 1056, "hidden": 4224, "layers": 6, "rate": 1e-4, "replicas": 2, "batch_size": 1}
# Our evaluators set these for themselves, and they make PyTorch quicker too.
KEPT_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}
ASYNC = {"mode": "async", "evaluators": 4}
WARM_STEPS = 10
SECONDS_BETWEEN_KILLS, KILLS = 30, 3


class Contender:
    def __init__(self, name: str, settings: dict[str, Any], folder: Path, *, tuned: bool) -> None:
        self.name, self._log, self._errors = name, folder / "steps", folder / "errors"
        launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--max-restarts=100"]
        launcher += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
        threads = {} if name == "plain" else {"OMP_NUM_THREADS": "1"}
        program = [BENCH / "lm.py", name, json.dumps(settings)]
        with self._log.open("w") as log, self._errors.open("w") as errors:
            self.process = subprocess.Popen(
                [sys.executable, *(launcher if name == "ddp" else []), *map(str, program)],
                env=os.environ
                | threads
                | {"GLOO_SOCKET_IFNAME": "lo"}
                | (KEPT_MEMORY if tuned and name != "ours" else {}),
                stdout=log,
                stderr=errors,
            )

    def descendants(self) -> list[Any]:
        return list(psutil.Process(self.process.pid).children(recursive=True))

    def is_running(self) -> bool:
        if self.process.poll():
            raise ContenderError(f"{self.name} failed", self._errors.read_text())
        return self.process.returncode is None

    def records(self) -> list[dict[str, float]]:
        return [json.loads(line) for line in self._log.read_text().split("\n")[:-1]]

    def finish(self) -> list[dict[str, float]]:
        self.process.wait()
        self.is_running()
        return self.records()


@contextmanager
def started(
    name: str, settings: dict[str, Any], *, saves: bool = False, tuned: bool = True
) -> Iterator[Contender]:
    with tempfile.TemporaryDirectory() as folder:
        own = {"folder": tempfile.mkdtemp(dir=folder)} if saves else {}
        contender = Contender(name, settings | own, Path(folder), tuned=tuned)
        try:
            yield contender
        finally:
            contender.process.terminate()
            contender.process.wait()


def step_seconds(name: str, settings: dict[str, Any], *, tuned: bool = True) -> float:
    with started(name, settings, tuned=tuned) as contender:
        times = [record["time"] for record in contender.finish()[WARM_STEPS:]]
    return statistics.median(later - earlier for earlier, later in pairwise(times))


def module_step(repeats: int) -> None:
    table("A step of lm-wide", "wolfepack", "DDP over gloo", "Ratio", "DDP with glibc's defaults")
    kinds = [("ours", True), ("ddp", True), ("ddp", False)]
    rounds = [
        [step_seconds(name, WIDE | {"steps": 60}, tuned=tuned) for name, tuned in kinds]
        for _ in range(repeats)
    ]
    ours, theirs, untuned = map(statistics.median, zip(*rounds, strict=True))
    cells = milliseconds(ours), milliseconds(theirs), f"{theirs / ours:.2f}x"
    row("2 replicas", *cells, milliseconds(untuned))


def steps_under_kills(name: str, save_every: int) -> int:
    """The step at which the run stands when the next kill would come."""
    settings = WIDE | {"steps": 100_000, "save_every": save_every}
    draw = random.Random(0)
    with started(name, settings, saves=True) as contender:
        while contender.is_running() and not contender.records():
            time.sleep(0.1)
        for kill in range(KILLS + 1):
            time.sleep(SECONDS_BETWEEN_KILLS)
            if kill < KILLS:
                draw.choice([one for one in contender.descendants() if not one.children()]).kill()
        contender.is_running()
        return int(contender.records()[-1]["step"])


def module_kills(_repeats: int) -> None:
    seconds = SECONDS_BETWEEN_KILLS * (KILLS + 1)
    table(f"lm-wide for {seconds} s, with {KILLS} kills", "Steps", "Ratio")
    ours = steps_under_kills("ours", 100)
    row("wolfepack, saving every 100 steps", str(ours), "")
    for interval in (100, 5):
        theirs = steps_under_kills("ddp", interval)
        row(f"torchrun, saving every {interval} steps", str(theirs), f"{ours / theirs:.2f}x")


def module_loss(repeats: int) -> None:
    table("lm", "Validation loss, by seed", "Seconds")
    for title, name, settings in (
        ("A plain loop on 2 threads", "plain", {}),
        ("wolfepack", "ours", {}),
        ("Asynchronous, on 4 workers", "ours", ASYNC),
        ("The same, with 1 replica of 64 rows", "ours", ASYNC | {"replicas": 1, "batch_size": 64}),
    ):
        losses, seconds = [], []
        for seed in range(repeats):
            with started(name, settings | {"seed": seed, "validates": True}) as contender:
                first, *_, last, end = contender.finish()
            losses.append(f"{end['validation_loss']:.3f}")
            seconds.append(last["time"] - first["time"])
        row(title, ", ".join(losses), f"{statistics.median(seconds):.1f}")


def module_straggler(_repeats: int) -> None:
    table("lm on 4 workers, in steps a second", "All alike", "One sleeps 0.2 s in each batch")
    for mode in ("sync", "async"):
        rates = []
        for delay in (0, 0.2):
            settings = {"mode": mode, "evaluators": 4, "steps": 300, "delay": delay}
            with started("ours", settings, saves=delay > 0) as contender:
                records = contender.finish()[100:]
            rates.append((len(records) - 1) / (records[-1]["time"] - records[0]["time"]))
        row(mode, *(f"{rate:.1f}" for rate in rates))


def peak_mib(name: str) -> float:
    """Shared pages count once. torchrun's own process is left out."""
    peak = 0
    with started(name, LARGE | {"steps": 8}, tuned=False) as contender:
        while contender.is_running():
            with suppress(psutil.Error):
                trainer = [psutil.Process(contender.process.pid)] if name == "ours" else []
                processes = trainer + contender.descendants()
                peak = max(peak, sum(process.memory_full_info().pss for process in processes))
            time.sleep(0.02)
    return peak / 2**20


def module_memory(_repeats: int) -> None:
    table("Peak memory of all processes", "wolfepack", "DDP", "Ratio")
    ours, theirs = peak_mib("ours"), peak_mib("ddp")
    row("80M parameters", f"{ours:,.0f} MiB", f"{theirs:,.0f} MiB", f"{ours / theirs:.2f}")
