"""scripts/soak-modules runs this: SECONDS SEED."""

import itertools
import json
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

import psutil
from cluster import SoakError, usage_of
from soak import DISTURBED_SECONDS, HUNG_SECONDS, growth

# The state takes 1 MiB, so a leak of it in each step would be hundreds of times this.
# A node has 4 descriptors for each of up to 7 peers, and about 10 more while it has a trainer.
MOST_GROWTH = {"MiB": 32, "open files": 40}
MOST_GUESTS = 2
FILES = ("model.safetensors", "best.safetensors")


def start(log, **options):
    script = Path(__file__).with_name("module_job.py")
    # Trainers may be killed faster than they start.
    options["retry_seconds"] = DISTURBED_SECONDS + HUNG_SECONDS
    return subprocess.Popen([sys.executable, script, json.dumps(options)], stdout=log, stderr=log)


def descendants(hosts):
    found = []
    for host in hosts:
        with suppress(psutil.Error):
            found += psutil.Process(host.pid).children(recursive=True)
    return found


class Hosts:
    def __init__(self, out, draw, over_tcp):
        self.out, self.draw, self.over_tcp = str(out), draw, over_tcp
        self.log = out.with_suffix(".log").open("w")
        self.trainer, self.guests, self.wake_at = self.start_trainer(), [], {}
        # It is left alone, so that it lives long enough to show a leak.
        self.veteran = start(self.log, join=self.out, evaluators=1)

    def start_trainer(self):
        options = {"out": self.out, "resume": True, "checkpoint": {"every_seconds": 1}}
        options |= {"listen": "127.0.0.1:0", "over_tcp": self.over_tcp}
        return start(self.log, evaluators=self.draw.randrange(3), **options)

    def victim(self):
        """An evaluator, or the server that forks them."""
        return self.draw.choice(descendants([self.trainer, *self.guests]) or [None])

    def kill_process(self):
        if process := self.victim():
            process.kill()
            return "evaluators or their servers killed"

    def stop_process(self):
        if process := self.victim():
            process.suspend()
            self.wake_at[process] = time.monotonic() + self.draw.choice([0.3, 1, 4])
            return "evaluators or their servers stopped"

    def change_guests(self):
        if len(self.guests) < MOST_GUESTS:
            self.guests.append(start(self.log, join=self.out, evaluators=self.draw.choice([1, 2])))
            return "hosts added"
        guest = self.guests.pop(0)
        guest.kill()
        guest.wait()
        return "hosts killed"

    def stop_trainer(self):
        process = psutil.Process(self.trainer.pid)
        process.suspend()
        self.wake_at[process] = time.monotonic() + self.draw.choice([0.3, 3])
        return "trainers stopped"

    def kill_trainer(self):
        self.trainer.kill()
        self.trainer.wait()
        self.trainer = self.start_trainer()
        return "trainers killed"

    def tend(self):
        for process in [one for one, due in self.wake_at.items() if due <= time.monotonic()]:
            del self.wake_at[process]
            with suppress(psutil.Error):
                process.send_signal(signal.SIGCONT)
        if any(host.poll() for host in (self.trainer, self.veteran, *self.guests)):
            raise SoakError("a host failed")

    def close(self):
        for host in (self.trainer, self.veteran, *self.guests):
            host.kill()
            host.wait()
        self.log.close()


def disturb(hosts, spares_trainer, until, counts):
    """Until the run ends. Returns the growth of each process that lived through it."""
    actions = [hosts.kill_process, hosts.stop_process] * 6 + [hosts.change_guests] * 2
    actions += [hosts.stop_trainer] + ([] if spares_trainer else [hosts.kill_trainer])
    samples = {}
    while hosts.trainer.poll() != 0:
        hosts.tend()
        if time.monotonic() > until + HUNG_SECONDS:
            raise SoakError("the run hangs")
        with suppress(psutil.NoSuchProcess):
            if time.monotonic() < until and (done := hosts.draw.choice(actions)()):
                counts[done] += 1
        time.sleep(hosts.draw.uniform(0, 2))
        for process in descendants([hosts.veteran]) + [hosts.trainer] * spares_trainer:
            samples.setdefault(process.pid, []).extend(filter(None, [usage_of(process)]))
    return [growth(own) for own in samples.values()]


def soak(seconds, seed, folder):
    deadline = time.monotonic() + seconds
    draw, counts, most = random.Random(seed), Counter(), dict.fromkeys(MOST_GROWTH, 0)
    if start(None, out=str(folder / "alone")).wait(HUNG_SECONDS):
        raise SoakError("the undisturbed run failed")
    out = folder / "run"
    for number in itertools.count():
        shutil.rmtree(out, ignore_errors=True)
        until = min(deadline, time.monotonic() + DISTURBED_SECONDS)
        with closing(Hosts(out, draw, over_tcp=number % 2 == 1)) as hosts:
            growths = disturb(hosts, number % 3 == 2, until, counts)
        if any(
            (out / name).read_bytes() != (folder / "alone" / name).read_bytes() for name in FILES
        ):
            raise SoakError(f"run {number} ended with other bytes")
        for unit, amount in itertools.chain(*(found.items() for found in growths)):
            most[unit] = max(most[unit], amount)
            if amount > MOST_GROWTH[unit]:
                raise SoakError(f"in run {number}, a process grew by {amount:.1f} {unit}")
        workers = json.loads((out / "summary.json").read_text())["workers"]
        counts["MiB between nodes"] += sum(each["peer_bytes"] for each in workers) // 2 // 2**20
        counts["runs with the same bytes"] += 1
        print(f"run {number}: the same bytes", file=sys.stderr)
        if time.monotonic() >= deadline:
            break
    for what, count in sorted(counts.items()):
        print(f"{count:6} {what}")
    print("the most growth:", ", ".join(f"{amount:.1f} {unit}" for unit, amount in most.items()))


def main():
    seconds, seed = sys.argv[1:]
    folder = Path(tempfile.mkdtemp(prefix="wolfepack-soak-"))
    try:
        soak(float(seconds), int(seed), folder)
    except SoakError as error:
        sys.exit(f"soak: {error}; see {folder / 'run.log'}")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
