"""Differences, least squares, and the errors of parameters."""

import multiprocessing
import os
import threading
import time

import numpy as np
import pytest
import wolfepack as wp
from scipy import optimize

RANDOM = np.random.default_rng(0)
X = np.linspace(0, 4, 300)
SIGMA = RANDOM.uniform(0.05, 0.2, X.size)


def decay(x, height, rate, base):
    return height * np.exp(-rate * x) + base


def slopes(x, height, rate, base):
    return np.c_[np.exp(-rate * x), -height * x * np.exp(-rate * x), np.ones_like(x)]


Y = decay(X, 2.5, 1.3, 0.5) + SIGMA * RANDOM.normal(size=X.size)


def gaps(p, start=0, stop=X.size):
    return decay(X[start:stop], *p) - Y[start:stop]


def gap_slopes(p, start=0, stop=X.size):
    return slopes(X[start:stop], *p)


def half_chi2(p, start=0, stop=X.size):
    return ((gaps(p, start, stop) / SIGMA[start:stop]) ** 2).sum() / 2


@pytest.mark.parametrize(
    "call",
    [
        {},
        {"sigma": SIGMA, "absolute_sigma": True, "jac": slopes},
        {"sigma": np.diag(SIGMA**2) + 1e-3, "p0": [1, 2, 0]},
        {"bounds": (0, [9, 9, 9]), "maxfev": 999},
    ],
)
def test_curve_fit_gives_scipys_answer(call):
    ours, theirs = (fit(decay, X, Y, **call) for fit in (wp.curve_fit, optimize.curve_fit))
    np.testing.assert_allclose(ours[0], theirs[0], rtol=1e-5)
    np.testing.assert_allclose(ours[1], theirs[1], rtol=1e-3)


@pytest.mark.parametrize("jac", ["2-point", gap_slopes])
@pytest.mark.parametrize("loss", ["linear", "soft_l1", "huber", "cauchy", "arctan"])
def test_least_squares_gives_scipys_answer(loss, jac):
    def with_outliers(p):
        return gaps(p) + 3 * (np.arange(X.size) % 20 == 0)

    call = {"jac": jac, "loss": loss, "f_scale": 0.3}
    ours = wp.least_squares(with_outliers, [2, 1, 0.3], **call)
    theirs = optimize.least_squares(with_outliers, [2, 1, 0.3], ftol=1e-15, xtol=1e-15, **call)
    assert ours.success and isinstance(ours, optimize.OptimizeResult)
    assert ours.cost == pytest.approx(theirs.cost, rel=1e-10)
    np.testing.assert_allclose(ours.x, theirs.x, rtol=1e-5)
    np.testing.assert_array_equal(ours.fun, with_outliers(ours.x))
    variance = 2 * ours.cost / (X.size - 3)
    np.testing.assert_allclose(ours.covariance, variance * np.linalg.inv(ours.jac.T @ ours.jac))


def test_a_peak_far_from_zero_in_tiny_units():
    def peak(t, height, centre, width):
        return height * np.exp(-(((t - centre) / width) ** 2) / 2)

    y = peak(X, 3e-21, 2.1, 0.3) + 1e-21 * SIGMA * np.random.default_rng(1).normal(size=X.size)
    want, covariance = optimize.curve_fit(peak, X, y / 1e-21, [2, 2, 0.5], SIGMA, True)
    errors = np.sqrt(np.diag(covariance)) * [1e-21, 1, 1]
    want = want * [1e-21, 1, 1] + [0, 1.7e9, 0]
    start = [2e-21, 1.7e9 + 2, 0.5]
    fitted = wp.curve_fit(peak, X + 1.7e9, y, start, 1e-21 * SIGMA, True)
    found = wp.minimize(
        lambda p: (((peak(X + 1.7e9, *p) - y) / (1e-21 * SIGMA)) ** 2).sum() / 2, start, errors=True
    )
    for x, own in (fitted, (found.x, found.covariance)):
        assert np.abs((x - want) / errors).max() < 0.01
        np.testing.assert_allclose(np.sqrt(np.diag(own)), errors, rtol=0.03)


def test_differences_stay_within_the_bounds_and_a_bound_gets_no_small_error():
    lower, upper = np.array([0, 1.5, 0.4]), np.array([9, 9, 0.4])

    def inside(p):
        assert (lower <= p).all() and (p <= upper).all()
        return gaps(p)

    want = optimize.least_squares(lambda p: gaps([p[0], 1.5, 0.4]), [1]).x[0]
    with pytest.warns(UserWarning, match="parameters 1, 2 are at a bound"):
        fit = wp.least_squares(inside, [0, 2, 0.4], bounds=(lower, upper))
    with pytest.warns(UserWarning, match="parameters 1, 2 are at a bound"):
        bounds = zip(lower, upper, strict=True)
        found = wp.minimize(
            lambda p: (inside(p) ** 2).sum(), [0, 2, 0.4], bounds=bounds, errors=True
        )
    for result in (fit, found):
        np.testing.assert_allclose(result.x, [want, 1.5, 0.4], rtol=1e-7)
        assert result.at_bound == [1, 2]
        assert np.isinf(np.diag(result.covariance)).tolist() == [False, True, True]


