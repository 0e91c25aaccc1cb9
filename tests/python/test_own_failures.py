"""A function that raises, hangs, crashes or errs in one worker, and signals during a run."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import wolfepack as wp
from threadpoolctl import threadpool_info

X = np.linspace(0, 2, 6400)
Y = 1.5 * np.exp(-2 * X) + np.random.default_rng(0).normal(0, 0.01, X.size)


def gaps(p, start, stop):
    return p[0] * np.exp(-p[1] * X[start:stop]) - Y[start:stop]


def squares(p, start, stop):
    x, errors = X[start:stop], gaps(p, start, stop)
    return errors @ errors, 2 * np.array([np.ones_like(x), -p[0] * x]) * np.exp(-p[1] * x) @ errors


@contextmanager
def script(text):
    prefix = f"import sys; sys.path.insert(0, {os.path.dirname(__file__)!r})\n"
    prefix += "from test_own_failures import *\n"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", prefix + text], **pipes) as run:
        try:
            yield run
        finally:
            run.kill()


def failing(function, fault, *, in_fork, after=0):
    """Calls `fault` in one kind of worker. The others are slow until it has."""
    parent, calls, has_failed = os.getpid(), [], multiprocessing.RawValue("b")

    def faulty(p, start, stop):
        answer = function(p, start, stop)
        if stop - start == 1:  # The look at the first answer, before the run.
            return answer
        if (os.getpid() != parent) != in_fork:
            time.sleep(0 if has_failed.value else 0.02)
            return answer
        calls.append(None)
        if len(calls) <= after:
            return answer
        has_failed.value = 1
        return fault(answer)

    return faulty


def alone(solve, function):
    return solve(function, [1, 1], rows=X.size, evaluators=1).x


def test_reports_that_come_after_an_exception_do_not_crash():
    text = """
def late(p, start, stop):
    if p[1] > 1.9:
        raise KeyError
    return gaps(p, start, stop)
for _ in range(15):
    with pytest.raises(KeyError):
        wp.least_squares(late, [1, 1], rows=X.size, evaluators=4)
"""
    with script(text) as run:
        assert run.wait(120) == 0


@pytest.mark.filterwarnings("ignore:.*never came back")
@pytest.mark.parametrize(("solve", "function"), [(wp.least_squares, gaps), (wp.minimize, squares)])
def test_the_run_ends_without_a_fork_that_hangs(solve, function):
    hanging = failing(function, lambda _: time.sleep(1e6), in_fork=True, after=8)
    found = solve(hanging, [1, 1], rows=X.size, evaluators=2)
    np.testing.assert_array_equal(found.x, alone(solve, function))
    assert not multiprocessing.active_children()


@pytest.mark.filterwarnings("ignore:Node .* was lost")
def test_the_run_ends_without_a_fork_that_crashes_and_warns_of_it():
    crashing = failing(squares, lambda _: os.kill(os.getpid(), signal.SIGKILL), in_fork=True)
    with pytest.warns(UserWarning, match="1 of 1 worker processes died of SIGKILL"):
        found = wp.minimize(crashing, [1, 1], rows=X.size, evaluators=2)
    np.testing.assert_array_equal(found.x, alone(wp.minimize, squares))


@pytest.mark.parametrize("hang", ["time.sleep(1e6)", "[time.sleep(1e-4) for _ in iter(int, 1)]"])
def test_the_run_and_the_script_end_without_the_callers_own_evaluator(hang):
    text = f"""
hanging = failing(gaps, lambda _: {hang}, in_fork=False, after=3)
with pytest.warns(UserWarning, match="in this process never came back"):
    found = wp.least_squares(hanging, [1, 1], rows=X.size, evaluators=2)
