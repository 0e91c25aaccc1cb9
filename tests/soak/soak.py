"""scripts/soak runs this: PROGRAM SECONDS SEED."""

import itertools
import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path
from statistics import median

from cluster import Cluster, SoakError, usage_of
from jobs import JOBS, write_data

# After this long, a run is left alone, and it then has this much longer to finish.
DISTURBED_SECONDS = 120
HUNG_SECONDS = 300
# From a run's second quarter to its last. A leak of one vector a pass would be several times this.
MOST_GROWTH = {"MiB": 6, "open files": 16}
# Besides, a pool may keep 32 idle vectors in double, as when an L1 working set changes size.
POOLED_BYTES_PER_PARAMETER = 32 * 8
# A shorter run is still setting up, and could not show a leak beside that.
LEAST_PASSES_FOR_GROWTH = 100


def growth(samples):
    quarter = len(samples) // 4
    if quarter < 3:
        return {}
    early, late = samples[quarter : 2 * quarter], samples[-quarter:]
    return {
        unit: median(s[i] for s in late) - median(s[i] for s in early)
        for i, unit in enumerate(MOST_GROWTH)
    }


def disturb(cluster, spares_trainer, until, counts):
    """Until the run ends. Returns the growth of each process that lived through it."""
    actions = [cluster.add_node, cluster.add_node, cluster.kill_node, cluster.stop_node] * 2
    watched = {cluster.veteran: []}
    if spares_trainer:
        watched[cluster.trainer] = []
    else:
        actions += [cluster.kill_trainer, cluster.kill_trainer_and_damage]
    while cluster.trainer.poll() != 0:
        cluster.tend()
        if time.monotonic() > until + HUNG_SECONDS:
            raise SoakError("the run hangs")
        if time.monotonic() < until and (done := cluster.draw.choice(actions)()):
            counts[done] += 1
        time.sleep(cluster.draw.uniform(0, 0.4))
        for process, samples in watched.items():
            samples.extend(filter(None, [usage_of(process)]))
    return [growth(samples) for samples in watched.values()]


def undisturbed(program, job, folder):
    flags = ("--out", folder / "alone", "--overwrite", "--cache", folder / "cache", "--quiet")
    command = [program, "train", job, "--device", "cpu", *flags]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, timeout=HUNG_SECONDS)
    return (folder / "alone/model.wolf").read_bytes()


def soak(program, seconds, seed, folder):
    deadline = time.monotonic() + seconds
    draw, counts, most, models = random.Random(seed), Counter(), dict.fromkeys(MOST_GROWTH, 0), {}
    write_data(folder)
    job, out = folder / "job.toml", folder / "run"
    for number, name in enumerate(itertools.cycle(JOBS)):
        job.write_text(JOBS[name].text)
        if name not in models:
            models[name] = undisturbed(program, job, folder)
        shutil.rmtree(out, ignore_errors=True)
        until = min(deadline, time.monotonic() + DISTURBED_SECONDS)
        with closing(Cluster(program, JOBS[name], out, draw)) as cluster:
            growths = disturb(cluster, number % 4 == 3, until, counts)
        if (out / "model.wolf").read_bytes() != models[name]:
            raise SoakError(f"run {number}, {name}, ended with other bytes")
        summary = json.loads((out / "summary.json").read_text())
        pooled = {"MiB": summary["parameters"] * POOLED_BYTES_PER_PARAMETER / 2**20}
        if summary["evaluations"] < LEAST_PASSES_FOR_GROWTH:
            growths = []
        for unit, amount in itertools.chain(*(found.items() for found in growths)):
            most[unit] = max(most[unit], amount)
            if amount > MOST_GROWTH[unit] + pooled.get(unit, 0):
                raise SoakError(f"in run {number}, {name}, a process grew by {amount:.1f} {unit}")
        workers = summary["workers"]
        # Both ends count each byte.
        counts["MiB between nodes"] += sum(each["peer_bytes"] for each in workers) // 2 // 2**20
        counts["runs with the same bytes"] += 1
        print(f"run {number}, {name}: the same bytes", file=sys.stderr)
        if time.monotonic() >= deadline:
            break
    if number >= len(JOBS) and not counts["MiB between nodes"]:
        raise SoakError("no vector was relayed")
    for what, count in sorted(counts.items()):
        print(f"{count:6} {what}")
    print("the most growth:", ", ".join(f"{amount:.1f} {unit}" for unit, amount in most.items()))


def main():
    program, seconds, seed = sys.argv[1:]
    folder = Path(tempfile.mkdtemp(prefix="wolfepack-soak-"))
    try:
        soak(program, float(seconds), int(seed), folder)
    except SoakError as error:
        sys.exit(f"soak: {error}; see {folder / 'run.log'}")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
