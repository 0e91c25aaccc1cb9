"""Who may join a run, what its nodes keep, and what many shards cost."""

import os
import resource
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import wolfepack as wp

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can be another user")
# The package is imported first, since the other user may have no way to it.
STRANGER = "import os, sys, wolfepack as wp; os.setgid(54321); os.setuid(54321)\n"


def table(rows, seed=0):
    x, noise = np.random.default_rng(seed).normal(size=(2, rows))
    return pd.DataFrame({"x": x, "y": x + noise})


@contextmanager
def running(*words):
    with subprocess.Popen([sys.executable, *words], stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def trainer(*flags):
    """It has no evaluators, so it ends only once a node has joined."""
    words = "-m wolfepack train --data t.csv --label y --out run --overwrite --evaluators 0"
    with running(*words.split(), *flags) as process:
        while not Path("run/address").exists():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.01)
        yield process, Path("run/address").read_text().strip()


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


@as_root
@pytest.mark.parametrize("host", ["127.0.0.1", "[::1]"])
def test_a_port_on_loopback_admits_only_its_own_user(host):
    if ":" in host and not has_ipv6():
        pytest.skip("this host has no IPv6")
    table(50).to_csv("t.csv", index=False)
    with trainer("--listen", f"{host}:0") as (process, address):
        for insecure in (False, True):
            with running("-c", f"{STRANGER}wp.serve(join='{address}', {insecure=})") as stranger:
                assert "for one user alone" in stranger.communicate(timeout=60)[1]
        wp.serve(join=address if ":" in host else "run")
        said = process.communicate(timeout=60)[1]
    assert process.returncode == 0
    assert "the node is another user's (uid 54321)" in said
    assert said.count("joined with") == 1


def cache_bytes(folder):
    files = [path.stat() for path in Path(folder).rglob("*")]
    assert files and not any(file.st_mode & 0o077 for file in files)
    return sum(file.st_size for file in files)


def test_what_a_node_fetches_is_private_and_replaces_what_it_had():
    sizes = []
    for seed in range(3):
        table(20_000, seed).to_csv("t.csv", index=False)
        Path("run/address").unlink(missing_ok=True)
        with trainer("--listen", "127.0.0.1:0", "--no-shared-memory"):
            Path("t.csv").unlink()  # Or the node would read it for itself.
            wp.serve(join="run", cache="fetched")
        sizes.append(cache_bytes("fetched"))
    assert sizes[0] > 200_000 and len(set(sizes)) == 1


def test_one_changed_shard_leaves_no_old_copies_of_the_others():
    for shard in range(4):
        table(5000, shard).to_csv(f"{shard}.csv", index=False)
    job, sizes = {"data.shards": "*.csv", "data.validation_fraction": 0.1}, []
    for seed in range(4, 7):
        table(5000, seed).to_csv("0.csv", index=False)
        wp.train(None, job, label="y", cache="kept")
        sizes.append(cache_bytes("kept"))
    assert sizes[-1] < 1.05 * sizes[0]


def test_a_rewritten_parquet_folder_leaves_no_old_copy():
    pytest.importorskip("pyarrow")
    Path("t").mkdir()
    sizes = []
    for seed in range(3):
        table(20_000, seed).to_parquet(part := Path(f"t/part-{seed}.parquet"))
        wp.train(data="t", label="y", cache="kept")
        sizes.append(cache_bytes("kept"))
        part.unlink()
    assert sizes[-1] < 1.05 * sizes[0]


def test_a_resume_on_more_rows_says_that_the_data_has_changed():
    job = {"data.shards": "t.csv"}
    table(100)[:80].to_csv("t.csv", index=False)
    wp.train(None, job, label="y", out="run")
    table(100).to_csv("t.csv", index=False)
    with pytest.raises(wp.InputError, match="data has changed"):
        wp.train(None, job, label="y", out="run", resume=True)


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_shards_need_no_open_file_each(kind):
    if kind == "parquet":
        pytest.importorskip("pyarrow")
    rows = table(200 * 300)
    for shard in range(200):
        getattr(rows[shard::200], f"to_{kind}")(f"{shard}.{kind}", index=False)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/proc/self/fd")) + 50, limits[1]))
    try:
        # The second run finds them in the cache.
        found = [wp.train(None, {"data.shards": f"*.{kind}"}, label="y") for _ in range(2)]
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert found[0].objective == found[1].objective
    assert found[0].objective == pytest.approx(wp.train(data=rows, label="y").objective, rel=1e-6)


def test_a_reader_that_a_failed_call_left_half_read_is_not_read_on():
    pa = pytest.importorskip("pyarrow")
    rows = table(4000)
    rows.loc[0, "x"] = np.inf
    model = wp.train(data=rows[1:], label="y").model
    reader = pa.Table.from_pandas(rows).to_reader(100)
    with pytest.raises(wp.InputError, match="no column 'z'"):
        wp.train(data=reader, label="z")
    with pytest.raises(wp.InputError, match="row 1"):
        model.predict(reader)
    with pytest.raises(wp.InputError, match="make a new reader"):
        wp.train(data=reader, label="y")
