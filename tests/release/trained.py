"""Has a build train one job, and stops it in each way."""

import csv
import io
import shutil
import signal
import subprocess
import time

import numpy as np
from builds import TIMEOUT


class Trained:
    def __init__(self, job, folder, released):
        self.job = job
        self.released = released
        self.folder = folder
        self.file = folder / "job.toml"
        self.unseen = job.write(folder)

    def words(self, run, *flags, file=None):
        sweep = ["--sweep", self.job.sweep] if self.job.sweep else []
        host = ["--device", "cpu", "--evaluators", 2, "--quiet"]
        return ["train", file or self.file, "--out", run, *host, *sweep, *flags]

    def encoding(self, build):
        is_needed = self.job.encoding and build is not self.released
        return ["--set", f"data.encoding={self.job.encoding}"] if is_needed else []

    def resume(self, build, run, *flags, file=None):
        build.command(*self.words(run, "--resume", *self.encoding(build), *flags, file=file))

    def finish(self, build, run):
        build.command(*self.words(run))

    def limit(self, build, run):
        """Within the last stage, and with batches in the middle of an epoch."""
        last = len(self.job.stages) - 1
        count = 70 if "batch_size" in self.job.stages[last] else 4 if build.is_first else 2
        build.command(*self.words(run, "--set", f"stage.{last}.max_evaluations={count}"))

    def kill(self, build, run):
        """Soon after the fourth checkpoint, in a sweep of its second value."""
        watched = run / "sweep/1" if self.job.sweep else run
        words = self.words(run, "--set", "checkpoint.every_iterations=1")
        for _ in range(20):  # So small a run can end first.
            shutil.rmtree(run, ignore_errors=True)
            deadline = time.monotonic() + TIMEOUT
            with build.start("nice", build.program, *words, stderr=subprocess.PIPE) as process:
                while process.poll() is None and time.monotonic() < deadline:
                    if any(int(file.stem) >= 4 for file in watched.glob("checkpoints/*.ckpt")):
                        break
                    time.sleep(0.0002)
                process.kill()
                assert process.wait() in (0, -signal.SIGKILL), process.stderr.read()
            if not (watched / "model.wolf").exists():
                assert list(watched.glob("checkpoints/*.ckpt"))
                return
        raise AssertionError("the run always ended before it could be killed")

    def predict(self, build, model):
        """The header, the cells that are text, and those that are numbers."""
        flags = ["--probabilities"] if self.job.has_classes else []
        header, *rows = csv.reader(
            io.StringIO(build.command("predict", model, self.unseen, *flags, *self.encoding(build)))
        )
        cells = np.array(rows)
        numeric = np.char.startswith(header, "p_" if self.job.has_classes else "prediction")
        return header, cells[:, ~numeric].tolist(), cells[:, numeric].astype(float)
