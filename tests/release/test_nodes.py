"""A release's node either serves the current trainer, or is told that their versions differ."""

import subprocess

from builds import TIMEOUT
from jobs import JOBS
from trained import Trained


def test_an_old_node_works_or_is_refused_by_version(released, current, tmp_path):
    job = Trained(JOBS["dense-npy"], tmp_path, released).file
    words = ["train", job, "--out", tmp_path / "run", "--evaluators", 0, "--listen", "127.0.0.1:0"]
    with current.start(current.program, *words) as trainer:
        try:
            node = subprocess.run(
                [released.program, "node", "--join", tmp_path / "run/address"],
                capture_output=True,
                encoding="utf-8",
                timeout=TIMEOUT,
            )
        finally:
            trainer.kill()
    assert node.returncode == 0 or "they must be the same" in node.stderr, node.stderr
