"""Every argument of SciPy's calls is honoured, or refused by name, or only steers the path."""

import inspect
import pickle
import warnings
from functools import partial

import numpy as np
import pytest
import wolfepack as wp
from scipy import optimize, sparse
from scipy.optimize._lbfgsb_py import _minimize_lbfgsb
from scipy.optimize._optimize import _minimize_bfgs

X = np.linspace(0.1, 4, 60)
SIGMA = np.random.default_rng(0).uniform(0.05, 0.2, X.size)
Y = 2.5 * np.exp(-1.3 * X) + SIGMA * np.random.default_rng(1).standard_t(3, X.size)
HAS_NAN = np.where(np.arange(X.size) == 7, np.nan, Y)
pytestmark = pytest.mark.filterwarnings("ignore:parameter", "ignore::DeprecationWarning")


def decay(x, height, rate):
    return height * np.exp(-rate * x)


def slopes(x, height, rate):
    return np.c_[np.exp(-rate * x), -height * x * np.exp(-rate * x)]


def gaps(p, shift=0):
    return decay(X, *p) - Y - shift


def valley(p, shift=0):
    return optimize.rosen(p - shift) + 1


def stop(_):
    raise StopIteration


def squares(library, **call):
    fit = library.least_squares(**{"fun": gaps, "x0": [1, 1]} | call)
    return np.r_[fit.x, fit.cost] if fit.success else fit.status


def curve(library, **call):
    try:
        fit = library.curve_fit(**{"f": decay, "xdata": X, "ydata": Y} | call)
    except wp.InputError:
        raise
    except RuntimeError:
        return 0
    return np.r_[fit[0], fit[1].ravel(), fit[2]["fvec"] if len(fit) > 2 else []]


def minimum(library, **call):
    found = library.minimize(**{"fun": valley, "x0": [-1, 1], "method": "L-BFGS-B"} | call)
    return np.r_[found.x, found.fun] if found.success else found.status


def option(library, method="L-BFGS-B", **options):
    return minimum(library, method=method, options=options)


def changes(value, **others):
    """The result changes, to what SciPy gives."""
    return "changes", value, others


def steers(value, **others):
    """The result is the same minimum."""
    return "steers", value, others


def refused(value, **others):
    return "refused", value, others


