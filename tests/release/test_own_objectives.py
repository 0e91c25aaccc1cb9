"""Runs of `minimize` resume, from Python and from C++."""

import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import progress
import pytest
from builds import HERE
from jobs import OPTIMUM
from numpy.testing import assert_allclose
from own_objectives import OBJECTIVES

pytestmark = pytest.mark.parametrize("stop", ["finish", "limit", "kill"])


def check(released, current, programs, stop, *, is_verified=False):
    """`programs` has each build's command, which takes a run folder and prints the parameters."""
    stopped, reference, resumed = map(Path, ("stopped", "reference", "resumed"))
    status = -signal.SIGKILL if stop == "kill" else 0
    released.run(*programs[released], stopped, stop, status=status)
    assert list(stopped.glob("checkpoints/*.ckpt"))
    expected, found = (
        np.array(
            build.run(*programs[build], shutil.copytree(stopped, run), "finish").split(), float
        )
        for build, run in ((released, reference), (current, resumed))
    )
    if stop == "finish":
        progress.check_unchanged(stopped, resumed, is_verified=is_verified)
        assert found.tolist() == expected.tolist()
    else:
        progress.check_resumed(released, stopped, reference, resumed, OPTIMUM)
        assert_allclose(found, expected, atol=0.01)


@pytest.mark.parametrize("name", OBJECTIVES)
def test_minimize(released, current, name, stop):
    program = [sys.executable, HERE / "own_objectives.py", name]
    programs = {released: program, current: program}
    check(released, current, programs, stop, is_verified=name != "rows-adam")


@pytest.fixture(scope="module")
def mixtures(released, current, tmp_path_factory):
    return {
        build: [build.compile(HERE / "mixture.cpp", tmp_path_factory.mktemp("em") / "mixture")]
        for build in (released, current)
    }


def test_alternation(released, current, mixtures, stop):
    check(released, current, mixtures, stop)
