import multiprocessing
import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
import traceback
from pathlib import Path

import numpy as np
import pytest
import wolfepack as wp
from scipy import optimize

POINTS = np.random.default_rng(0).normal(size=(50, 3))


def distances(x, start, stop):
    gaps = x - POINTS[start:stop]
    lengths = np.linalg.norm(gaps, axis=1)
    return lengths.sum(), (gaps / lengths[:, None]).sum(axis=0)


@pytest.mark.parametrize(
    "call",
    [
        {"method": "BFGS", "tol": 1e-9},
        {
            "method": "L-BFGS-B",
            "bounds": [(None, 0.5), (0, None)],
            "options": {"maxiter": 99, "maxcor": 5},
        },
        {"bounds": optimize.Bounds(-1, 0.7)},
    ],
)
def test_scipys_call_gives_scipys_answer(call):
    arguments = (lambda x, scale: scale * optimize.rosen(x), [-1, 1], 3)
    jac = lambda x, scale: scale * optimize.rosen_der(x)  # noqa: E731
    ours, theirs = (
        minimize(*arguments, jac=jac, **call) for minimize in (wp.minimize, optimize.minimize)
    )
    assert ours.success
    np.testing.assert_allclose(ours.x, theirs.x, atol=1e-5)
    np.testing.assert_allclose(ours.jac, jac(ours.x, 3))


def test_callbacks_precision_and_a_failed_run(capsys):
    seen = []

    def stop_at_three(intermediate_result):
        seen.append(intermediate_result.x)
        if len(seen) == 3:
            raise StopIteration

    start = np.float32([-1, 1])
    result = wp.minimize(
        optimize.rosen, start, jac=optimize.rosen_der, callback=stop_at_three, progress=True
    )
    assert (result.stop_reason, result.nit, result.x.dtype) == ("callback", 3, np.float32)
    np.testing.assert_array_equal(result.x, seen[-1])
    assert "iteration 3" in capsys.readouterr().err
    failed = wp.minimize(lambda x: (np.nan, x), start)
    assert (failed.success, failed.stop_reason) == (False, "non_finite")


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ({"options": {"adaptive": 1}}, "adaptive"),
        ({"method": "CG"}, "^there is no method 'cg'"),
        ({"history": -1}, "^history must"),
        ({"histroy": 3}, "history"),
        ({"evaluators": -1}, "evaluators cannot be -1"),
        ({"jac": "exact"}, "jac must"),
        ({"bounds": [(1, 0)]}, "above its upper"),
    ],
)
def test_mistakes_are_refused(call, words):
    with pytest.raises(ValueError, match=words):
        wp.minimize(lambda x: (x @ x, 2 * x), [1.0, 2.0], **call)


@pytest.fixture
def with_help():
    parent, helped = os.getpid(), multiprocessing.Event()

    def once_a_worker_has_joined(x, start, stop):
        if os.getpid() != parent:
            helped.set()
        assert helped.wait(60)
        return distances(x, start, stop)

    return once_a_worker_has_joined


def test_any_number_of_processes_and_a_resume_give_the_same_bytes(with_help):
    alone = wp.minimize(distances, np.ones(3), rows=50, evaluators=1)
    folder = {"rows": 50, "out": "run", "resume": True, "evaluators": 3, "objective_id": "own"}
    wp.minimize(with_help, np.ones(3), max_iterations=3, listen="127.0.0.1:0", **folder)
    np.testing.assert_array_equal(wp.minimize(distances, np.ones(3), **folder).x, alone.x)
    with pytest.raises(wp.InputError, match="'other'"):
        wp.minimize(distances, np.ones(3), **(folder | {"objective_id": "other"}))