OF_LEAST_SQUARES = {
    "fun": [changes(partial(gaps, shift=0.1)), refused(lambda p: np.ma.masked_less(gaps(p), 0))],
    "x0": [steers([3, 2]), refused([1, 5], bounds=(0, 4)), refused(np.ma.masked_less([1, 2], 2))],
    "jac": [
        steers("3-point"),
        steers("cs"),
        steers(lambda p: slopes(X, *p)),
        steers(lambda p: sparse.csr_array(slopes(X, *p))),
        steers(lambda p: sparse.linalg.aslinearoperator(slopes(X, *p))),
        refused("exact"),
    ],
    "bounds": [
        changes((0, [9, 1.1])),
        changes(optimize.Bounds([0, 0], [2, 2])),
        refused((0, 1, 2)),
    ],
    "method": [steers("lm"), steers("dogbox"), refused("newton")],
    "ftol": [steers(1e-12), refused(-1)],
    "xtol": [steers(1e-12)],
    "gtol": [steers(1e-10), refused(-1)],
    "x_scale": [steers("jac"), steers([2, 0.5]), refused("auto"), refused([1, 0])],
    "loss": [changes("cauchy"), refused(lambda z: [z, z * 0 + 1, z * 0])],
    "f_scale": [changes(0.1, loss="huber"), refused(0, loss="huber")],
    "diff_step": [steers(1e-5), refused([1, 2, 3]), refused(np.nan)],
    "tr_solver": [steers("lsmr"), refused("cg")],
    "tr_options": [steers({"regularize": False})],
    "jac_sparsity": [steers(np.ones((X.size, 2)))],
    "max_nfev": [changes(2), refused(0)],
    "verbose": [steers(1), refused(3)],
    "args": [changes((0.1,))],
    "kwargs": [changes({"shift": 0.1})],
    "callback": [changes(stop), refused(1)],
    "workers": [steers(2), refused(map), refused(2, evaluators=1)],
}
OF_CURVE_FIT = {
    "f": [changes(lambda x, a, b: a / (b + x))],
    "xdata": [changes(list(2 * X)), refused(X * HAS_NAN), refused(X + 1j)],
    "ydata": [changes(2 * Y), changes(0, f=lambda x, a, b: decay(x, a, b) - 2 * Y), refused([])],
    "p0": [steers([3, 2]), refused([1, 5], bounds=(0, 4)), refused([[1, 1]])],
    "sigma": [changes(SIGMA), changes(np.diag(SIGMA**2) + 1e-3), refused(SIGMA[1:])],
    "absolute_sigma": [changes(True)],
    "check_finite": [steers(False)],
    "bounds": [changes((0, [9, 9]), loss="soft_l1", f_scale=0.1)],
    "method": [steers("dogbox"), refused("newton")],
    "jac": [steers(slopes), refused(True)],
    "full_output": [changes(True)],
    "nan_policy": [
        changes("omit", ydata=HAS_NAN, sigma=SIGMA),
        refused("raise", ydata=HAS_NAN, check_finite=False),
        refused("omit", ydata=HAS_NAN, check_finite=True),
        refused("propagate"),
    ],
    # These go to SciPy's leastsq.
    "args": [refused((1,))],
    "Dfun": [refused(slopes)],
    "col_deriv": [refused(True)],
    "ftol": [steers(1e-12)],
    "xtol": [steers(1e-12)],
    "gtol": [steers(1e-10)],
    "maxfev": [changes(2), steers(0), refused(-1), refused(5, max_nfev=9)],
    "epsfcn": [steers(1e-10)],
    "factor": [steers(1)],
    "diag": [steers([1, 2])],
}
OF_MINIMIZE = {
    "fun": [changes(partial(valley, shift=1)), refused(1)],
    "x0": [steers([2, 2]), refused([[1, 1]]), refused(np.ma.masked_less([1, 2], 2))],
    "args": [changes(1), changes((1,))],
    "method": [steers("BFGS"), steers(None), refused("CG"), refused("BFGS", optimizer="lbfgs")],
    "jac": [steers(optimize.rosen_der), steers("3-point"), steers(False), refused("exact")],
    "hess": [refused(optimize.rosen_hess), refused(np.eye(2)), refused("2-point")],
    "hessp": [refused(optimize.rosen_hess_prod)],
    "bounds": [changes([(None, 0.5), (0, None)]), refused([0, 1])],
    "constraints": [refused({"type": "eq", "fun": sum}), steers([])],
    "tol": [steers(1e-9), refused(-1), refused(1e-3, method="adam", jac=optimize.rosen_der)],
    "callback": [changes(stop), refused(1)],
    "options": [changes({"maxiter": 2})],
}
OF_OPTIONS = {
    "maxiter": [changes(2), changes(0), steers(np.inf), refused(-1), refused(2, method="adam")],
    "maxfun": [changes(9), refused(0)],
    "maxcor": [steers(3), refused(0), refused(3, method="BFGS")],
    "ftol": [steers(1e-14), refused(-1)],
    "gtol": [steers(1e-7), refused(-1)],
    "norm": [steers(2, gtol=1e-6)],
    "eps": [steers(1e-7), refused(np.inf), refused(1e-7, method="sgd")],
    "finite_diff_rel_step": [steers(1e-7), refused([1, 2, 3])],
    "disp": [steers(True)],
    "iprint": [steers(1)],
    "maxls": [steers(5)],
    "c1": [steers(0.01)],
    "c2": [steers(0.5)],
    "xrtol": [steers(1e-9)],
    "workers": [steers(2), refused(map)],
    "return_all": [refused(True)],
    "hess_inv0": [refused(np.eye(2))],
}
TABLES = {
    squares: OF_LEAST_SQUARES,
    curve: OF_CURVE_FIT,
    minimum: OF_MINIMIZE,
    option: OF_OPTIONS,
}


def names_of(*functions):
    parameters = [p for f in functions for p in inspect.signature(f).parameters.values()]
    return {p.name for p in parameters if p.kind != p.VAR_KEYWORD}


def test_the_tables_have_every_argument_of_scipys():
    assert names_of(optimize.least_squares) <= OF_LEAST_SQUARES.keys()
    assert names_of(optimize.curve_fit, optimize.leastsq) - {"func", "x0"} <= OF_CURVE_FIT.keys()
    assert names_of(optimize.minimize) <= OF_MINIMIZE.keys()
    assert names_of(_minimize_lbfgsb, _minimize_bfgs) - OF_MINIMIZE.keys() <= OF_OPTIONS.keys()


@pytest.mark.parametrize(
    ("call", "name", "case"),
    [
        pytest.param(call, name, case, id=f"{call.__name__}-{name}-{case[0]}")
        for call, table in TABLES.items()
        for name, cases in table.items()
        for case in cases
    ],
)
def test_an_argument_of_scipys(call, name, case):
    kind, value, others = case
    given = {name: value} | others
    if kind == "refused":
        with pytest.raises((ValueError, TypeError), match=rf"\b{name}\b"):
            call(wp, **given)
        return
    ours, usual = call(wp, **given), call(wp)
    is_usual = np.shape(ours) == np.shape(usual) and np.allclose(ours, usual, rtol=1e-4)
    assert is_usual == (kind == "steers")
    if kind == "changes":
        np.testing.assert_allclose(ours, call(optimize, **given), rtol=2e-3, atol=1e-4)