assert found.x.tolist() == alone(wp.least_squares, gaps).tolist()
"""
    with script(text) as run:
        assert run.wait(120) == 0, run.stderr.read()


def test_threads_finish_the_work_of_one_that_hangs(monkeypatch):
    monkeypatch.setattr("wolfepack._launch.can_fork", lambda: False)
    first, released = threading.Lock(), threading.Event()

    def hanging(p, start, stop):
        if start > 0 and first.acquire(blocking=False):
            released.wait()
        return squares(p, start, stop)

    with pytest.warns(UserWarning, match="never came back"):
        found = wp.minimize(hanging, [1, 1], rows=X.size, evaluators=2)
    released.set()
    np.testing.assert_array_equal(found.x, alone(wp.minimize, squares))


def test_a_node_whose_function_hangs_returns_when_the_run_ends():
    is_called, released = threading.Event(), threading.Event()

    def hanging(*_):
        is_called.set()
        released.wait()

    def patient(*arguments):
        time.sleep(0 if is_called.is_set() else 0.02)
        return squares(*arguments)

    cluster = {"out": "run", "listen": "127.0.0.1:0", "wait_for": 1, "objective_id": "decay"}
    with ThreadPoolExecutor() as pool, pytest.warns(UserWarning, match="never came back"):
        node = pool.submit(wp.serve, hanging, join="run", evaluators=1, objective_id="decay")
        try:
            assert wp.minimize(patient, [1, 1], rows=X.size, evaluators=1, **cluster).success
            node.result(60)
        finally:
            released.set()


def test_ctrl_c_ends_a_run_in_which_every_worker_hangs():
    text = """
def hanging(p, start, stop):
    if os.getpid() == parent:
        print(flush=True)
    time.sleep(1e6)
parent = os.getpid()
wp.minimize(hanging, [1, 1], jac=True, rows=X.size, evaluators=2)
"""
    with script(text) as run:
        run.stdout.readline()
        run.send_signal(signal.SIGINT)
        assert run.communicate(timeout=60)[1].endswith("KeyboardInterrupt\n")


def test_ctrl_c_at_any_moment_is_a_keyboard_interrupt_and_leaves_nothing_behind():
    text = """
import gc
gc.disable()  # Python drops a KeyboardInterrupt that comes in a finaliser, in any program.
endless = {"method": "sgd", "max_epochs": 0, "learning_rate": 1e-9, "batch_size": 3200}
before = threadpool_info()
for delay in np.random.default_rng(0).uniform(0, 0.15, 25):
    with pytest.raises(KeyboardInterrupt):
        signal.signal(signal.SIGALRM, lambda *_: os.kill(os.getpid(), signal.SIGINT))
        signal.setitimer(signal.ITIMER_REAL, delay)
        minimize(squares, [1, 1], rows=X.size, evaluators=3, **endless)
    assert not multiprocessing.active_children() and threadpool_info() == before
"""
    with script("from wolfepack import minimize\n" + text) as run:
        assert run.wait(120) == 0, run.stderr.read()


def test_sigterm_saves_and_forks_run_no_handler_of_the_program():
    text = """
signal.signal(signal.SIGHUP, print)
parent = os.getpid()
def noted(*arguments):
    if os.getpid() != parent:
        handlers = [signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGHUP)]
        Path("forked").write_text(str(any(map(callable, handlers))))
    return squares(*arguments)
def stop(_):
    if Path("forked").exists() and Path("forked").read_text():
        Path("seen").write_text(Path("forked").read_text())
        if Path("seen").read_text():
            os.kill(parent, signal.SIGTERM)
endless = {"method": "sgd", "max_epochs": 0, "batch_size": 3200, "callback": stop}
wp.minimize(noted, [1, 1], rows=X.size, evaluators=2, out="run", **endless)
"""
    with script(text) as run:
        assert run.wait(120) == -signal.SIGTERM
    assert list(Path("run/checkpoints").glob("*.ckpt"))
    assert Path("seen").read_text() != "True"


def test_a_fork_that_hangs_does_not_outlive_a_killed_parent():
    text = """