@pytest.mark.parametrize(
    ("scale", "penalty", "is_refused"),
    [(1 + 1e-12, 0, False), (1.01, 0, True), (1, 0.5, True), (np.nan, 0, True)],
)
def test_a_node_with_another_function_or_other_data_is_refused(scale, penalty, is_refused, recwarn):
    data = np.arange(1.0, 65)
    refusals = []

    def squares(x, start, stop, scale=1, penalty=0):
        errors = x[0] - scale * data[start:stop]
        return errors @ errors + penalty * x[0], [2 * errors.sum() + penalty]

    def serve():
        try:
            wp.serve(squares, args=(scale, penalty), join="run", evaluators=1)
        except wp.InputError as error:
            refusals.append(str(error))
            wp.serve(squares, join="run", evaluators=1)

    node = threading.Thread(target=serve)
    node.start()
    cluster = {"out": "run", "listen": "127.0.0.1:0", "wait_for": 1, "evaluators": 1}
    result = wp.minimize(squares, [0.0], rows=64, **cluster)
    node.join()
    assert result.x == pytest.approx([32.5])
    assert ["another function or other data" in text for text in refusals] == [True] * is_refused
    warned = [str(warning.message) for warning in recwarn]
    assert any(f"/{os.getpid()} was refused" in text for text in warned) == is_refused


def test_a_port_that_nobody_asked_for_is_on_loopback_and_never_insecure(with_help, capsys):
    wp.minimize(with_help, np.ones(3), rows=50, evaluators=2, insecure=True, progress=True)
    listening = next(line for line in capsys.readouterr().err.splitlines() if "Listening" in line)
    assert "127.0.0.1:" in listening and "insecure" not in listening


@pytest.mark.parametrize("evaluators", [1, 2])
@pytest.mark.parametrize(
    ("call", "words"),
    [
        ({"wait_for": 1}, "needs listen"),
        ({"tls": "keys"}, "needs listen"),
        ({"evaluator": 1}, "did you mean 'evaluators'"),
    ],
)
def test_a_mistake_is_refused_with_any_number_of_processes(call, words, evaluators):
    with pytest.raises(wp.InputError, match=words):
        wp.minimize(distances, np.ones(3), rows=50, evaluators=evaluators, **call)


def test_a_worker_that_cannot_join_says_why(command):
    command("certs", "keys")
    os.remove("keys/node.pem")
    options = "rows=50, evaluators=2, tls='keys', listen='127.0.0.1:0', wait_for=1, time_limit=60"
    with start_script(f"wp.minimize(distances, np.ones(3), {options})") as run:
        line = run.stderr.readline()
        run.kill()
    assert "there is no keys/node.pem" in line


@pytest.mark.parametrize("rows", [None, 50])
@pytest.mark.parametrize("kind", [SystemExit, KeyboardInterrupt])
def test_a_request_to_exit_comes_back_as_itself(kind, rows):
    def leave(*_):
        raise kind

    with pytest.raises(kind):
        wp.minimize(leave, np.ones(3), rows=rows)


@pytest.mark.parametrize("in_worker", [False, True])
def test_an_exception_comes_back_with_its_traceback(in_worker):
    parent = os.getpid()

    def faulty_line(x, start, stop):
        if (os.getpid() != parent) == in_worker:
            raise KeyError("bad cell")
        return distances(x, start, stop)

    # It goes on until each process has had a batch.
    endless = {"method": "sgd", "mode": "async", "max_epochs": 0, "batch_size": 5}
    with pytest.raises(KeyError, match="bad cell") as caught:
        wp.minimize(faulty_line, np.ones(3), rows=50, evaluators=2, learning_rate=1e-6, **endless)
    assert "in faulty_line" in "".join(traceback.format_exception(caught.value))