def in_rows(p, start, stop):
    return gaps(p)[start:stop]


def rows_loss(p, start, stop):
    errors = in_rows(p, start, stop)
    return errors @ errors, 2 * errors @ slopes(X[start:stop], *p)


def refuses(words, call):
    with pytest.raises((ValueError, TypeError), match=words):
        call()
    return True


def resumes_only_with_its_id(solve, function):
    solve(function, [1, 1], objective_id="a", out="run")
    again = partial(solve, function, [1, 1], objective_id="b", out="run", resume=True)
    return refuses("objective.id", again)


OUR_OWN = {
    (wp.minimize, "x_scale"): lambda: refuses(
        "x_scale", lambda: wp.minimize(rows_loss, [1, 1], rows=60, method="adam", x_scale=2)
    ),
    (wp.minimize, "errors"): lambda: np.allclose(
        wp.minimize(valley, [0, 0], errors=True).covariance,
        np.linalg.inv(optimize.rosen_hess([1, 1])),
        rtol=1e-3,
    ),
    (wp.minimize, "rows"): lambda: np.allclose(
        wp.minimize(rows_loss, [1, 1], rows=60, evaluators=1).x, squares(wp)[:2]
    ),
    (wp.minimize, "objective_id"): lambda: resumes_only_with_its_id(wp.minimize, valley),
    (wp.minimize, "continue_from"): lambda: (
        wp.minimize(valley, [-1, 1], continue_from=wp.minimize(valley, [-1, 1])).nit < 5
    ),
    (wp.least_squares, "absolute_errors"): lambda: np.allclose(
        wp.least_squares(gaps, [1, 1], absolute_errors=True).covariance,
        optimize.curve_fit(decay, X, Y, absolute_sigma=True)[1],
        rtol=1e-3,
    ),
    (wp.least_squares, "rows"): lambda: np.allclose(
        squares(wp, fun=in_rows, rows=60, evaluators=1), squares(wp)
    ),
    (wp.least_squares, "objective_id"): lambda: resumes_only_with_its_id(wp.least_squares, gaps),
    (wp.curve_fit, "rows"): lambda: np.allclose(
        curve(wp, ydata=HAS_NAN, nan_policy="omit", rows=60, evaluators=1),
        curve(wp, ydata=HAS_NAN, nan_policy="omit"),
    ),
}


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (call, name)
        for call in (wp.minimize, wp.least_squares, wp.curve_fit)
        for name in sorted(names_of(call) - names_of(getattr(optimize, call.__name__)))
    ],
)
def test_an_argument_of_our_own(call, name):
    assert OUR_OWN[call, name]()


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"checkpoint": {"keep": 2}}, "checkpoint needs out"),
        ({"options": {"maxiter": 5}, "max_iterations": 9}, "maxiter and max_iterations"),
        ({"learning_rate": 1}, "^learning_rate does not apply"),
        ({"device": "cuda"}, "device"),
    ],
)
def test_a_keyword_that_would_do_nothing_is_refused(keywords, words):
    refuses(words, lambda: minimum(wp, **keywords))


@pytest.mark.parametrize("method", [None, "L-BFGS-B", "BFGS"])
def test_results_have_scipys_fields(method):
    ours, theirs = (each.minimize(valley, [-1, 1], method=method) for each in (wp, optimize))
    assert theirs.keys() <= ours.keys()
    seen = []
    note = lambda intermediate_result: seen.append(intermediate_result)  # noqa: E731
    fits = []
    for library in (wp, optimize):
        fits += [library.least_squares(gaps, [1, 1], callback=note), seen[-1]]
    assert fits[2].keys() <= fits[0].keys() and fits[3].keys() <= fits[1].keys()
    np.testing.assert_array_equal(fits[1].fun, gaps(fits[1].x))


@pytest.mark.parametrize("method", [None, "BFGS", "ssbroyden"])
@pytest.mark.parametrize("has_gradient", [True, False])
@pytest.mark.parametrize("units", [[1, 1, 1], [1e-6, 1, 1e5]])
def test_hess_inv_estimates_the_inverse_hessian(method, has_gradient, units):
    hessian = np.array([[4, 1, 0.5], [1, 3, -1], [0.5, -1, 2]]) / np.outer(units, units)

    def bowl(p):
        slope = hessian @ (p - units)
        value = 7 + slope @ (p - units) / 2
        return (value, slope) if has_gradient else value

    found = wp.minimize(bowl, np.multiply([3, -2, 5], units), method=method)
    copy = pickle.loads(pickle.dumps(found))
    want = np.linalg.inv(hessian)
    np.testing.assert_allclose(np.diag(copy.hess_inv), np.diag(want), rtol=0.3)
    np.testing.assert_allclose(found.hess_inv @ np.ones(3), np.asarray(copy.hess_inv).sum(1))


