"""The command opens the models and the runs of each kind of job."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import progress
import pytest
from jobs import JOBS, OPTIMUM
from numpy.testing import assert_allclose
from safetensors.numpy import load_file
from trained import Trained

ROUNDING = {"float32": 2e-5, "float64": 1e-9}


@pytest.fixture(scope="module", params=JOBS)
def old(request, released, tmp_path_factory):
    if released.is_first and not JOBS[request.param].in_first_release:
        pytest.skip("release 0.1 cannot train it")
    trained = Trained(JOBS[request.param], tmp_path_factory.mktemp(request.param), released)
    trained.finish(released, trained.folder / "finished")
    return trained


def assert_rounding(found, expected, precision):
    assert_allclose(found, expected, rtol=ROUNDING[precision], atol=ROUNDING[precision])


def test_predicts(old, released, current):
    model = old.folder / "finished/model.wolf"
    *names, values = old.predict(current, model)
    *expected_names, expected = old.predict(released, model)
    assert names == expected_names
    assert_rounding(values, expected, old.job.precision)
    json.loads(current.command("inspect", model.parent, "--json"))


def test_exports(old, released, current):
    for name, build in (("old", released), ("new", current)):
        for ending in ("safetensors", "onnx"):
            build.command("export", old.folder / "finished/model.wolf", f"{name}.{ending}")
    tensors = load_file("new.safetensors")
    for name, expected in load_file("old.safetensors").items():
        assert_rounding(tensors[name], expected, old.job.precision)

    graphs = [onnxruntime.InferenceSession(f"{name}.onnx") for name in ("new", "old")]
    given = graphs[1].get_inputs()[0]
    shape = [size if isinstance(size, int) else 5 for size in given.shape]
    random = np.random.default_rng(0)
    rows = random.integers(0, 20, shape) if "int" in given.type else random.random(shape, "float32")
    found, expected = (graph.run(["logits"], {"input": rows})[0] for graph in graphs)
    assert_allclose(found, expected, rtol=1e-4, atol=1e-4)


def test_leaves_finished(old, released, current):
    finished = old.folder / "finished"
    resumed = shutil.copytree(finished, Path("resumed"))
    old.resume(current, resumed)
    progress.check_unchanged(finished, resumed, "batch_size" in old.job.stages[-1])
    found, expected = old.predict(current, resumed), old.predict(released, finished)
    assert_rounding(found[2], expected[2], old.job.precision)


@pytest.mark.parametrize("stop", ["limit", "kill"])
def test_resumes(old, released, current, stop):
    stopped, reference, resumed = map(Path, ("stopped", "reference", "resumed"))
    getattr(old, stop)(released, stopped)
    for build, run in ((released, reference), (current, resumed)):
        shutil.copytree(stopped, run)
        if stop == "limit":  # Over the cache that the release left.
            old.resume(build, run)
        else:  # With an empty cache, from the job that the release wrote, if it had.
            saved = None if old.job.sweep else run / "job.toml"
            old.resume(build, run, "--cache", f"{run}-cache", file=saved)
    if stop == "limit":
        assert progress.summary(stopped)["stop_reason"] == "max_evaluations"

    parts = [part.relative_to(reference) for part in sorted(reference.glob("sweep/*"))]
    patience = "patience" in old.job.stages[-1]
    for part in parts or ["."]:
        runs = (run / part for run in (stopped, reference, resumed))
        progress.check_resumed(released, *runs, old.job.slack, patience)
    header, _, values = old.predict(current, resumed)
    expected_header, _, expected = old.predict(released, reference)
    assert header == expected_header
    if old.job.slack == OPTIMUM:
        # A lower objective must not come from reading the data in another way.
        assert progress.summary(resumed)["success"]
        assert_allclose(values, expected, rtol=0.02, atol=0.02)