hanging = failing(squares, lambda _: (print(flush=True), time.sleep(1e6)), in_fork=True)
wp.minimize(hanging, [1, 1], rows=X.size, evaluators=2, method="sgd", max_epochs=0)
"""
    with script(text) as run:
        run.stdout.readline()
        run.kill()
        run.communicate(timeout=60)  # The fork holds the pipes open for as long as it lives.


def test_runs_on_several_threads_leave_the_limits_of_blas_as_they_were():
    began, ended = ([threading.Event() for _ in range(3)] for _ in range(2))

    def fit(number):
        """They end in the order in which they began."""

        def overlapping(*arguments):
            began[number].set()
            assert began[-1].wait(60) and (number == 0 or ended[number - 1].wait(60))
            assert {pool["num_threads"] for pool in blas()} == {1}
            return squares(*arguments)

        assert number == 0 or began[number - 1].wait(60)
        wp.minimize(overlapping, [1, 1], jac=True, rows=X.size, evaluators=1, **limits)
        ended[number].set()

    def blas():
        return [pool for pool in threadpool_info() if pool["user_api"] == "blas"]

    limits = {"portions": 1, "max_evaluations": 1}
    wp.minimize(np.square, [1])  # This loads SciPy's BLAS.
    with ThreadPoolExecutor(3) as pool:
        before = blas()
        list(pool.map(fit, range(3)))
        assert blas() == before


@pytest.mark.filterwarnings("error")
def test_forks_of_a_pools_thread_end_cleanly(monkeypatch):
    def once_they_have_ended(workers):
        for worker in workers._all:
            worker.process.join(60)
        return complaint(workers)

    complaint = wp._workers.Workers.complaint
    monkeypatch.setattr("wolfepack._workers.Workers.complaint", once_they_have_ended)
    with ThreadPoolExecutor() as pool:
        fit = pool.submit(wp.least_squares, gaps, [1, 1], rows=X.size, evaluators=2)
        assert fit.result().success


def run_out_of_memory(_):
    raise MemoryError


@pytest.mark.parametrize(
    ("solve", "function", "fault", "words"),
    [
        (wp.least_squares, gaps, run_out_of_memory, r"/\d+ failed: .* out of memory"),
        (wp.least_squares, gaps, lambda values: values * np.nan, r"/\d+ was dropped"),
        (wp.minimize, squares, lambda pair: (np.inf, pair[1]), r"/\d+ was dropped"),
        (wp.minimize, squares, lambda pair: (pair[0], pair[1] * np.nan), r"/\d+ was dropped"),
    ],
)
def test_a_faulty_node_is_dropped_by_name(solve, function, fault, words):
    with pytest.warns(UserWarning, match=words):
        found = solve(failing(function, fault, in_fork=True), [1, 1], rows=X.size, evaluators=3)
    np.testing.assert_array_equal(found.x, alone(solve, function))


def test_a_faulty_node_is_dropped_from_an_asynchronous_stage():
    faulty = failing(squares, lambda pair: (np.nan, pair[1]), in_fork=True)
    with pytest.warns(UserWarning, match="was dropped"):
        found = wp.minimize(
            faulty, [1, 1], rows=X.size, evaluators=2, method="sgd", mode="async", max_epochs=2
        )
    assert found.stop_reason == "max_epochs"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("own_evaluators", [0, 1])
def test_no_node_is_dropped_where_the_function_is_undefined_for_all(own_evaluators):
    undefined = []

    def fenced(p, start, stop):
        if p[0] > 1.55 and start >= X.size // 2:
            undefined.append(None)
            return np.nan, p
        return squares(p, start, stop)

    cluster = {"out": "run", "listen": "127.0.0.1:0", "wait_for": 2, "evaluators": own_evaluators}
    with ThreadPoolExecutor() as pool:
        nodes = [pool.submit(wp.serve, fenced, join="run", evaluators=1) for _ in range(2)]
        found = wp.minimize(fenced, [0.1, 1.9], rows=X.size, **cluster)
        assert [node.result(60) for node in nodes] == [None, None] and undefined
    want = wp.minimize(fenced, [0.1, 1.9], rows=X.size, evaluators=1)
    np.testing.assert_array_equal(found.x, want.x)