def start_script(text):
    prefix = f"import sys; sys.path.insert(0, {os.path.dirname(__file__)!r})\n"
    prefix += "from test_minimize import *\n"
    return subprocess.Popen(
        [sys.executable, "-c", prefix + text],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def test_a_script_serves_as_a_node():
    with start_script("wp.serve(distances, join='run/address')") as node:
        served = wp.minimize(
            distances, np.ones(3), rows=50, out="run", listen="127.0.0.1:0", evaluators=0
        )
        assert node.wait(60) == 0
    np.testing.assert_array_equal(served.x, wp.minimize(distances, np.ones(3), rows=50).x)


def test_ctrl_c_stops_a_run_that_would_never_end():
    endless = "method='sgd', max_epochs=0, learning_rate=1e-3, rows=50, progress=True"
    with start_script(f"wp.minimize(distances, np.ones(3), {endless})") as run:
        while "iteration" not in (line := run.stderr.readline()):
            assert line
        run.send_signal(signal.SIGINT)
        assert run.communicate(timeout=60)[1].endswith("KeyboardInterrupt\n")


def test_a_plain_function_runs_on_the_callers_thread():
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        wp.minimize(lambda x: (1 / x[0], x), [0.0])
    with start_script(
        "import time\nwp.minimize(lambda x: (print(flush=True), time.sleep(999)), [1])"
    ) as run:
        run.stdout.readline()
        run.send_signal(signal.SIGINT)
        assert run.communicate(timeout=60)[1].endswith("KeyboardInterrupt\n")


def test_scipy_can_drive_it_and_a_result_can_be_pickled():
    result = optimize.minimize(optimize.rosen, [0, 0], jac=optimize.rosen_der, method=wp.minimize)
    copy = pickle.loads(pickle.dumps(result))
    np.testing.assert_allclose(copy.x, [1, 1], atol=1e-7)
    with pytest.raises(ValueError, match="a copy"):
        wp.minimize(optimize.rosen, [0, 0], jac=optimize.rosen_der, continue_from=copy)


def test_scipys_other_ways_to_call():
    lower, upper = [-2, -2], [0.5, 2]
    rosen = (optimize.rosen, [-1, 1])
    options = {"maxls": 30, "iprint": -1, "eps": 1e-8, "maxfun": 1e4}
    for result in (
        wp.minimize(*rosen, bounds=zip(lower, upper, strict=True), options=options),
        wp.minimize(*rosen, (), "L-BFGS-B", None, None, None, np.c_[lower, upper]),
        optimize.minimize(
            *rosen, method=wp.minimize, bounds=np.c_[lower, upper], options={"maxiter": 100}
        ),
    ):
        assert result.success and isinstance(result, optimize.OptimizeResult)
        np.testing.assert_allclose(result.x, [0.5, 0.25], atol=1e-7)
    assert optimize.minimize(*rosen, method=wp.minimize, options={"maxiter": 3}).nit == 3


def test_threads_share_the_rows_once_jax_has_run():
    pytest.importorskip("jax")
    script = """
import jax
jax.numpy.ones(3).sum().block_until_ready()
callers = set()
def noted(*arguments):
    callers.add(threading.get_ident())
    jax.numpy.ones(3).sum().block_until_ready()
    return distances(*arguments)
print(wp.minimize(noted, np.ones(3), jac=True, rows=50, evaluators=2).success, len(callers))
"""
    with start_script(script) as run:
        assert run.communicate(timeout=60)[0] == "True 2\n"


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_released_checkpoint_resumes(version):
    shutil.copytree(Path(__file__).parent / f"../formats/{version}/own", "run")
    seen = []
    call = {"jac": optimize.rosen_der, "bounds": [(-2, 0.5)], "objective_id": "rosenbrock"}
    result = wp.minimize(
        optimize.rosen, [-1.2, 0], out="run", resume=True, callback=seen.append, **call
    )
    assert len(seen) == result.nit - 3
    np.testing.assert_allclose(result.x, [0.5, 0.25], atol=1e-8)


@pytest.mark.parametrize(
    ("name", "solve", "function"),
    [
        ("differences", wp.minimize, optimize.rosen),
        ("squares", wp.least_squares, lambda p: [10 * (p[1] - p[0] ** 2), 1 - p[0]]),
    ],
)
def test_a_released_checkpoint_with_no_gradient_resumes(name, solve, function):
    shutil.copytree(Path(__file__).parent / f"../formats/v2/{name}", "run")
    call = {"out": "run", "resume": True, "objective_id": "rosenbrock"}
    result = solve(function, [-1.2, 0 if name == "differences" else 1], **call)
    assert len(Path("run/metrics.jsonl").read_text().splitlines()) <= result.nit - 2
    np.testing.assert_allclose(result.x, [1, 1], atol=1e-6)
