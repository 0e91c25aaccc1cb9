"""The workloads on WordNet's glosses, and reading a table."""

import json
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from contenders import (
    BENCH,
    PROGRAMS,
    ContenderError,
    Figures,
    in_turn,
    peer,
    run,
    started,
    status_mib,
    train_job,
)
from tables import milliseconds, result_row, row, table
from workloads import SKLEARN_SOLVERS, SPARSE_TARGET

WOLFEPACK = PROGRAMS / "wolfepack"


@contextmanager
def wordnet() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        run(BENCH.parent / "examples" / "wordnet.sh", folder)
        yield Path(folder)


def sparse(repeats: int) -> None:
    def ours(folder: Path) -> Figures:
        target = f"stage.0.target_objective={SPARSE_TARGET}"
        summary = train_job(folder / "linear.toml", "target_objective", "--set", target)
        return {key: summary[key] for key in ("seconds", "evaluations", "mib", "wall")}

    with wordnet() as folder:
        *peers, mine = in_turn(
            repeats,
            *(partial(peer, f"sparse-{solver}", str(folder)) for solver in SKLEARN_SOLVERS),
            lambda: ours(folder),
        )
    table("Time to a result", "wolfepack", "Peer", "Ratio", "Our whole process")
    for solver, theirs in zip(SKLEARN_SOLVERS, peers, strict=True):
        result_row(f"sparse to {SPARSE_TARGET}", mine, solver, theirs)


def write_table(path: Path, rows: int) -> None:
    """Twenty columns of numbers with six decimals, and a label. A block of rows repeats."""
    values = np.random.default_rng(0).standard_normal((min(rows, 10_000), 20))
    block = "".join(
        ",".join(f"{v:.6f}" for v in x) + f",{int(x[0] + x[1] * x[2] > 0)}\n" for x in values
    )
    with path.open("w") as file:
        file.write(",".join(f"x{i}" for i in range(20)) + ",y\n")
        for _ in range(rows // len(values)):
            file.write(block)


def private_mib(*command: object) -> Figures:
    """The most anonymous memory that the command held, sampled, and its wall time."""
    start, peak = time.perf_counter(), 0.0
    with started(*command) as process:
        while process.poll() is None:
            peak = max(peak, status_mib(process, "status", "RssAnon"))
            time.sleep(0.005)
    if process.returncode != 0:
        raise ContenderError(f"{command} failed")
    return {"mib": peak, "wall": time.perf_counter() - start}


def reading(repeats: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        tiny, small, large, cache = (
            folder / n for n in ("tiny.csv", "small.csv", "large.csv", "cache")
        )
        for path, rows in ((tiny, 1000), (small, 100_000), (large, 1_000_000)):
            write_table(path, rows)

        def inspect(*, cached: bool) -> Figures:
            if not cached:
                shutil.rmtree(cache, ignore_errors=True)
            output, usage = run(WOLFEPACK, "inspect", large, "--json", "--cache", cache)
            assert json.loads(output)["rows"] == 1_000_000
            return usage

        def train(path: Path, *flags: object) -> Figures:
            shutil.rmtree(cache, ignore_errors=True)
            places = ("--data", path, "--out", folder / "run", "--cache", cache)
            return private_mib(
                WOLFEPACK, "train", *places, "--label", "y", "--overwrite", "--quiet", *flags
            )

        ten = ("--set", "stage.0.max_evaluations=10", "--set", "stage.0.gradient_tolerance=0")
        pandas, cold, warm, quick, few, many = in_turn(
            repeats,
            lambda: peer("pandas", str(large)),
            lambda: inspect(cached=False),
            lambda: inspect(cached=True),
            lambda: train(tiny),
            lambda: train(small, *ten),
            lambda: train(large, *ten),
        )
        megabytes = large.stat().st_size / 1e6
    table(
        f"A numeric CSV of {megabytes:.0f} MB",
        "wolfepack, whole process",
        "pandas.read_csv",
        "Ratio",
    )
    rates = (f"{megabytes / seconds:.0f} MB/s" for seconds in (cold["wall"], pandas["seconds"]))
    row("Converting it", *rates, f"{pandas['seconds'] / cold['wall']:.1f}x")
    row("Opening it from the cache", milliseconds(warm["wall"]), "", "")
    table("Converting and training", "Whole process", "Private memory")
    for label, figures in (
        ("1,000 rows, to the end", quick),
        ("100,000 rows, 10 passes", few),
        ("1,000,000 rows, 10 passes", many),
    ):
        row(label, milliseconds(figures["wall"]), f"{figures['mib']:.0f} MiB")
