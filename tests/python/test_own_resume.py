"""A resume of a user's own function is of the same function."""

import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
import wolfepack as wp
from scipy import optimize

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(400, 3))
Y = (X @ [1, -2, 0.5] + RANDOM.logistic(size=400) > 0).astype(float)
ROWS = {"rows": len(X), "evaluators": 1}
FOLDER = {"out": "run", "resume": True}


def logistic(w, start=0, stop=None, y=Y, x=X):
    """At 0 its value is the same for any labels."""
    scores = x[start:stop] @ w.astype(x.dtype)
    labels = y[start:stop].astype(x.dtype)
    loss = (np.logaddexp(0, scores) - labels * scores).sum()
    return loss, (1 / (1 + np.exp(-scores)) - labels) @ x[start:stop]


def residuals(w, start=0, stop=None, y=Y, x=X):
    return x[start:stop] @ w.astype(x.dtype) - y[start:stop].astype(x.dtype)


RUNS = {
    "gradient": (wp.minimize, logistic, {}),
    "differences": (wp.minimize, logistic, {"jac": "2-point"}),
    "penalties": (wp.minimize, logistic, {"l1": 3, "l2": 2, "method": "BFGS"}),
    "bounds": (wp.minimize, logistic, {"bounds": [(-1, 0.7)] * 3}),
    "forks": (wp.minimize, logistic, ROWS | {"evaluators": 2, "portions": 4}),
    "adam": (wp.minimize, logistic, ROWS | {"method": "adam", "batch_size": 50}),
    "async": (wp.minimize, logistic, ROWS | {"method": "sgd", "mode": "async"}),
    "squares": (wp.least_squares, residuals, {}),
    "robust rows": (wp.least_squares, residuals, ROWS | {"loss": "soft_l1"}),
}
every_run = pytest.mark.parametrize("name", RUNS)
stopped_or_finished = pytest.mark.parametrize(
    "limit", [{"max_evaluations": 1}, {"max_evaluations": 4}, {}]
)
pytestmark = pytest.mark.filterwarnings("ignore:parameter")


def run(name, change=lambda function: function, **keywords):
    solve, function, own = RUNS[name]
    return solve(change(function), np.zeros(3), **own, **keywords)


def with_data(**data):
    return lambda function: lambda *arguments: function(*arguments, **data)


def files():
    return {path: path.read_bytes() for path in Path("run").rglob("*") if path.is_file()}


@every_run
@stopped_or_finished
def test_one_other_label_is_refused_and_the_folder_stays_as_it_was(name, limit):
    run(name, **FOLDER, **limit)
    before, other = files(), np.where(np.arange(len(Y)) == 333, 1 - Y, Y)
    if name == "differences" and limit == {"max_evaluations": 1}:
        return assert_is_the_fit_of(other, name)
    with pytest.raises(wp.InputError, match=r"has changed.*overwrite=True") as caught:
        run(name, with_data(y=other), **FOLDER)
    assert caught.value.code == "function_changed"
    assert files() == before
    np.testing.assert_array_equal(run(name, **FOLDER).x, run(name).x)


def assert_is_the_fit_of(labels, name):
    """A run that has only seen its start knows no value that shows the change."""
    found = run(name, with_data(y=labels), **FOLDER)
    np.testing.assert_allclose(found.x, run(name, with_data(y=labels)).x, rtol=1e-5)


@pytest.mark.parametrize("jac", [True, "2-point"])
def test_a_change_that_keeps_the_value_at_the_old_minimum_is_refused(jac):
    old = wp.minimize(logistic, np.zeros(3), jac=jac, **FOLDER).x

    def tilted(w):
        loss, slopes = logistic(w)
        return loss + (w - old).sum(), slopes + 1

    with pytest.raises(wp.InputError, match="has changed"):
        wp.minimize(tilted, np.zeros(3), jac=jac, **FOLDER)


@pytest.mark.parametrize("name", ["gradient", "adam"])
@pytest.mark.parametrize("limit", [{"max_evaluations": 4}, {}])
def test_a_change_that_does_not_show_at_the_start_is_refused(name, limit):
    def with_penalty(function):
        return lambda w, *rows: (function(w, *rows)[0] + w @ w, function(w, *rows)[1] + 2 * w)

    run(name, **FOLDER, **limit)
    with pytest.raises(wp.InputError, match="has changed"):
        run(name, with_penalty, **FOLDER)


@every_run
@stopped_or_finished
@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_other_last_bits_resume(name, limit, kind):
    x = X.astype(kind)
    run(name, with_data(x=x), **FOLDER, **limit)
    nudged = np.nextafter(x, np.random.default_rng(1).choice([-9, 9], x.shape).astype(kind))
    run(name, with_data(x=nudged), **FOLDER)


def test_an_exact_fit_resumes_with_other_last_bits():
    y = X @ [1, 2, 3]
    assert run("squares", with_data(y=y), **FOLDER).cost < 1e-20
    assert run("squares", with_data(y=y * (1 + 1e-15)), **FOLDER).success


@pytest.mark.parametrize("name", ["gradient", "adam", "squares"])
@pytest.mark.parametrize("seed", range(4))
def test_a_random_function_resumes_but_not_with_other_data(name, seed):
    random = np.random.default_rng(seed)

    def noisy(y):
        return lambda f: lambda *rest: f(*rest, y=y, x=X + random.normal(0, 0.003, X.shape))

    first = run(name, noisy(Y), **FOLDER, max_evaluations=4)
    with pytest.raises(wp.InputError, match="has changed"):
        run(name, noisy(1 - Y), **FOLDER)
    assert run(name, noisy(Y), **FOLDER, max_evaluations=9).nfev > first.nfev


def test_nodes_do_the_check_for_a_trainer_that_has_no_evaluator():
    run("gradient", **FOLDER, **ROWS)
    is_over = threading.Event()

    def serve():
        with pytest.raises(wp.Error):
            wp.serve(with_data(y=1 - Y)(logistic), join="run", evaluators=1, retry_seconds=2)
        is_over.set()

    threading.Thread(target=serve).start()
    cluster = {"rows": len(X), "evaluators": 0, "listen": "127.0.0.1:0"}
    with pytest.raises(wp.InputError, match="has changed"):
        run("gradient", lambda _: lambda *_: 1 / 0, **FOLDER, **cluster)
    assert is_over.wait(60)


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_released_checkpoint_refuses_another_function(version):
    shutil.copytree(Path(__file__).parent / f"../formats/{version}/own", "run")
    call = {"jac": optimize.rosen_der, "bounds": [(-2, 0.5)], "objective_id": "rosenbrock"}
    with pytest.raises(wp.InputError, match="has changed"):
        wp.minimize(lambda x: 1.01 * optimize.rosen(x), [-1.2, 0], **call, **FOLDER)


def line(w, start, stop):
    errors = w[0] - np.arange(start, stop)
    return errors @ errors / 2, [errors.sum()]


def test_a_released_checkpoint_of_sgd_keeps_its_batches_and_the_size_of_its_steps():
    saved = Path(__file__).parent / "../formats/v2/own_sgd"
    shutil.copytree(saved / "checkpoints", "run/checkpoints")
    call = {"method": "sgd", "learning_rate": 1e-3, "batch_size": 16, "max_epochs": 3}
    found = wp.minimize(line, [0], rows=100, evaluators=1, **call, **FOLDER)
    assert found.x == pytest.approx([float((saved / "resumed.txt").read_text())], 1e-12)