@pytest.mark.parametrize("combine", [np.add, np.multiply, lambda a, _: a])
@pytest.mark.parametrize("is_squares", [True, False])
def test_parameters_that_the_data_does_not_determine_are_named(combine, is_squares):
    def fitted(residuals, start):
        if is_squares:
            return wp.least_squares(residuals, start, absolute_errors=True)
        return wp.minimize(lambda p: (residuals(p) ** 2).sum() / 2, start, errors=True)

    with pytest.warns(UserWarning, match="3 (is|are) not determined"):
        loose = fitted(lambda p: gaps([combine(p[0], p[3]), p[1], p[2]]), [1, 1, 1, 2])
    assert loose.success
    assert loose.undetermined == ([0, 3] if combine in (np.add, np.multiply) else [3])
    assert np.isinf(np.diag(loose.covariance)[loose.undetermined]).all()
    want = fitted(gaps, [1, 1, 1]).covariance
    np.testing.assert_allclose(loose.covariance[1:3, 1:3], want[1:, 1:], rtol=1e-3)


@pytest.mark.parametrize("has_gradient", [True, False])
@pytest.mark.parametrize("unit", [1, 1e-15])
def test_a_likelihoods_errors_are_those_of_the_formula(has_gradient, unit):
    sample = unit * np.random.default_rng(2).normal(5000, 3, 4000)

    def minus_log(p):
        z = (sample - p[0]) / p[1]
        value = z @ z / 2 + z.size * np.log(p[1])
        return (value, np.array([-z.sum(), z.size - z @ z]) / p[1]) if has_gradient else value

    result = wp.minimize(minus_log, [4995 * unit, 5 * unit], errors=True)
    np.testing.assert_allclose(result.x, [sample.mean(), sample.std()], rtol=1e-6)
    want = sample.std() / np.sqrt([4000, 8000])
    np.testing.assert_allclose(np.sqrt(np.diag(result.covariance)), want, rtol=1e-3)


@pytest.mark.parametrize(
    ("solve", "function", "call"),
    [
        (wp.least_squares, gaps, {}),
        (wp.least_squares, gaps, {"rows": X.size}),
        (wp.least_squares, gaps, {"rows": X.size, "jac": gap_slopes}),
        (wp.minimize, half_chi2, {"errors": True}),
        (wp.minimize, half_chi2, {"errors": True, "rows": X.size, "portions": 4}),
    ],
)
def test_other_processes_share_the_work_and_change_no_bit(solve, function, call):
    parent, calls, own = os.getpid(), multiprocessing.Value("i"), []

    def once_helped(*arguments):
        """The first call, here or in a fork, comes before there are workers."""
        calls.value += os.getpid() != parent
        own.append(None)
        while os.getpid() == parent and len(own) > 1 and calls.value < 2:
            time.sleep(0.01)
        return function(*arguments)

    alone = solve(function, [1, 1, 1], evaluators=1, **call)
    shared = solve(once_helped, [1, 1, 1], evaluators=2, **call)
    assert calls.value > 1
    np.testing.assert_array_equal(shared.x, alone.x)
    np.testing.assert_array_equal(shared.covariance, alone.covariance)


ROUGH = np.random.default_rng(3).normal(5, 2, 1001)


def normal(p, sample=ROUGH):
    mean, width = (sample.dtype.type(value) for value in p)
    return float((((sample - mean) / width) ** 2 / 2 + np.log(abs(width))).sum())


@pytest.mark.filterwarnings("ignore:parameter")
@pytest.mark.parametrize(
    ("function", "start", "error", "must_be_finite"),
    [
        (lambda p: normal(p, ROUGH.astype(np.float32)), [4, 1.5], ROUGH.std() / 1001**0.5, True),
        (
            lambda p: normal(p) - normal([ROUGH.mean(), ROUGH.std()]),
            [ROUGH.mean(), ROUGH.std()],
            ROUGH.std() / 1001**0.5,
            True,
        ),
        (lambda p: np.abs(ROUGH - p[0]).sum() / p[1] + 1001 * np.log(p[1]), [4, 1], 0.06, False),
        (lambda p: ((p[0] * (6e4 + X) + p[1] - Y) ** 2).sum() / 2, [0, 0], 0.05, False),
    ],
)
def test_noise_cancellation_or_a_kink_gives_no_small_error(function, start, error, must_be_finite):
    result = wp.minimize(function, start, errors=True)
    found = np.sqrt(result.covariance[0, 0]) if result.success else np.inf
    assert found == pytest.approx(error, rel=0.05) if must_be_finite else found > error / 2