@pytest.mark.parametrize("loss", ["soft_l1", "huber", "cauchy", "arctan"])
@pytest.mark.parametrize("keywords", [{}, {"jac": slopes}, {"rows": 60, "evaluators": 1}])
def test_errors_under_a_robust_loss_are_scipys(loss, keywords):
    call = {"loss": loss, "f_scale": 0.2, "method": "trf", "p0": [2, 1]}
    want = curve(optimize, **call, ftol=1e-14, xtol=1e-14)
    np.testing.assert_allclose(curve(wp, **call, **keywords), want, rtol=1e-4)


@pytest.mark.parametrize("name", ["xdata", "ydata", "sigma"])
@pytest.mark.parametrize("keywords", [{}, {"jac": slopes}, {"rows": 60, "evaluators": 1}])
@pytest.mark.parametrize("hidden", [-50, np.nan])
def test_masked_points_are_left_out(name, keywords, hidden):
    data, is_bad = {"xdata": X, "ydata": Y, "sigma": SIGMA}, np.arange(X.size) % 7 == 2
    want = curve(optimize, **{key: values[~is_bad] for key, values in data.items()})
    data[name] = np.ma.array(np.where(is_bad, hidden, data[name]), mask=is_bad)
    np.testing.assert_allclose(curve(wp, **data, **keywords), want, rtol=1e-4)


def test_a_masked_image_is_fitted_by_a_function_that_sees_the_whole_grid():
    def ramp(grid, a, b):
        return np.cumsum(a * grid[0] + b * grid[1], axis=0)

    grid = np.mgrid[:5, :6]
    image = np.ma.masked_equal(np.where(grid.sum(0) == 4, 999, ramp(grid, 2, 3)), 999)
    np.testing.assert_allclose(wp.curve_fit(ramp, grid, image)[0], [2, 3])


def test_errors_that_cannot_be_found_give_scipys_warning():
    for function, count in ((decay, 2), (lambda x, a, b: a * b * x, 60)):
        with warnings.catch_warnings(action="ignore"):
            warnings.simplefilter("error", optimize.OptimizeWarning)
            with pytest.raises(optimize.OptimizeWarning):
                wp.curve_fit(function, X[:count], Y[:count])


@pytest.mark.parametrize("keywords", [{}, {"mode": "async"}, {"portions": 3}, {"shuffle": False}])
def test_sgd_steps_by_the_mean_of_a_batch_and_of_the_penalty(keywords):
    def bowl(x, start, stop):
        return (stop - start) * (x[0] - 3) ** 2 / 2, (stop - start) * (x - 3)

    call = {"method": "sgd", "learning_rate": 0.1, "batch_size": 30, "max_evaluations": 1}
    found = wp.minimize(bowl, [1], rows=90, l2=45, evaluators=1, **call, **keywords)
    assert found.x == pytest.approx([1 - 0.1 * (-2 + 0.5)])


@pytest.mark.parametrize(("rows", "size"), [(1000, 100), (1003, 77), (50, 3), (20, 128), (131, 64)])
@pytest.mark.parametrize("mode", ["sync", "async"])
def test_an_epoch_has_each_row_once_and_a_batch_has_rows_from_all_over(rows, size, mode):
    batches = {}

    def note(x, start, stop):
        batches.setdefault(x[0], []).extend(range(start, stop))
        return 0.0, [start - stop]

    call = {"method": "sgd", "batch_size": size, "max_epochs": 2, "mode": mode, "evaluators": 1}
    wp.minimize(note, [0], rows=rows, **call)
    drawn = list(batches.values())[:-1]  # The last pass measures the result.
    drawn[0] = drawn[0][rows:]  # The first measures the start.
    epochs = drawn[: len(drawn) // 2], drawn[len(drawn) // 2 :]
    assert [sorted(row for batch in epoch for row in batch) for epoch in epochs] == [
        list(range(rows))
    ] * 2
    assert (epochs[0] != epochs[1]) == (size < rows)
    for batch in drawn:
        assert len(batch) in (size, rows % size)
        assert len(batch) < 8 or abs(np.mean(np.array(batch) < rows / 2) - 0.5) < 0.15
