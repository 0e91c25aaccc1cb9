"""Stochastic training: the example CNN on nodes, and the embedding beside fastText."""

import json
import random
import re
import tempfile
import threading
from functools import partial
from pathlib import Path

from cluster import WOLFEPACK, Disturbance, disturbed_run, slow_the_last
from contenders import BENCH, Figures, Process, in_turn, run, started, train_job
from tables import row, table
from text import wordnet
from workloads import EMBED_TABLE_MIB

CNN = BENCH.parent / "examples" / "fashion_cnn.toml"
MLP = CNN.with_name("fashion_mlp.toml")


def write_for_fasttext(folder: Path) -> None:
    """The same words as ours, shuffled, since fastText reads its file in order."""
    for name in ("train", "test"):
        rows = [line.split("\t") for line in (folder / f"{name}.tsv").read_text().splitlines()[1:]]
        lines = [
            f"__label__{label} {' '.join(re.findall('[a-z0-9]+', text.lower()))}\n"
            for label, text in rows
        ]
        random.Random(0).shuffle(lines)
        (folder / f"{name}.txt").write_text("".join(lines))


def fasttext(folder: Path) -> Figures:
    files = ("-input", folder / "train.txt", "-output", folder / "model")
    options = "-dim 64 -wordNgrams 2 -bucket 2000000 -epoch 10 -lr 0.5 -thread 2 -verbose 0"
    _, usage = run("fasttext", "supervised", *files, *options.split())
    scores, _ = run("fasttext", "test", folder / "model.bin", folder / "test.txt")
    return usage | {"accuracy": float(scores.split()[3])}


def embed(repeats: int) -> None:
    def ours(folder: Path, *flags: object) -> Figures:
        summary = train_job(folder / "embedding.toml", "max_epochs", *flags)
        return {"accuracy": summary["validation"]["accuracy"]} | {
            key: summary[key] for key in ("wall", "mib")
        }

    saving = ("--set", "checkpoint.every_iterations=4")
    with wordnet() as folder:
        write_for_fasttext(folder)
        results = in_turn(
            repeats,
            lambda: fasttext(folder),
            lambda: ours(folder),
            lambda: ours(folder, "--evaluators", 1, *saving),
            lambda: ours(folder, "--evaluators", 4, *saving),
        )
    table("embed, whole process", "Time", "Ratio", "Accuracy", "Memory beyond the table")
    names = ("fastText", "wolfepack", "1 evaluator, 3 checkpoints", "4 evaluators, 3 checkpoints")
    for name, figures in zip(names, results, strict=True):
        ratio = results[0]["wall"] / figures["wall"]
        row(
            name,
            f"{figures['wall']:.1f} s",
            f"{ratio:.2f}x",
            f"{figures['accuracy']:.1%}",
            f"{figures['mib'] - EMBED_TABLE_MIB:.0f} MiB",
        )


def staleness(repeats: int) -> None:
    def figures(job: Path, mode: str, evaluators: int) -> Figures:
        flags = ("--set", f"stage.0.mode={mode}", "--evaluators", evaluators)
        summary = train_job(job, "max_epochs", *flags)
        return {
            "rate": summary["rows"] * summary["iterations"] / summary["seconds"],
            "accuracy": summary["validation"]["accuracy"],
            "staleness": summary["records"][-1].get("staleness", {}).get("mean", 0),
        }

    runs = [("sync", 2), ("async", 4), ("async", 8), ("async", 16)]
    table("10 epochs", "Evaluators", "Test accuracy", "Mean staleness", "Rows a second")
    with wordnet() as folder:
        adam = '[[stage]]\noptimizer = "adam"\nmax_epochs = 10\n'
        (folder / "mlp.toml").write_text(MLP.read_text().partition("[[stage]]")[0] + adam)
        for job in (folder / "mlp.toml", folder / "embedding.toml"):
            results = in_turn(repeats, *(partial(figures, job, *each) for each in runs))
            for (mode, evaluators), found in zip(runs, results, strict=True):
                row(
                    job.stem,
                    f"{evaluators}, {mode}",
                    f"{found['accuracy']:.1%}",
                    f"{found['staleness']:.1f}",
                    f"{found['rate']:,.0f}",
                )


def restart_the_last(nodes: list[Process], address: Path, ended: threading.Event) -> None:
    while not address.exists() or not address.with_name("metrics.jsonl").read_text():
        ended.wait(0.1)
    nodes[-1].kill()
    with started(
        WOLFEPACK, "node", "--join", address, "--evaluators", 1, "--device", "cpu", "--quiet"
    ):
        ended.wait()


def cnn_run(nodes: int, mode: str, disturb: Disturbance | None = None) -> Figures:
    """The example's first stage alone."""
    with tempfile.TemporaryDirectory() as name:
        job = Path(name, "job.toml")
        job.write_text(
            CNN.read_text().rpartition("[[stage]]")[0].replace('"async"', json.dumps(mode))
        )
        summary = disturbed_run(job, nodes, disturb=disturb)
    rows = summary["rows"] * summary["iterations"]
    return {"rate": rows / summary["seconds"], "accuracy": summary["validation"]["accuracy"]}


def asynchrony(repeats: int) -> None:
    runs = {
        "1 node": lambda: cnn_run(1, "async"),
        "2 nodes, synchronous": lambda: cnn_run(2, "sync"),
        "2 nodes": lambda: cnn_run(2, "async"),
        "2 nodes, one killed and restarted": lambda: cnn_run(2, "async", restart_the_last),
        "2 nodes, one at a fifth of its speed": lambda: cnn_run(2, "async", slow_the_last),
    }
    results = in_turn(repeats, *runs.values())
    table("The example CNN under Adam", "Rows a second", "Against 1 node", "Test accuracy")
    for name, figures in zip(runs, results, strict=True):
        row(
            name,
            f"{figures['rate']:,.0f}",
            f"{figures['rate'] / results[0]['rate']:.2f}x",
            f"{figures['accuracy']:.1%}",
        )
