"""The kinds of job that a release trains."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import samples

# By what share a resumed run's objective may exceed that of the release's own resume.
OPTIMUM = 1e-4
SAME_BATCHES = 0.02
COMPARABLE = 0.08


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value)


@dataclass
class Job:
    data: Callable
    model: dict = field(default_factory=dict)
    stages: list = field(default_factory=lambda: [{}])
    slack: float = OPTIMUM
    precision: str = "float32"
    sweep: str = ""
    in_first_release: bool = True
    # The releases guessed it, and the current code must be told.
    encoding: str = ""

    @property
    def has_classes(self):
        return self.model.get("loss", "cross_entropy") == "cross_entropy"

    def write(self, folder):
        """Writes job.toml and its data. Returns the path of the unseen data."""
        data, unseen = self.data(folder, np.random.default_rng(1))
        keys = {"seed": 3, "precision": self.precision, "data": data, "model": self.model}
        keys["stage"] = self.stages
        lines = [f"{key} = {_toml(value)}\n" for key, value in keys.items()]
        (folder / "job.toml").write_text("".join(lines))
        return folder / unseen


def _batches(optimizer, rate, **keys):
    return {
        "optimizer": optimizer,
        "learning_rate": rate,
        "batch_size": 32,
        "max_epochs": 20,
    } | keys


def _network(*layers, **keys):
    return {"l2": 0.01, "layers": list(layers), **keys}


def _mixed(*labels, **keys):
    return partial(samples.mixed, label=list(labels or ["y"]), **keys)


_TANH = {"units": 8, "activation": "tanh"}
_CONV = {"type": "conv", "filters": 4, "size": 3, "padding": 1}
_EMBEDDING = {"type": "embedding", "dim": 6}
_LBFGS = {"max_iterations": 150}
_PLAIN = {"precondition": False}
_NGRAMS = partial(samples.text, word_ngrams=2, buckets=500)
_LEVELS = partial(samples.categories, levels=[30, 60, 120, 200])
_MANY_LEVELS = partial(samples.categories, levels=[40, 700])
_VALIDATED = _mixed(validation_fraction=0.25)

_later = partial(Job, in_first_release=False)

JOBS = {
    "table": Job(_mixed()),
    "table-float64": Job(_mixed(class_weight="balanced"), precision="float64"),
    "table-unpreconditioned": Job(_mixed(), stages=[_PLAIN]),
    "table-l1": Job(_mixed(missing="drop"), {"l1": 0.005}),
    "squared": Job(_mixed("amount", "other"), {"loss": "squared"}, [_PLAIN]),
    "huber-bfgs": Job(_mixed("amount"), {"loss": "huber"}, [{"optimizer": "bfgs"}]),
    "poisson-ssbroyden": Job(
        _mixed("count"), {"loss": "poisson"}, [{"optimizer": "ssbroyden"}], precision="float64"
    ),
    "text": Job(samples.text),
    "text-ngrams": Job(_NGRAMS),
    "text-l1": Job(samples.text, {"l1": 0.002}),
    "windows-1252": Job(samples.windows_1252, encoding="windows-1252"),
    "levels": Job(_LEVELS),
    "levels-unpreconditioned": Job(_LEVELS, stages=[_PLAIN]),
    "levels-bfgs": Job(_LEVELS, stages=[{"optimizer": "bfgs"}]),
    "many-levels": Job(_MANY_LEVELS),
    "libsvm": Job(samples.libsvm),
    "libsvm-l1-no-intercept": Job(samples.libsvm, {"l1": 0.002, "intercept": False}),
    "npy": Job(samples.npy, precision="float64"),
    "npy-unpreconditioned": Job(samples.npy, stages=[_PLAIN]),
    "idx": Job(samples.idx),
    "sweep": Job(_VALIDATED, sweep="model.l2=0.3,0.01,0.0001"),
    "sgd": Job(samples.npy, {}, [_batches("sgd", 0.01, momentum=0.9)], SAME_BATCHES),
    "sgd-local-steps": Job(_mixed(), {}, [_batches("sgd", 0.05, local_steps=2)], SAME_BATCHES),
    "adagrad-libsvm": Job(samples.libsvm, {}, [_batches("adagrad", 0.1)], SAME_BATCHES),
    "adam-many-levels": Job(_MANY_LEVELS, {}, [_batches("adam", 0.01)], SAME_BATCHES),
    "adam-async": Job(
        samples.npy, {}, [_batches("adam", 0.02, mode="async", schedule="linear")], COMPARABLE
    ),
    "adam-then-lbfgs": Job(_mixed(), {}, [_batches("adam", 0.01), {}]),
    "lbfgs-then-bfgs": Job(_LEVELS, {}, [{"max_iterations": 2}, {"optimizer": "bfgs"}]),
    "dense": Job(
        _mixed(), _network(_TANH, {"units": 6, "activation": "gelu"}), [_LBFGS], COMPARABLE
    ),
    "dense-npy": Job(samples.npy, _network({"units": 8}), [_LBFGS], COMPARABLE, "float64"),
    "dense-levels": Job(_LEVELS, _network(_TANH), [_LBFGS], COMPARABLE),
    "dense-libsvm": Job(
        samples.libsvm,
        _network({"units": 8, "activation": "sigmoid"}, l2=1e-3),
        [_LBFGS],
        COMPARABLE,
    ),
    "dense-patience": Job(_VALIDATED, _network(_TANH), [{"patience": 30}], COMPARABLE),
    "dropout-patience": Job(
        _VALIDATED,
        _network({"units": 16, "activation": "silu"}, {"type": "dropout", "rate": 0.2}),
        [_batches("adam", 0.01, patience=10, schedule="cosine", clip_norm=1.0)],
        COMPARABLE,
    ),
    "conv-idx": Job(
        samples.idx,
        _network(_CONV, {"type": "max_pool", "size": 2}, _TANH),
        [_batches("adam", 0.01), {"max_iterations": 40}],
        COMPARABLE,
    ),
    "conv-pngs": Job(
        samples.pngs, _network(_CONV, {"type": "avg_pool", "size": 2}), [_LBFGS], COMPARABLE
    ),
    "embedding-sgd": Job(
        _NGRAMS,
        _network(_EMBEDDING, l2=1e-4),
        [_batches("sgd", 4.0, schedule="linear")],
        COMPARABLE,
    ),
    "embedding-adagrad": Job(
        samples.libsvm,
        _network(_EMBEDDING | {"pool": "sum"}),
        [_batches("adagrad", 0.1)],
        COMPARABLE,
    ),
    "embedding-lbfgs": Job(samples.text, _network(_EMBEDDING, l2=1e-3), [_LBFGS], COMPARABLE),
    "dense-squared": Job(
        _mixed("amount"), {"loss": "squared", "layers": [_TANH]}, [_LBFGS], COMPARABLE
    ),
    "tweedie": _later(_mixed("count"), {"loss": "tweedie", "tweedie_power": 1.3}, [_PLAIN]),
    "poisson-unpenalised": _later(_mixed("count"), {"loss": "poisson", "l2": 0.0}),
    "residual": _later(
        samples.idx,
        _network(
            _CONV,
            {"type": "residual", "layers": [_CONV, {"type": "layer_norm"}], "activation": "relu"},
            {"type": "batch_norm", "activation": "tanh"},
        ),
        [_batches("adam", 0.01)],
        COMPARABLE,
    ),
}
