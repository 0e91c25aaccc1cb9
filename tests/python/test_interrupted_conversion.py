"""Pauses or kills a node or a Dask worker at random moments while it converts its shards.

WOLFEPACK_MOMENTS says how many moments each test tries.
"""

import faulthandler
import json
import multiprocessing
import os
import random
import re
import shutil
import signal
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import wolfepack as wp

MOMENTS = int(os.environ.get("WOLFEPACK_MOMENTS", "4"))
ROWS = 2_400_000
JOB = {"data.label": "y", "data.validation_fraction": 0.125, "stage.0.max_iterations": 1}
RUN = {"out": "run", "overwrite": True, "node_timeout": 1}
# Long enough for the trainer to give the node up, which cancels its work.
PAUSE_SECONDS = 1.6
# A moment takes a few seconds, so one that takes this long has hung.
HUNG_SECONDS = 120

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def frame():
    a, b = np.random.default_rng(0).integers(-99, 99, (2, ROWS), np.int16)
    return pd.DataFrame({"a": a, "b": b, "y": a + b / 8})


def restart_watchdog():
    # It repeats, since cleaning up after a hang may hang too.
    signal.setitimer(signal.ITIMER_REAL, HUNG_SECONDS, HUNG_SECONDS)


@pytest.fixture(autouse=True)
def watchdog():
    def give_up(*_):
        faulthandler.dump_traceback(sys.__stderr__)
        pytest.fail(f"it has hung for {HUNG_SECONDS} s")

    before = signal.signal(signal.SIGALRM, give_up)
    restart_watchdog()
    yield
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, before)


def outcome():
    summary = json.loads(Path("run/summary.json").read_text())
    return summary["rows"], summary["validation"], summary["parameters_hash"]


def written_by(process):
    """A converter writes at a steady pace, so this is a clock that a busy host does not upset."""
    return int(re.search(r"wchar: (\d+)", Path(f"/proc/{process}/io").read_text())[1])


def has_scratch_file(process):
    for link in Path(f"/proc/{process}/fd").iterdir():
        with suppress(OSError):
            if "cache" in (name := os.readlink(link)) and name.endswith(" (deleted)"):
                return True
    return False


@contextmanager
def disturbing(process, after_bytes, how, counts, replace=lambda: None):
    """Strikes once the process has written so much more, and is seen to be converting."""
    ended, moment = threading.Event(), written_by(process) + after_bytes

    def strike():
        while not ended.wait(0.001):
            if written_by(process) < moment:
                continue
            os.kill(process, signal.SIGSTOP)
            if not has_scratch_file(process):
                os.kill(process, signal.SIGCONT)
                continue
            counts[how] += 1
            if how == "killed":
                os.kill(process, signal.SIGKILL)
                return replace()
            time.sleep(PAUSE_SECONDS)
            return os.kill(process, signal.SIGCONT)

    with ThreadPoolExecutor(1) as thread:
        striking = thread.submit(strike)
        try:
            yield
        finally:
            ended.set()
        striking.result()


def moments(counts):
    """Each is a share of the conversion, and what happens then. One that was missed is redrawn.

    They are drawn from successive stretches, so that even a few meet the survey and the split.
    """
    draw = random.Random(1)
    for _ in range(3 * MOMENTS):
        if (done := counts.total()) < MOMENTS:
            restart_watchdog()
            yield 0.95 * (done + draw.random()) / MOMENTS, ("paused", "killed")[done % 2]
    assert counts.total() == MOMENTS
    print(f"every row and the same bytes: {dict(counts)}")


@contextmanager
def nodes_with_cache(cache):
    """Gives a function that starts one. Forks of a server spare each the imports."""
    context, nodes = multiprocessing.get_context("forkserver"), []
    context.set_forkserver_preload(["wolfepack", "pyarrow.parquet"])

    def start():
        options = {"join": Path("run").absolute(), "cache": cache.absolute(), "evaluators": 1}
        nodes.append(context.Process(target=wp.serve, kwargs=options | {"device": "cpu"}))
        nodes[-1].start()
        return nodes[-1].pid

    try:
        yield start
    finally:
        for node in nodes:
            node.kill()
            node.join()


def test_a_node(frame):
    pytest.importorskip("pyarrow")
    frame[:-200_000].to_parquet("0.parquet")
    frame[-200_000:].to_csv(
        "1.csv.gz", index=False, compression={"method": "gzip", "compresslevel": 1}
    )
    job = JOB | {"data.shards": ["0.parquet", "1.csv.gz"]}
    before = written_by(os.getpid())
    wp.train(None, job, device="cpu", **RUN)
    want, total, counts = outcome(), written_by(os.getpid()) - before, Counter()
    assert want[0] + want[1]["rows"] == ROWS
    for share, how in moments(counts):
        cache = Path("node-cache")
        with (
            nodes_with_cache(cache) as start,
            disturbing(start(), share * total, how, counts, start),
        ):
            wp.train(None, job, listen="127.0.0.1:0", **RUN)
        assert outcome() == want, (share, how)
        # What the node has left in its cache must be whole too.
        wp.train(None, job, device="cpu", cache=cache, **RUN)
        assert outcome() == want, (share, how)
        shutil.rmtree(cache)


def test_a_dask_worker(frame, tmp_path):
    dask = pytest.importorskip("dask")
    dd = pytest.importorskip("dask.dataframe")
    distributed = pytest.importorskip("distributed")
    from wolfepack.dask import train

    options = {"dashboard_address": None, "local_directory": tmp_path, "silence_logs": 50}
    with (
        # A cluster closes a worker for good if it is absent 15 s after it died. One that has been
        # killed again may be restarting just then.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1 day"}),
        distributed.Client(n_workers=2, threads_per_worker=1, **options) as client,
    ):
        parts = dd.from_pandas(frame, npartitions=2)
        workers = client.run(os.getpid).values()
        before = sum(map(written_by, workers))
        train(client, parts, None, JOB, device="cpu", **RUN)
        want, each, counts = outcome(), (sum(map(written_by, workers)) - before) / 2, Counter()
        assert want[0] + want[1]["rows"] == ROWS
        for share, how in moments(counts):
            client.wait_for_workers(2)
            with disturbing(min(client.run(os.getpid).values()), share * each, how, counts):
                train(client, parts, None, JOB, device="cpu", **RUN)
            assert outcome() == want, (share, how)
