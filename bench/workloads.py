"""What is measured. wolfepack and its peers both start from these definitions."""

import os
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

# gpu_check.py points this at generated files of the same shape.
DATA_VARIABLE = "WOLFEPACK_BENCH_DATA"
IMAGES_NAME = "train-images-idx3-ubyte.gz"
LABELS_NAME = "train-labels-idx1-ubyte.gz"
L2 = 1e-4
# The peers on the softmax and sparse workloads.
SKLEARN_SOLVERS = ("newton-cg", "lbfgs")

# As in examples/wordnet/linear.toml.
SPARSE_L2 = 1e-5
SPARSE_TARGET = 0.7142
EMBED_TABLE_MIB = (53_286 + 2_000_000) * 64 * 4 / 2**20

# The step workload times the optimiser alone, on a separable quadratic in float32.
STEP_PARAMETERS = 10_000_000
STEP_HISTORY = 10
STEP_ITERATIONS = 9

# Whole iterations of the mlp workload are timed after this many, once the history is full.
HISTORY = 20
TIMED_ITERATIONS = 20


def data_file(name: str) -> Path:
    return Path(os.environ.get(DATA_VARIABLE, "/usr/share/datasets/fashion-mnist"), name)


@dataclass(frozen=True)
class Workload:
    hidden: tuple[int, ...]
    target_objective: float
    timed_passes: int
    # Each is a 3 x 3 convolution with padding and ReLU, then a 2 x 2 max pool.
    filters: tuple[int, ...] = ()
    rows: int = 60_000
    activation: str = "relu"
    precision: str = "float32"

    def operations(self) -> int:
        """Of a pass: three products a layer, but the first needs no derivative by its input."""
        multiplies, channels, side = [], 1, 28
        for filters in self.filters:
            multiplies.append(9 * channels * filters * side * side)
            channels, side = filters, side // 2
        multiplies += [a * b for a, b in pairwise((channels * side * side, *self.hidden, 10))]
        return 2 * self.rows * (3 * sum(multiplies) - multiplies[0])


WORKLOADS = {
    "softmax": Workload((), 0.3797, 100),
    "mlp": Workload((256,), 0.38, 9),
    "cnn": Workload((), 0, 5, (16, 32), 10_000),
}
# Shapes that nothing was tuned for.
SHAPES = {
    **{f"{units} units": Workload((units,), 0, 9, rows=20_000) for units in (3, 17, 100, 1000)},
    "100 units, tanh": Workload((100,), 0, 9, rows=20_000, activation="tanh"),
    "100 units, float64": Workload((100,), 0, 9, rows=20_000, precision="float64"),
}
