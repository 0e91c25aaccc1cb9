"""One run's processes, on loopback, and what can be done to them."""

import re
import signal
import subprocess
import time
from pathlib import Path

NODE_TIMEOUT = 2


class SoakError(Exception):
    pass


def usage_of(process):
    """Its private and shared memory in MiB, and its open files. None if it has ended."""
    try:
        status = Path(f"/proc/{process.pid}/status").read_text()
        files = len(list(Path(f"/proc/{process.pid}/fd").iterdir()))
    except OSError:
        return None
    sizes = re.findall(r"^Rss(?:Anon|Shmem):\s+(\d+)", status, re.M)
    return (sum(map(int, sizes)) / 1024, files) if sizes else None


class Cluster:
    def __init__(self, program, job, out, draw):
        self.program, self.job, self.out, self.draw = program, job, out, draw
        self.job_file = out.parent / "job.toml"
        self.log = out.with_suffix(".log").open("w")
        self.nodes = []
        self.wake_at = {}
        self.trainer = self.start_trainer()
        # It is left alone, so that it lives long enough to show a leak.
        self.veteran = self.start_node()

    def start(self, *words):
        flags = ("--device", "cpu", "--cache", self.out.parent / "cache")
        command = list(map(str, (self.program, *words, *flags)))
        return subprocess.Popen(command, stdout=self.log, stderr=self.log)

    def start_trainer(self):
        listen = ("--listen", "127.0.0.1:0", "--node-timeout", NODE_TIMEOUT)
        evaluators = ("--evaluators", 0 if self.job.sharded else self.draw.randrange(3))
        out = ("--out", self.out, "--resume")
        return self.start("train", self.job_file, *out, *listen, *evaluators)

    def start_node(self):
        tcp = ("--no-shared-memory",)
        links = [tcp, tcp, tcp, tcp, (*tcp, "--no-peers")] if self.job.relayed else [(), tcp]
        link = self.draw.choice(links)
        evaluators = ("--evaluators", self.draw.randint(1, 2))
        return self.start("node", "--join", self.out / "address", *link, *evaluators)

    def tend(self):
        """Wakes stopped nodes, and raises if a process has failed by itself."""
        for node, moment in list(self.wake_at.items()):
            if time.monotonic() >= moment:
                node.send_signal(signal.SIGCONT)
                del self.wake_at[node]
        for process in (self.trainer, self.veteran, *self.nodes):
            if process.poll():
                raise SoakError(f"{process.args[1]} ended with status {process.returncode}")

    def close(self):
        for process in (self.trainer, self.veteran, *self.nodes):
            process.kill()
            process.wait()
        self.log.close()

    # Each of these returns what it did, or None if it could not.

    def add_node(self):
        if len(self.nodes) == (5 if self.job.relayed else 3):
            return None
        self.nodes.append(self.start_node())
        return "nodes added"

    def kill_node(self):
        if not self.nodes:
            return None
        node = self.nodes.pop(self.draw.randrange(len(self.nodes)))
        node.send_signal(self.draw.choice([signal.SIGKILL, signal.SIGTERM]))
        node.send_signal(signal.SIGCONT)
        node.wait(60)
        return "nodes killed"

    def stop_node(self):
        awake = [node for node in self.nodes if node not in self.wake_at]
        if not awake:
            return None
        node = self.draw.choice(awake)
        node.send_signal(signal.SIGSTOP)
        self.wake_at[node] = time.monotonic() + self.draw.uniform(0, 2 * NODE_TIMEOUT)
        return "nodes stopped"

    def kill_trainer(self, *, damage=False):
        self.trainer.send_signal(self.draw.choice([signal.SIGKILL, signal.SIGTERM]))
        self.trainer.wait(60)
        damaged = damage and self.damage_newest()
        self.trainer = self.start_trainer()
        return "trainers killed, with a checkpoint damaged" if damaged else "trainers killed"

    def kill_trainer_and_damage(self):
        return self.kill_trainer(damage=True)

    def damage_newest(self):
        checkpoints = sorted(self.out.glob("checkpoints/*.ckpt"))
        if len(checkpoints) < 2:
            return False
        content = bytearray(checkpoints[-1].read_bytes())
        if not content:
            return False
        place = self.draw.randrange(len(content))
        content[place] ^= 1 << self.draw.randrange(8)
        checkpoints[-1].write_bytes(self.draw.choice([content, content[:place]]))
        return True
