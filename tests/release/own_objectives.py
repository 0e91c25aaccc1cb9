"""Runs `minimize` with the package on the path: own_objectives.py NAME OUT finish|limit|kill"""

import os
import signal
import sys
import time
from pathlib import Path

import numpy as np

ROWS, SIZE = 200, 20
_BOUNDS = [(-0.3, 0.4), (0, None)] * (SIZE // 2)

OBJECTIVES = {
    "lbfgs": {},
    "float32": {},
    "bounds": {"bounds": _BOUNDS},
    "l1": {"l1": 5.0, "l2": 0.1},
    "bfgs-bounds": {"method": "BFGS", "bounds": _BOUNDS},
    "ssbroyden-l1": {"method": "ssbroyden", "l1": 5.0},
    "rows": {"rows": ROWS, "evaluators": 2, "portions": 4},
    "rows-adam": {
        "rows": ROWS,
        "evaluators": 1,
        "method": "adam",
        "learning_rate": 0.02,
        "batch_size": 50,
        "max_epochs": 30,
    },
}


def main(name, out, stop):
    import wolfepack

    random = np.random.default_rng(2)
    a = random.normal(size=(ROWS, SIZE)) @ (np.eye(SIZE) + 0.2)
    b = a @ random.normal(size=SIZE) / 2 + random.normal(size=ROWS)

    def loss(x, start=0, stop=ROWS):
        errors = a[start:stop] @ x - b[start:stop]
        roots = np.sqrt(1 + errors**2)
        return roots.sum(), a[start:stop].T @ (errors / roots)

    def die(intermediate_result):
        if intermediate_result.nit >= 5:
            while not list(Path(out).glob("checkpoints/*.ckpt")):
                time.sleep(0.001)
            os.kill(os.getpid(), signal.SIGKILL)

    keywords = OBJECTIVES[name] | {"out": out, "resume": True, "objective_id": name}
    if stop == "limit":
        keywords |= {"max_evaluations": 6}
    if stop == "kill":  # With one evaluator, it leaves no process behind.
        keywords |= {"checkpoint": {"every_iterations": 2}, "callback": die, "evaluators": 1}
    start = np.zeros(SIZE, np.float32 if name == "float32" else np.float64)
    print(*wolfepack.minimize(loss, start, **keywords).x.tolist())


if __name__ == "__main__":
    main(*sys.argv[1:])