def test_differences_take_neither_a_hill_nor_a_jump_for_a_minimum():
    assert wp.minimize(lambda p: (p[0] ** 2 - 1) ** 2, [0]).fun < 1e-12
    for seed in range(5):
        jumps = np.random.default_rng(seed).normal(0, 0.3, 997)

        def rough(p, jumps=jumps):
            return half_chi2(p) + jumps[int(1e4 * (p @ [1, 2.3, 3.7])) % 997]

        result = wp.minimize(rough, [1, 1, 1])
        assert not result.success or half_chi2(result.x) < wp.minimize(half_chi2, [1, 1, 1]).fun + 5


@pytest.mark.parametrize("jac", ["2-point", gap_slopes])
@pytest.mark.parametrize("tiny", [1e-4, 1e-8, 1e-15])
def test_a_start_that_stands_for_zero(tiny, jac):
    fit = wp.least_squares(gaps, [tiny, 1, tiny], jac)
    assert fit.success
    np.testing.assert_allclose(fit.x, wp.least_squares(gaps, [1, 1, 1]).x, rtol=1e-6)


@pytest.mark.parametrize("rounded", [np.float32, lambda values: (values + 1e7) - 1e7])
def test_coarse_residuals(rounded):
    fit = wp.least_squares(lambda p: rounded(decay(X, *p)) - Y, [1, 1, 1])
    want = wp.least_squares(gaps, [1, 1, 1])
    assert fit.success
    np.testing.assert_allclose(fit.x, want.x, rtol=1e-3)
    np.testing.assert_allclose(fit.covariance, want.covariance, rtol=0.03)


def test_a_node_computes_residuals_for_a_trainer_that_has_none():
    node = threading.Thread(target=wp.serve, args=(gaps,), kwargs={"join": "run", "evaluators": 1})
    node.start()
    cluster = {"out": "run", "listen": "127.0.0.1:0", "evaluators": 0}
    served = wp.least_squares(lambda *_: 1 / 0, [1, 1, 1], rows=X.size, **cluster)
    node.join()
    by_rows = wp.curve_fit(decay, X, Y, rows=X.size, evaluators=1)
    np.testing.assert_array_equal(served.x, by_rows[0])
    np.testing.assert_allclose(served.covariance, wp.curve_fit(decay, X, Y)[1], rtol=1e-6)


def test_a_fit_that_fails_says_why():
    wrong = wp.least_squares(gaps, [1, 1, 1], lambda p: gap_slopes(p) * [1, -1, 1])
    assert (wrong.success, wrong.stop_reason) == (False, "line_search_failed")
    assert "the Jacobian is wrong" in wrong.message
    assert wp.least_squares(lambda p: p * np.nan, [1]).stop_reason == "non_finite"
    with pytest.raises(RuntimeError, match="no parameter has an effect"), pytest.warns(UserWarning):
        wp.curve_fit(lambda x, a, b: a * np.exp(-((x + 1e6 - b) ** 2)), X, Y, [1, 500])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: wp.least_squares(gaps, [1, 1, 1], loss="l1"), "loss must be one of"),
        (lambda: wp.least_squares(gaps, [1, 1, 1], f_scale=0), "above 0"),
        (lambda: wp.least_squares(gaps, [1, 1, 1], bounds=([0, 0], 9)), "3 parameters, but 2"),
        (lambda: wp.least_squares(gaps, [1, 1, 1], lambda p: gap_slopes(p).T), "shape is"),
        (lambda: wp.least_squares(lambda p: p, np.ones(2001)), "up to 2,000"),
        (lambda: wp.least_squares(lambda p: [], [1]), "at least one residual"),
        (lambda: wp.curve_fit(decay, X, np.where(X > 1, np.nan, Y)), "nan_policy"),
        (lambda: wp.curve_fit(decay, X[:, None], Y), "different shapes"),
        (lambda: wp.curve_fit(decay, X, Y, sigma=0 * SIGMA), "above 0"),
        (lambda: wp.curve_fit(lambda x, a: a * x / x.sum(), X, Y, rows=X.size), "other points"),
        (lambda: wp.minimize(gaps, [1, 1, 1]), "one number"),
        (lambda: wp.minimize(half_chi2, [1, 1, 1], x_scale=[1, 0, 1]), "x_scale"),
        (lambda: wp.minimize(half_chi2, [1, 1, 1], errors=True, l1=1), "smooth minimum"),
    ],
)
def test_mistakes_are_named(call, words):
    with pytest.raises(ValueError, match=words):
        call()


def test_a_traceback_keeps_no_array_over_the_librarys_freed_memory():
    for call in (
        lambda: wp.minimize(lambda x: (1.0, [1.0]), [1.0, 2.0], jac=True),
        lambda: wp.least_squares(lambda x: x if x[0] == 1 else x[:1], [1.0, 2.0]),
    ):
        with pytest.raises(ValueError, match="has 1 values") as caught:
            call()
        bases = [
            value.base
            for entry in caught.traceback
            for value in entry.locals.values()
            if isinstance(value, np.ndarray)
        ]
        assert not any(isinstance(base, memoryview) for base in bases)
