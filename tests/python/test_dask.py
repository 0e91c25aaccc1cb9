import os
import signal
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import wolfepack as wp

dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")
import wolfepack.dask  # noqa: E402

NETWORK = {
    "model.layers": [{"units": 16, "activation": "tanh"}],
    "stage": [{"max_iterations": 400, "gradient_tolerance": 0}],
}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            dashboard_address=None,
            local_directory=tmp_path_factory.mktemp("dask"),
        ) as cluster,
        distributed.Client(cluster) as own,
    ):
        yield own


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    rows = 12_000
    frame = pd.DataFrame({"a": random.normal(50, 5, rows), "b": random.normal(size=rows)})
    frame["city"] = np.sort(random.choice(["Bern", "Lima", "Oslo", "Rome"], rows))
    frame.loc[::50, "b"] = np.nan
    signal = (frame.a - 50) / 5 + frame.b.fillna(0) + (frame.city == "Oslo")
    frame["y"] = signal + random.logistic(size=rows) > 0
    return frame


pytestmark = pytest.mark.filterwarnings("ignore:Missing cells", "ignore:The other shards")


def test_partitions_give_the_fit_of_one_process(client, frame):
    parts = dd.from_pandas(frame, npartitions=6)
    want = wp.train(data=frame, label="y", validation=frame[frame.city == "Lima"])
    # The filter leaves some partitions empty.
    held = parts[parts.city == "Lima"]
    found = wolfepack.dask.train(client, parts, label="y", validation=held)
    assert found.success
    assert found.objective == pytest.approx(want.objective, rel=1e-7)
    assert found.validation == pytest.approx(want.validation, rel=1e-4)
    assert found.model.predict_proba(frame) == pytest.approx(
        want.model.predict_proba(frame), abs=1e-4
    )
    first_empty = wolfepack.dask.train(client, held, label="y")
    assert first_empty.objective == pytest.approx(
        wp.train(data=held.compute(), label="y").objective, rel=1e-7
    )
    assert not client.list_datasets()


@pytest.mark.parametrize("deaths", [1, 2])
def test_killed_workers_change_no_byte(client, frame, deaths):
    client.wait_for_workers(2, timeout=60)
    parts = dd.from_pandas(frame, npartitions=6)
    want = wolfepack.dask.train(client, parts, "y", NETWORK)
    victims = list(client.run(os.getpid).values())[:deaths]
    ended = threading.Event()

    def kill_once_under_way():
        metrics = Path("run/metrics.jsonl")
        while not ended.is_set():
            if metrics.exists() and metrics.read_text():
                for victim in victims:
                    os.kill(victim, signal.SIGKILL)
                return
            time.sleep(0.002)

    killer = threading.Thread(target=kill_once_under_way)
    killer.start()
    try:
        found = wolfepack.dask.train(client, parts, "y", NETWORK, out="run")
    finally:
        ended.set()
        killer.join()
    assert '"failures": 1' in Path("run/summary.json").read_text()
    assert found.parameters_hash == want.parameters_hash


def test_mistakes_are_named(client, frame):
    parts = dd.from_pandas(frame, npartitions=3)
    with pytest.raises(wp.InputError, match="partition 0 of the frame has no column 'z'"):
        wolfepack.dask.train(client, parts, "z")
    with pytest.raises(TypeError, match="must be a Dask frame"):
        wolfepack.dask.train(client, frame, "y")
    with pytest.raises(ZeroDivisionError):
        wolfepack.dask.train(client, parts.map_partitions(lambda _: 1 / 0, meta=frame[:0]), "y")
    with pytest.raises(wp.InputError, match="device"):
        wolfepack.dask.train(client, parts, "y", device="abacus")


def test_partitions_that_fit_do_not_get_a_worker_killed(tmp_path):
    def small_numbers(seed):
        cells = np.random.default_rng(seed).integers(0, 100, (21, 125_000), np.int8)
        return pd.DataFrame({f"c{i}": column for i, column in enumerate(cells)})

    options = {"dashboard_address": None, "local_directory": tmp_path, "memory_limit": "450MB"}
    with distributed.Client(n_workers=1, threads_per_worker=1, **options) as limited:
        worker = limited.run(os.getpid)
        # These 84 MB are four times as large once converted, and eight times on the way there.
        parts = dd.from_map(small_numbers, range(32))
        job = {"model.loss": "squared", "stage.0.max_iterations": 1}
        wolfepack.dask.train(limited, parts, "c0", job, device="cpu", time_limit=120)
        assert limited.run(os.getpid) == worker
